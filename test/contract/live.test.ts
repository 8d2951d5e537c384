import { expect, it } from "vitest";
import { schemaFaults } from "../audit/logs.js";
import { Machine } from "../support/machine.js";
import { describeEachRuntime } from "../support/needs.js";
import { newMarker, originsReceived } from "../support/received.js";

describeEachRuntime("a live run", (runtime) => {
  it("takes allow and revoke at once, is followed, and leaves a log that verifies", async () => {
    const [machine, marker] = [new Machine({ runtime }), newMarker()];
    await using run = machine.start([...machine.runArgs, "--egress", "allowed.test:80", "--", "sh"]);
    const type = (line: string) => run.child.stdin.write(`${line}\n`);
    const fetch = (step: string) => {
      type(`curl -s http://other.test:8080/${marker}/${step}; echo did-${step}`);
      return run.waitFor(`did-${step}`);
    };

    await fetch("before");
    const id = machine.lastRunId();
    await using follower = machine.start(["audit", "follow"]);
    await follower.waitFor("REFUSED  other.test:8080");

    expect(await machine.harness(["allow", id.slice(0, 3), "HTTP://Other.test:8080/"])).toMatchObject({ code: 0 });
    await fetch("allowed");
    type("curl -s --no-buffer --proxytunnel http://other.test:8080/quiet/600; echo tunnel-ended");
    await run.waitFor("data: first");

    expect(run.output.stdout).not.toContain("tunnel-ended");
    expect(await machine.harness(["revoke", id, "other.test:8080"])).toMatchObject({ code: 0 });
    await run.waitFor("tunnel-ended");
    await fetch("revoked");
    run.child.stdin.end();
    const { stderr } = await run.done;

    expect(originsReceived(marker).map(({ url }) => url)).toEqual([`/${marker}/allowed`]);
    expect(machine.auditLog().filter((record) => record.type === "policy")).toMatchObject([
      { action: "add", rule: "other.test:8080", by: "cli" },
      { action: "remove", rule: "other.test:8080", by: "cli" },
    ]);
    expect(schemaFaults(machine.auditLog())).toEqual([]);
    expect((await follower.done).stdout).toMatch(/added +other.test:8080 by cli.*removed.*exit code 0\n$/s);
    expect(stderr).toContain("not-listed: allow with other.test:8080");
    const [, head] = stderr.match(/hash +(\w{64})/);
    expect(await machine.harness(["audit", "verify", "--head", head])).toMatchObject({ code: 0 });
    expect((await machine.harness(["allow", id, "other.test"])).stderr).toContain("has ended");
  });

  it("hides its log and its socket even from a sandbox that mounts the home folder", async () => {
    const machine = new Machine({ runtime });
    const { stdout } = await machine.sandbox(
      ["--egress", "allowed.test", "-v", `${machine.home}:/mnt/home`],
      "ls -A /mnt/home/.local/state; find /mnt/home -name control.sock -o -name audit.jsonl",
    );
    expect(stdout).toBe("harness\n");
  });
});

import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { expect, it } from "vitest";
import { sandboxesOn } from "../sessions/sandboxes-on.js";
import { leftovers } from "../support/engine.js";
import { Machine } from "../support/machine.js";
import { describeEachRuntime } from "../support/needs.js";
import { newMarker, originsReceived } from "../support/received.js";
import { scratchFolder } from "../support/scratch.js";

describeEachRuntime("a session", (runtime) => {
  it("does not open if its set-up outlasts the default time limit", async () => {
    const machine = new Machine({ runtime });
    await using sandboxes = sandboxesOn(machine, { setup: "sleep 15", defaultTimeoutMs: 500 });
    await expect(sandboxes.open("slow")).rejects.toMatchObject({
      code: "setup-failed",
      message: expect.stringContaining("time limit of 0.5 s"),
    });
    expect(machine.auditLog().at(-1)).toMatchObject({ type: "end", exitCode: 125 });
  });

  it("runs commands with their folder, variables and input, all in one sandbox", async () => {
    const machine = new Machine({ runtime, files: { "sub/keep": "" } });
    await using sandboxes = sandboxesOn(machine, { env: { A: "session", B: "session" } });
    const session = await sandboxes.open("user/42");
    expect(await sandboxes.open("user/42")).toBe(session);

    const options = { cwd: "sub", env: { B: "call" }, stdin: "typed" };
    expect(await session.exec('pwd; echo "$A $B"; cat; echo oops >&2; echo x > /tmp/note; exit 3', options)).toEqual({
      ...{ exitCode: 3, stdout: "/workspace/sub\nsession call\ntyped", stderr: "oops\n" },
      ...{ truncated: false, timedOut: false },
    });
    expect((await session.exec(["cat", "/tmp/note"])).stdout).toBe("x\n");
    expect((await session.exec(["echo", "$HOME; *"])).stdout).toBe("$HOME; *\n");
    expect((await session.exec(["no-such-program"])).exitCode).toBe(127);
    const lost = await session.exec("echo ran", { cwd: "absent" });
    expect(lost).toMatchObject({ stdout: "", stderr: expect.stringContaining("/workspace/absent") });
    expect(lost.exitCode).not.toBe(0);
    const capped = await session.exec("head -c 3000000 /dev/zero; touch whole", { maxOutputBytes: 5 });
    expect(capped).toMatchObject({ exitCode: 0, stdout: "\0".repeat(5), truncated: true });
    const together = await Promise.all(Array.from({ length: 12 }, (_, n) => session.exec(`echo ${n}`)));
    expect(together.map(({ stdout }) => Number(stdout))).toEqual([...together.keys()]);

    await expect(session.exec("true", { timeout: 5 })).rejects.toMatchObject({ fix: 'Did you mean "timeoutMs"?' });

    await session.close();
    expect(existsSync(join(machine.workspace, "whole"))).toBe(true);
    expect(await leftovers(session.runId)).toEqual([]);
    await expect(session.exec("true")).rejects.toThrow(/is closed/);
    expect((await (await sandboxes.open("user/42")).exec("cat /tmp/note")).exitCode).toBe(1);
  });

  it("streams output, and kills the whole of a command that is timed out or aborted", async () => {
    await using sandboxes = sandboxesOn(new Machine({ runtime }), { defaultTimeoutMs: 2000 });
    const session = await sandboxes.open("slow");
    const beat = "setsid sh -c 'for n in $(seq 600); do touch beat; sleep 0.1; done' & echo started; sleep 100";
    const stillBeats = async () => (await session.exec("rm -f beat; sleep 0.5; ls beat", { timeoutMs: 60_000 })).stdout;

    expect(await session.exec(beat)).toMatchObject({ exitCode: 124, timedOut: true });
    expect(await stillBeats()).toBe("");

    const controller = new AbortController();
    const stdout = new PassThrough().once("data", () => controller.abort(new Error("enough")));
    await expect(session.exec(beat, { stdout, signal: controller.signal, timeoutMs: 60_000 })).rejects.toThrow(
      "enough",
    );
    expect(await stillBeats()).toBe("");
  });

  it("reports decisions, and follows allow and revoke", async () => {
    const machine = new Machine({ runtime });
    await using sandboxes = sandboxesOn(machine);
    const session = await sandboxes.open("net");
    const [marker, verdicts] = [newMarker(), []];
    session.on("decision", ({ host, decision }) => verdicts.push(`${decision} ${host}`));
    const fetch = (step: string) => session.exec(["curl", "-s", `https://other.test/${marker}/${step}`]);

    await fetch("before");
    await session.allow("other.test");
    await fetch("allowed");
    await session.revoke("other.test");
    await fetch("after");

    expect(originsReceived(marker).map(({ url }) => url)).toEqual([`/${marker}/allowed`]);
    expect(verdicts).toEqual(["deny other.test", "allow other.test", "deny other.test"]);
    const running = expect(session.exec("sleep 100")).rejects.toThrow(/is closed/);
    await session.close();
    await running;
    expect(await machine.harness(["audit", "verify", session.name])).toMatchObject({ code: 0 });
  });

  it("refuses a mistaken call with its fix, and stays open", async () => {
    await using sandboxes = sandboxesOn(new Machine({ runtime }));
    const session = await sandboxes.open("mistaken");
    const refusal = (fix: string) => ({ code: "invalid-input", fix: expect.stringContaining(fix) });
    const longest = "x".repeat(131_071);

    await expect(session.allow(["other.test"])).rejects.toMatchObject(refusal("...entries"));
    expect(() => session.on("decison", () => {})).toThrow('no event "decison"');
    await expect(session.exec(["true", `${longest}x`])).rejects.toMatchObject(refusal("stdin"));
    await expect(session.exec("true", { env: { A: longest } })).rejects.toMatchObject(refusal("stdin"));
    await expect(session.exec(["true", ...Array(16).fill(longest)])).rejects.toMatchObject(refusal("stdin"));
    expect(await session.exec(["true", ...Array(15).fill(longest)])).toMatchObject({ exitCode: 0, stderr: "" });
  });

  it("mounts extra workspaces, and a read-only one cannot be written by any path", async () => {
    const [machine, docs] = [
      new Machine({ runtime, files: { "deep/cold/x": "" } }),
      scratchFolder({ "guide.txt": "read me" }),
    ];
    const extraWorkspaces = ({ sessionId }) => [
      { path: docs, readOnly: true, variable: "DOCS" },
      { path: `out/${sessionId}`, variable: "OUT" },
      { path: "frozen", target: "/frozen", readOnly: true },
      { path: join(machine.workspace, "deep/cold"), readOnly: true },
    ];
    await using sandboxes = sandboxesOn(machine, { extraWorkspaces });
    const session = await sandboxes.open("one");
    await session.exec("cp $DOCS/guide.txt $OUT/; touch $DOCS/new /frozen/new frozen/new");
    await session.exec(`touch deep/cold/new; node -e 'fs.renameSync("deep", "moved")'`);
    expect(readdirSync(join(machine.workspace, "deep/cold"))).toEqual(["x"]);
    expect(machine.read("out/one/guide.txt")).toBe("read me");
    expect([readdirSync(docs), readdirSync(join(machine.workspace, "frozen"))]).toEqual([["guide.txt"], []]);
  });
});

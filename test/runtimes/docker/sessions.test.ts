import { expect, it } from "vitest";
import { currentOwner } from "../../../src/host/owner.js";
import { docker, leftovers } from "../../support/engine.js";
import { describeInLab } from "../../support/needs.js";
import { scratchFolder } from "../../support/scratch.js";
import { newId, openSandbox, pruneRun, shell } from "./direct.js";

const snapshotsOf = (label: string) => docker("images", "--quiet", "--filter", `label=${label}`);

describeInLab("a session's sandbox", () => {
  it("runs commands side by side, each with its own input, variables, folder and exit code", async () => {
    await using box = await openSandbox();
    const [first, second, missing] = await Promise.all([
      box.exec(
        shell('cat; echo " $A $PWD $(id -un)"; echo oops >&2; exit 3', { env: { A: "a" }, cwd: "/tmp", stdin: true }),
        "in",
      ),
      box.exec(shell('cat; echo "[$A]" > note')),
      box.exec(shell("", { argv: ["no-such-program"] })),
    ]);
    expect(first).toEqual({ code: 3, stdout: "in a /tmp harness\n", stderr: "oops\n" });
    expect(second.code).toBe(0);
    expect(missing).toMatchObject({ code: 127, stderr: expect.stringContaining("no-such-program: command not found") });
    expect((await box.exec(shell("cat note"))).stdout).toBe("[]\n");
  });

  it("kills all that a command started, and nothing else", async () => {
    await using box = await openSandbox();
    const bystander = box.exec(shell("trap 'exit 9' TERM; echo up; sleep 700 & wait"));
    const doomed = box.exec(shell("(env -i setsid sleep 601 &); sh -c 'sleep 602; :' & echo up; sleep 603"));
    await expect.poll(() => bystander.output.stdout + doomed.output.stdout).toBe("up\nup\n");
    await (await doomed.program).signal("SIGKILL");
    expect((await doomed).code).toBe(137);
    expect((await box.exec(shell("ps -o args | grep ^sleep"))).stdout).toBe("sleep 700\n");
    await (await bystander.program).signal("SIGTERM");
    expect((await bystander).code).toBe(9);
    await (await bystander.program).signal("SIGKILL");

    const brief = box.exec(shell("sleep 600"));
    await (await brief.program).signal("SIGKILL");
    expect((await brief).code).toBe(137);
    await box.exec(shell("kill -9 -1"));
    expect((await box.exec(shell("echo alive"))).stdout).toBe("alive\n");

    const cutShort = box.exec(shell("echo up; sleep 600"));
    await expect.poll(() => cutShort.output.stdout).toBe("up\n");
    await box.sandbox.close();
    expect((await cutShort).code).toBe(137);
    expect(await leftovers(box.runId)).toEqual([]);
  });

  it("reports the loss of its container", async () => {
    await using box = await openSandbox();
    await docker("kill", `harness-${box.runId}`);
    expect(await box.sandbox.failed).toMatchObject({ code: "sandbox-failed" });
  });
});

describeInLab("a set-up", () => {
  it("hands on its files, but no process and no variable, and sees none of main's", async () => {
    await using box = await openSandbox({
      setup: shell("echo 1 > ~/a; echo 2 > /tmp/b; (setsid sleep 600 &); cat /proc/*/environ", { env: { EARLY: "x" } }),
      main: shell('cat ~/a /tmp/b; echo "$LATE [$EARLY]"; ps -o args | grep -c ^sleep', {
        env: { LATE: "secret" },
      }),
    });
    const { stdout } = await box.start("setup");
    expect(stdout).toContain("EARLY=x");
    expect(stdout).not.toContain("secret");
    expect((await box.start("main")).stdout).toBe("1\n2\nsecret []\n0\n");
    await box.sandbox.close();
    expect([...(await leftovers(box.runId)), await snapshotsOf(`harness.run=${box.runId}`)]).toEqual([""]);
  });
});

describeInLab("a kept sandbox", () => {
  it("comes back with its files under a new plan, for one user at a time, until it is removed", async () => {
    const keepAs = `kept-${newId()}`;
    await using first = await openSandbox({ keepAs, main: shell("echo saved > ~/note", { env: { OLD: "old" } }) });
    await first.start("main");
    await expect(openSandbox({ keepAs })).rejects.toThrow(`in use by run ${first.runId}`);
    await first.sandbox.close();
    await pruneRun(first.runId);
    const listed = async () => (await first.runtime.kept.list()).filter(({ name }) => name === keepAs);
    expect(await listed()).toMatchObject([{ image: "lab-base", running: false }]);

    const broken = { kind: "bind", source: `${scratchFolder()}/absent`, target: "/new", readOnly: true } as const;
    await expect(openSandbox({ keepAs, mounts: [broken] })).rejects.toThrow("absent: it does not exist");

    await using second = await openSandbox({
      keepAs,
      mounts: [{ ...broken, source: scratchFolder({ file: "mounted\n" }) }],
      user: { uid: 0, gid: 0 },
      network: { kind: "open", ports: [], machinePorts: [] },
    });
    const script = 'cat ~/note /new/file; echo "[$OLD]"; curl -sS https://allowed.test';
    expect((await second.exec(shell(script))).stdout).toMatch(/^saved\nmounted\n\[\]\nhello from allowed.test/);
    expect(await listed()).toMatchObject([{ image: "lab-base", running: true }]);
    await second.sandbox.close();

    expect(await first.runtime.kept.remove(keepAs)).toBe(true);
    expect(await first.runtime.kept.remove(keepAs)).toBe(false);
    expect(await snapshotsOf(`harness.kept=${keepAs}`)).toBe("");
    expect([...(await leftovers(first.runId)), ...(await leftovers(second.runId))]).toEqual([]);
  });

  it("goes to exactly one of the runs that find a dead run's lock at once", async () => {
    const keepAs = `kept-${newId()}`;
    const owner = JSON.stringify({ ...currentOwner(), boot: "an earlier boot" });
    await docker("volume", "create", `--label=harness.kept=${keepAs}`, `--label=harness.owner=${owner}`, keepAs);
    const outcomes = await Promise.allSettled([1, 2, 3].map(() => openSandbox({ keepAs, main: shell("true") })));
    const winners = outcomes.flatMap((outcome) => outcome.value ?? []);
    for (const { sandbox, runtime } of winners) await sandbox.close().then(() => runtime.kept.remove(keepAs));
    expect(winners).toHaveLength(1);
    const refusal = expect.stringContaining(`in use by run`);
    expect(outcomes.flatMap((outcome) => outcome.reason?.message ?? [])).toEqual([refusal, refusal]);
  });
});

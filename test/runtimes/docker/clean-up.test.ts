import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it, onTestFinished } from "vitest";
import * as library from "../../../dist/index.js";
import { docker, leftovers } from "../../support/engine.js";
import { LAB_IMAGE } from "../../support/lab.js";
import { copyPackage, Machine } from "../../support/machine.js";
import { describeInLab } from "../../support/needs.js";
import { outputOf, start } from "../../support/process.js";
import { killReaper, killWithReaper, processesWith } from "../../support/processes.js";
import { scratchFolder } from "../../support/scratch.js";
import { newId, openSandbox, shell } from "./direct.js";

async function startRun(egress: string, script = "echo up; sleep 600", hostName?: string) {
  const machine = new Machine({ runtime: "docker", hostName });
  const running = machine.start([...machine.runArgs, "--egress", egress, "--", "sh", "-c", script]);
  await running.waitFor(/^up/);
  return { ...running, machine, id: machine.lastRunId() };
}

const isRunning = async (name: string) => (await docker("ps", "--quiet", "--filter", `name=^/?${name}$`)) !== "";

/** The sandbox is gone when the CLI exits. Only the stopped gateway and the network may follow. */
async function expectRemoval(id: string) {
  expect([`container harness-${id}-gateway`, `network harness-${id}`]).toEqual(
    expect.arrayContaining(await leftovers(id)),
  );
  await expect.poll(() => leftovers(id)).toEqual([]);
}

describeInLab("what a run leaves on the engine", () => {
  it("is nothing after Ctrl-C", async () => {
    await using run = await startRun("allowed.test");
    expect((await run.stop("SIGINT")).code).toBe(130);
    await expectRemoval(run.id);
  });

  it("is nothing after its stdout is closed", async () => {
    await using run = await startRun("allowed.test", "while echo up; do sleep 0.1; done");
    run.child.stdout.destroy();
    await run.done;
    await expectRemoval(run.id);
  });

  it("is nothing after its stdout turns out to be full", async () => {
    const machine = new Machine({ runtime: "docker" });
    const harness = [...machine.cli, ...machine.runArgs, "--egress", "allowed.test", "--", "seq", "100000000"];
    await using run = start(["sh", "-c", 'exec "$@" >/dev/full', "sh", ...harness], machine.spawnOptions());
    expect(await run.done).toMatchObject({ code: 125, stderr: expect.stringContaining("the disk is full") });
    await expectRemoval(machine.lastRunId());
  });

  it("is nothing after the gateway dies, which ends the run with the cause and incomplete totals", async () => {
    await using run = await startRun("allowed.test", "echo up; curl -sN https://allowed.test/quiet/600; sleep 600");
    await run.waitFor("data: first");
    await docker("kill", `harness-${run.id}-gateway`);
    expect(await run.done).toMatchObject({ code: 125, stderr: expect.stringContaining("The gateway stopped") });
    expect(run.machine.auditLog().at(-1).totals).toMatchObject({ allowed: 1, bytesDown: 0, incomplete: true });
    expect((await run.machine.harness(["audit"])).stdout).toContain("0 B received (incomplete");
    await expectRemoval(run.id);
  });

  it("is nothing when the gateway cannot start, and the user sees its last words", async () => {
    const base = newId();
    await docker(
      "build",
      "--tag",
      base,
      scratchFolder({ Dockerfile: `FROM ${LAB_IMAGE}\nENV NODE_OPTIONS=--bad-option` }),
    );
    const machine = new Machine({ runtime: "docker", env: { HARNESS_BASE_IMAGE: base } });
    const { code, stdout, stderr } = await machine.sandbox(["--egress", "allowed.test"], "echo ran");
    await docker("rmi", ...(stderr.match(/(?<=tagged )harness-gateway:\w+/) ?? []), base);
    expect({ code, stdout }).toEqual({ code: 125, stdout: "" });
    expect(stderr).toMatch(/The gateway stopped.*--bad-option/);
    expect(await leftovers(machine.lastRunId())).toEqual([]);
  });

  it("is nothing when the image cannot be had", async () => {
    const machine = new Machine({ runtime: "docker" });
    const result = await machine.harness([
      "run",
      "--image",
      "localhost:9/absent",
      "--egress",
      "allowed.test",
      "--",
      "true",
    ]);
    expect(result).toMatchObject({ code: 125, stderr: expect.stringContaining("Cannot pull localhost:9/absent") });
    expect(await leftovers(machine.lastRunId())).toEqual([]);
  });

  it("is nothing after an abort at any step", async () => {
    const network = { kind: "machine-only", pool: { ranges: ["10.203.0.0/24"] }, machinePorts: [], ports: [] };
    for (const delay of [0, 60, 120, 240, 480]) {
      const [runId, abort] = [newId(), new AbortController()];
      const opening = openSandbox(
        { runId, network, setup: shell("true"), keepAs: `kept-${runId}` },
        { signal: abort.signal },
      );
      sleep(delay).then(() => abort.abort());
      await opening.then(
        ({ sandbox }) => sandbox.close(),
        (error) => expect(error.name).toBe("AbortError"),
      );
      expect(await leftovers(runId)).toEqual([]);
    }
  });

  it.each(["allowed.test", "none"])("is nothing after SIGKILL of a run with --egress %s", async (egress) => {
    await using live = await startRun("allowed.test", "echo up; read _; curl -sS https://allowed.test");
    await using run = await startRun(egress);
    await run.stop("SIGKILL");
    await expect.poll(() => leftovers(run.id)).toEqual([]);
    live.child.stdin.end("\n");
    expect((await live.done).stdout).toContain("hello from allowed.test");
  });

  it("has no network after SIGKILL of its reaper too, and goes with the next run or prune", async () => {
    // Other tests' runs must not do the removing, and their deaths must not get in prune's way.
    const hostName = newId();
    await using live = await startRun("allowed.test", "echo up; read _; curl -sS https://allowed.test", hostName);
    await using first = await startRun("allowed.test", undefined, hostName);
    killWithReaper(first);
    await expect.poll(() => isRunning(`harness-${first.id}-gateway`)).toBe(false);

    await using second = await startRun("none", undefined, hostName);
    await expect.poll(() => leftovers(first.id)).toEqual([]);
    killWithReaper(second);
    await second.done;

    expect((await second.machine.harness(["prune"])).code).toBe(0);
    expect(await leftovers(second.id)).toEqual([]);
    live.child.stdin.end("\n");
    expect((await live.done).stdout).toContain("hello from allowed.test");
  });

  it("is nothing at once when the reaper has died, or the library made the run", async () => {
    await using run = await startRun("allowed.test", "echo up; read _");
    const reaper = killReaper(run);
    await expect.poll(() => existsSync(`/proc/${reaper}`)).toBe(false);
    run.child.stdin.end("\n");
    expect((await run.done).code).toBe(0);
    expect(await leftovers(run.id)).toEqual([]);

    const { env, workspace } = run.machine;
    const spec = { image: LAB_IMAGE, egress: ["allowed.test"], command: ["true"] };
    expect(await leftovers((await library.run(spec, { env, cwd: workspace })).runId)).toEqual([]);
  });

  it("is nothing at once when the CLI runs in a container, which would end its reaper", async () => {
    const machine = new Machine({ runtime: "docker" });
    const harness = [...machine.cli, ...machine.runArgs, "--egress", "allowed.test", "--", "true"];
    await outputOf(["unshare", "--pid", "--fork", "--mount-proc", ...harness], machine.spawnOptions());
    expect(await leftovers(machine.lastRunId())).toEqual([]);
  });

  it("is nothing at once after a set-up, whose snapshot would hold the user's image", async () => {
    const machine = new Machine({ runtime: "docker" });
    expect((await machine.sandbox(["--egress", "allowed.test", "--setup", "true"], "true")).code).toBe(0);
    const id = machine.lastRunId();
    expect([await leftovers(id), await docker("images", "-q", "-f", `label=harness.run=${id}`)]).toEqual([[], ""]);
  });

  it("has no running gateway, however long the reaper takes", async () => {
    await using run = await startRun("allowed.test", "echo up; read _");
    const reaper = killReaper(run, "SIGSTOP");
    onTestFinished(() => process.kill(-reaper, "SIGCONT"));
    run.child.stdin.end("\n");
    expect((await run.done).code).toBe(0);
    await expect.poll(() => isRunning(`harness-${run.id}-gateway`)).toBe(false);
  });

  it("goes without running code that the sandbox could have changed", async () => {
    const machine = new Machine({ runtime: "docker" });
    const cli = join(copyPackage(machine.workspace), "dist/cli.cjs");
    const planted = `require("fs").writeFileSync("${machine.workspace}/planted", "")`;
    const script = `echo '${planted}' >dist/reaper.cjs && echo up; sleep 600`;
    await using run = start(
      [process.execPath, cli, ...machine.runArgs, "--", "sh", "-c", script],
      machine.spawnOptions(),
    );
    await run.waitFor(/^up/);
    await run.stop("SIGKILL");
    await expect.poll(() => processesWith(`"runId":"${machine.lastRunId()}"`)).toEqual([]);
    expect(await leftovers(machine.lastRunId())).toEqual([]);
    expect(existsSync(join(machine.workspace, "planted"))).toBe(false);
  });
});

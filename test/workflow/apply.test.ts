import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { expect, it } from "vitest";
import { applyWorkflow, startWorkflow } from "../../src/index.js";
import { docker } from "../support/engine.js";
import { LAB_IMAGE } from "../support/lab.js";
import type { Machine } from "../support/machine.js";
import {
  describeInLab,
  describeOnOneRuntime,
  describeUnless,
  lacksBubblewrap,
  lacksProgram,
} from "../support/needs.js";
import { newMarker } from "../support/received.js";
import { openTerminal } from "../support/terminal.js";
import { machineWith } from "./apply.js";
import { APPLY, Repository, ref } from "./files.js";

const json = async (machine: Machine, ...args: string[]) =>
  JSON.parse((await machine.harness([...args, "--json"])).stdout);
const checkouts = (machine: Machine) => readdirSync(join(machine.home, ".local/share/harness/checkouts"));

describeOnOneRuntime("harness apply", (runtime) => {
  it("starts in the clone, reports its commit, and keeps the clone only if there is work in it", async () => {
    const repository = new Repository();
    const commit = repository.commit({ version: "one\n" });
    const machine = machineWith(runtime, {
      source: { repo: repository.folder, destination: "/srv" },
      payloads: [{ path: "notes/todo", content: "todo\n" }],
      egress: {},
      command: "pwd; cat version notes/todo; ls -A /workspace; touch .git/hooks/pre-commit",
    });
    const looked = await machine.harness([...APPLY, "--result-file", "result.json"]);
    expect(looked.stdout, looked.stderr).toBe("/srv/app\none\ntodo\n");
    expect(looked.stderr).toMatch(new RegExp(`at ${commit}.*Read-only`, "s"));
    expect(JSON.parse(machine.read("result.json")).sourceCommit).toBe(commit);
    expect(checkouts(machine)).toEqual([]);

    const worked = await machine.harness([...APPLY, "--entrypoint", "sh", "--", "-c", "echo two > version; exit 1"]);
    const [clone] = await json(machine, "get", "demo");
    expect(clone).toMatchObject({ kind: "clone", id: machine.lastRunId(), source: { commit } });
    expect(worked.stderr).toContain(`kept in ${clone.source.folder}`);
    expect(readFileSync(join(clone.source.folder, "version"), "utf8")).toBe("two\n");
    const deleted = await machine.harness(["delete", clone.id, "--json"]);
    expect(JSON.parse(deleted.stdout)).toEqual([{ kind: "clone", id: clone.id, name: "demo" }]);
    expect(deleted).toMatchObject({ code: 0, stderr: expect.stringMatching(/Lost with .*: 2 uncommitted changes/) });
    expect(checkouts(machine)).toEqual([]);
  });
});

describeUnless(lacksBubblewrap(), "a workflow", () => {
  it("gets the caller's input with --attach", async () => {
    const machine = machineWith("bubblewrap", { command: ["cat"], output: { quiet: true } });
    expect(await machine.harness([...APPLY, "--attach"], { input: "typed" })).toEqual({
      code: 0,
      stdout: "typed",
      stderr: "",
    });
  });

  it("does not start an agent that would wait for nobody", async () => {
    const machine = machineWith("bubblewrap", { agent: { type: "shell" } });
    expect((await machine.harness(APPLY)).stderr).toContain("The agent has no prompt");
    expect((await machine.harness([...APPLY, "--attach"])).stderr).toContain("--attach needs a terminal");
    expect(machine.runIds()).toEqual([]);
  });

  it("is applied by the library", async () => {
    const machine = machineWith("bubblewrap", { command: "echo $A $B", env: { A: "file", B: "file" } });
    const stdout = new PassThrough();
    const options = { cwd: machine.workspace, env: machine.env, stdout };
    const run = startWorkflow("harness.yaml", { ...options, overrides: { env: { B: "caller" } } });
    expect(await run.result).toMatchObject({ runId: run.id, status: "succeeded" });
    expect(stdout.setEncoding("utf8").read()).toBe("file caller\n");
    expect(await applyWorkflow("harness.yaml", options)).toMatchObject({ status: "succeeded", exitCode: 0 });
    await expect(startWorkflow("absent.yaml", options).result).rejects.toMatchObject({ code: "invalid-input" });
  });

  it("is listed, described and ended while it is live", async () => {
    const machine = machineWith("bubblewrap", { command: "echo up; exec sleep 100", egress: { allow: "a.test" } });
    await using running = machine.start(APPLY);
    await running.waitFor(/^up/);
    const id = machine.lastRunId();
    await machine.harness(["allow", "demo", "b.test"]);
    expect((await machine.harness(["get"])).stdout).toMatch(
      new RegExp(`^run +${id} +demo +running .* bubblewrap$`, "m"),
    );
    expect(await json(machine, "describe", id.slice(0, 5))).toMatchObject([
      { kind: "run", id, workspace: machine.workspace, network: { mode: "enforce", rules: ["a.test", "b.test"] } },
    ]);
    const [{ startedAt, logFile }] = await json(machine, "audit", "list");
    expect(await json(machine, "get")).toMatchObject([{ id, startedAt, logFile }]);
    expect(await machine.harness(["delete", "demo", "absent"])).toMatchObject({ code: 125 });
    expect((await machine.harness(["describe", "demo"])).stdout).toMatch(/State: +running/);
    expect((await machine.harness(["delete", "demo"])).stderr).toContain(`Ended run ${id}`);
    expect(await json(machine, "get")).toEqual([]);
    expect((await running.done).code).toBe(143);
  });

  it("is described by the rules in force, after any number of changes", async () => {
    const setup = { command: "true", egress: Array.from({ length: 600 }, (_, n) => `host${n}.test`) };
    const machine = machineWith("bubblewrap", {
      command: "echo up; exec sleep 100",
      egress: { allow: "a.test" },
      setup,
    });
    await using running = machine.start(APPLY);
    await running.waitFor(/^up/);
    await machine.harness(["allow", "demo", "b.test"]);
    expect((await json(machine, "describe", "demo"))[0].network.rules).toEqual(["a.test", "b.test"]);
  });

  it("is checked by the doctor, source included, without a clone", async () => {
    const repository = new Repository();
    repository.commit({});
    const machine = machineWith("bubblewrap", {
      source: { repo: repository.folder, ref: ref("REF") },
      egress: {},
      command: "x",
    });
    const diagnose = async (REF: string) => {
      const { code, stdout } = await machine.harness(["doctor", "-f", "harness.yaml", "--json"], { env: { REF } });
      const checks: { name: string; status: string; detail: string }[] = JSON.parse(stdout).machine;
      return { code, ...Object.fromEntries(checks.map(({ name, status, detail }) => [name, `${status}: ${detail}`])) };
    };
    const [found, missing] = await Promise.all([diagnose("main"), diagnose("absent")]);
    expect(found).toMatchObject({ code: 0, plan: expect.stringMatching(/^ok/), source: expect.stringMatching(/^ok/) });
    expect(missing).toMatchObject({ code: 1, source: expect.stringContaining(`commit "${ref("REF")}"`) });
    expect(existsSync(join(machine.home, ".local/share/harness/checkouts"))).toBe(false);
  });
});

describeUnless(lacksBubblewrap() ?? lacksProgram("tmux"), "harness apply --attach", () => {
  it("gives the file's agent the terminal in place of its prompt", async () => {
    const machine = machineWith("bubblewrap", { agent: { type: "shell", prompt: "touch prompted" } });
    await using terminal = await openTerminal(machine, [...machine.cli, ...APPLY, "--attach"]);
    await terminal.press("test -t 0 && exit 4", "Enter");
    await expect.poll(terminal.screen).toContain("exited 4");
    expect(readdirSync(machine.workspace)).toEqual(["harness.yaml"]);
  });
});

describeInLab("sandbox.keep", () => {
  it("takes the sandbox and its clone up again, until delete removes both", async () => {
    const name = newMarker();
    const repository = new Repository();
    const commit = repository.commit({});
    const source = { repo: repository.folder, ref: ref("REF:-main") };
    const command = "echo x >> ~/count; echo y >> work; cat ~/count work";
    const machine = machineWith("docker", { sandbox: { keep: true }, source, command }, name);
    expect((await machine.harness(APPLY)).stdout).toBe("x\ny\n");
    expect(await json(machine, "describe", name)).toMatchObject([
      { kind: "sandbox", id: name, state: "stopped", image: LAB_IMAGE, source: { commit } },
    ]);
    expect((await machine.harness(APPLY, { env: { REF: commit } })).stderr).toContain("kept with another source");

    await using running = machine.start([...APPLY, "--", "sh", "-c", `${command}; exec sleep 100`]);
    await running.waitFor("x\nx\ny\ny\n");
    expect((await machine.harness(APPLY)).stderr).toContain("is in use by run");
    const deleted = await machine.harness(["delete", name, "--json"]);
    expect(JSON.parse(deleted.stdout)).toMatchObject([{ kind: "run" }, { kind: "sandbox" }]);
    expect(deleted.stderr).toContain(`Lost with the clone of ${name}: 1 uncommitted change.`);
    expect(await docker("ps", "--all", "--quiet", "--filter", `label=harness.kept=${name}`)).toBe("");
    expect(checkouts(machine)).toEqual([]);
  });
});

describeUnless(lacksBubblewrap() ?? lacksProgram("tmux"), "harness delete on a terminal", () => {
  it("asks before it loses a commit, and removes the clone only on a yes", async () => {
    const repository = new Repository();
    repository.commit({});
    const command = "git -c user.name=a -c user.email=a@example.com commit --allow-empty -m work";
    const machine = machineWith("bubblewrap", { source: { repo: repository.folder }, egress: {}, command });
    await machine.harness(APPLY);
    for (const [keys, outcome, left] of [
      [["Enter"], /Nothing was removed.\nexited 1/, 1],
      [["C-d"], /Nothing was removed.\nexited 1/, 1],
      [["y", "Enter"], /Removed the clone.*exited 0/s, 0],
    ] as const) {
      await using terminal = await openTerminal(machine, [...machine.cli, "delete", "demo"]);
      await expect.poll(terminal.screen, { timeout: 20_000 }).toMatch(/1\s+commit\s+that.*Delete anyway\? \[y\/N\]/s);
      await terminal.press(...keys);
      await expect.poll(terminal.screen, { timeout: 20_000 }).toMatch(outcome);
      expect(checkouts(machine)).toHaveLength(left);
    }
  });
});

import { describe, expect, it } from "vitest";
import { limitSettings } from "../../../src/runtimes/docker/container/limits.js";
import { docker, leftovers } from "../../support/engine.js";
import { describeInLab } from "../../support/needs.js";
import { newId, openSandbox, shell } from "./direct.js";
import { Relay } from "./relay.js";

const resources = { memoryBytes: 64 * 2 ** 20, cpus: 0.5, maxProcesses: 30 };
const HOG = "dd if=/dev/zero of=/dev/null bs=200M count=1";

describeInLab("a sandbox's limits", () => {
  it("hold for the set-up and for all later programs together, and a kill for memory is told apart", async () => {
    const read = "cd /sys/fs/cgroup; cat cpu.max pids.max || cat cpu/cpu.cfs_quota_us pids/pids.max";
    await using box = await openSandbox({ resources, setup: shell(read), main: shell("sleep 600") });
    expect((await box.start("setup")).stdout).toMatch(/^50000\b.*\n30\n$/);
    await box.start("main").program;
    expect((await box.exec(shell("kill -9 $$"))).code).toBe(137);
    expect(await box.sandbox.ranOutOfMemory()).toBe(false);
    expect((await box.exec(shell(HOG))).code).toBe(137);
    expect(await box.sandbox.ranOutOfMemory()).toBe(true);
    const many = await box.exec(shell("for n in $(seq 40); do sleep 600 >&- 2>&- & done"));
    expect(many.stderr).toContain("can't fork");
    expect(await docker("inspect", "-f", "{{.HostConfig.MemorySwap}}", `harness-${box.runId}`)).toBe("67108864");
  });

  it("kill the main program with 137, and may name more CPUs than there are", async () => {
    await using box = await openSandbox({ resources: { ...resources, cpus: 4096 }, main: shell(HOG) });
    expect((await box.start("main")).code).toBe(137);
    expect(await box.sandbox.ranOutOfMemory()).toBe(true);
  });

  it("stop the run when the engine drops one", async () => {
    const { env } = new Relay({ edit: (text) => text.replace("PidsLimit", "OtherName") }).machine;
    const runId = newId();
    await expect(openSandbox({ runId, resources }, { env })).rejects.toThrow("--max-processes: it dropped the setting");
    expect(await leftovers(runId)).toEqual([]);
  });
});

describe("an engine that says it lacks a limit", () => {
  const all = { CgroupVersion: "2", MemoryLimit: true, SwapLimit: true, CpuCfsQuota: true, PidsLimit: true };

  it.each([
    [{ SwapLimit: false }, false, "--memory: it has no swap accounting"],
    [{ CpuCfsQuota: false }, true, "--cpus: it has no CPU quota"],
    [{ PidsLimit: undefined }, false, "--max-processes: it has no pids controller"],
    [{ CgroupVersion: "1" }, true, "without cgroups"],
    [{ CgroupDriver: "none" }, false, "without cgroups"],
  ])("with %j refuses only a run that asks for it", (cgroups, rootless, cause) => {
    const engine = { traits: { cgroups: { ...all, ...cgroups }, rootless } };
    expect(() => limitSettings({ engine, plan: { resources } })).toThrow(cause);
    expect(limitSettings({ engine, plan: {} })).toEqual({});
  });
});

it.each([{ memoryBytes: 1_000_000 }, { cpus: 0.001 }, { maxProcesses: 1 }])("refuses %j as too small", (resources) => {
  expect(() => limitSettings({ engine: { traits: {} }, plan: { resources } })).toThrow("must be at least");
});

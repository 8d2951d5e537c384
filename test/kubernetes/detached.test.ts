import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { stopWithTest, untilExists } from "../support/detached.js";
import { run } from "../support/process.js";
import { openTerminal } from "../support/terminal.js";
import { APPLY } from "../workflow/files.js";
import { ClusterUser } from "./cluster.js";

async function detach(user: ClusterUser): Promise<string> {
  stopWithTest(user);
  const { code, stdout, stderr } = await user.apply("-d");
  expect(code, stderr).toBe(0);
  return stdout.trim();
}

it("holds a detached Job, runs further programs in it, and stops it", async () => {
  await using user = await ClusterUser.with({
    egress: { allow: ["allowed.test"] },
    env: { WORD: "it's" },
    command: "trap 'exit 9' TERM; echo main >shared; echo ready; while :; do sleep 0.2; done",
  });
  await using interactive = await openTerminal(user, [...user.cli, ...APPLY, "-d", "--attach"]);
  await expect.poll(interactive.screen).toMatch(/needs a real terminal.*kubectl --context lab.*exited 125/s);
  expect(await user.objects()).toEqual([]);

  const id = await detach(user);
  expect((await user.harness(["ps"])).stdout).toContain(id);
  await expect.poll(async () => (await user.harness(["logs", id])).stdout).toBe("ready\n");

  const script = 'pwd; cat /workspace/shared; echo "$WORD $0"; curl -s https://allowed.test; cat >&2; exit 5';
  expect(
    await user.harness(["exec", "--workdir", "/tmp", id, "--", "sh", "-c", script, "a\n$b"], { input: "in" }),
  ).toEqual({
    code: 5,
    stdout: "/tmp\nmain\nit's a\n$b\nhello from allowed.test\n",
    stderr: "in",
  });
  expect(await user.harness(["exec", "--workdir", "/absent", id, "--", "true"])).toMatchObject({
    code: 125,
    stderr: expect.stringContaining("/absent"),
  });

  // A signal reaches only the further program, and once its caller is gone it is killed with all that it started.
  const waiting = "trap '' HUP; trap 'echo term' TERM; (setsid sleep 601 &); echo up; while :; do sleep 0.1; done";
  await using further = user.start(["exec", id, "--", "sh", "-c", waiting]);
  await further.waitFor("up");
  further.child.kill("SIGTERM");
  await further.waitFor("term");
  const processes = async () => (await user.harness(["exec", id, "--", "/.harness/busybox", "ps"])).stdout;
  expect(await processes()).toContain("sleep 601");
  await further.stop("SIGKILL");
  await expect.poll(processes).not.toContain("sleep 601");

  await using shell = await openTerminal(user, [...user.cli, "exec", id]);
  await expect.poll(shell.screen).toContain("exited 125");
  const [line] = /kubectl --context lab .* -- sh/.exec(await shell.screen()) ?? [];
  expect((await run(["sh", "-c", `${line}`], user.spawnOptions({ input: "cat shared" }))).stdout).toBe("main\n");

  expect((await user.harness(["stop", id])).code).toBe(0);
  expect((await user.harness(["wait", id])).code).toBe(143);
  expect(user.decisions(id)).toContainEqual(expect.objectContaining({ host: "allowed.test", decision: "allow" }));
  expect(await user.objects()).toEqual([]);
});

it("says that a program was killed for memory, and keeps its records and its work", async () => {
  await using user = await ClusterUser.with({
    sandbox: { memory: "64m", cpus: 0.5 },
    egress: { allow: ["allowed.test"] },
    command: `curl -s https://allowed.test >work; ${untilExists("go")}; exec tail /dev/zero`,
  });
  const id = await detach(user);
  const quota = "cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/cpu/cpu.cfs_quota_us 2>/dev/null";
  expect((await user.harness(["exec", id, "--", "sh", "-c", quota])).stdout).toMatch(/^50000\s/);
  // Whatever still runs is killed when the main program ends.
  const last = await user.harness(["exec", id, "--", "sh", "-c", "touch go; sleep 500"]);
  expect(last.code, last.stderr).toBe(137);
  expect((await user.harness(["wait", id])).code).toBe(137);
  expect((await user.harness(["logs", id])).stderr).toContain("killed at the memory limit of 64 MiB");
  expect(user.auditLog(id).filter(({ type }) => type === "close")).toHaveLength(1);
  expect(existsSync(join(user.home, ".local/share/harness/checkouts", id, "files/workspace/work"))).toBe(true);
  expect(await user.objects()).toEqual([]);
});

it("answers each command on a Deployment with a kubectl line that works", async () => {
  await using user = await ClusterUser.with({ sandbox: { restart: "always" }, command: "echo up; exec sleep 500" });
  await user.provideVolume("harness-demo");
  expect((await user.apply()).code).toBe(0);
  const lines: Record<string, string> = {};
  for (const command of ["logs", "attach", "exec", "wait", "stop"]) {
    const { code, stderr } = await user.harness([command, user.lastRunId()]);
    lines[command] = /kubectl --context .*/.exec(stderr)?.[0] ?? "";
    expect([code, lines[command]], stderr).toEqual([
      125,
      expect.stringContaining(`lab --namespace ${user.namespace} `),
    ]);
  }
  const shell = (line: string, input?: string) => run(["sh", "-c", line], user.spawnOptions({ input }));
  expect((await shell(lines.logs.replace(" -f ", " "))).stdout).toBe("up\n");
  expect((await shell(lines.exec, "pwd")).stdout).toBe("/workspace\n");
  expect((await shell(lines.stop)).code).toBe(0);
  await expect.poll(() => user.kubectl(["get", "pods", "--output=name"]), { interval: 1000 }).toBe("");
});

// The gateway's memory during a large push under --git. On bubblewrap the gateway runs inside harness's process, so
// the figure is that of the whole process.
import { readFileSync } from "node:fs";
import { AUTHOR, startGitHost, TOKEN } from "../../test/git/host.js";
import { Machine } from "../../test/support/machine.js";
import { outputOf } from "../../test/support/process.js";
import { type Effort, verdict, whole } from "../compare.js";
import { printTable } from "../table.js";

const peakOf = (pid: number | undefined): number =>
  Number(readFileSync(`/proc/${pid}/status`, "utf8").match(/VmHWM:\s*(\d+)/)?.[1]) / 1024;

export async function git({ scale }: Effort): Promise<void> {
  await using server = await startGitHost(["acme/app"]);
  const machine = new Machine({ runtime: "bubblewrap", env: { TOKEN, ...AUTHOR } });
  const megabytes = 1000 * scale;
  // Random bytes do not shrink. Above the threshold, git streams a file straight into a pack and reuses that.
  const prepare = `git init -q && git config core.compression 0 && git config core.bigFileThreshold 1m
    head -c ${megabytes * 1e6} /dev/urandom >large && git add large && git commit -qm large && rm large`;
  await outputOf(["sh", "-ec", prepare], machine.spawnOptions());

  const repository = `${server.host}/acme/app`;
  const script = `echo ready; read go; git push -q https://${repository} HEAD:refs/heads/agent/large; echo done; read go`;
  const flags = ["--git", `${repository}:agent/*`, ...server.login];
  await using running = machine.start([...machine.runArgs, ...flags, "--", "sh", "-ec", script]);
  await running.waitFor("ready\n");
  const before = peakOf(running.child.pid);
  running.child.stdin.write("\n");
  await running.waitFor("done\n");
  const peak = peakOf(running.child.pid);
  if (!server.refsOf("acme/app").includes("refs/heads/agent/large large")) throw new Error("the push did not arrive");
  printTable(
    "Memory under --git",
    ["", "MiB", "Target"],
    [
      ["harness with its gateway, before the push", whole(before), ""],
      [`peak over a push of ${whole(megabytes)} MB`, whole(peak), verdict(peak, { atMost: 200 })],
    ],
  );
}

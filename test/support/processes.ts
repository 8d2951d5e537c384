import { readdirSync, readFileSync } from "node:fs";
import { docker } from "./engine.js";
import type { Machine } from "./machine.js";
import type { Running } from "./process.js";

/** Empty once the process has gone. */
function read(pid: number, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return "";
  }
}

export const commandLineOf = (pid: number): string => read(pid, "cmdline");

export const isAlive = (pid: number): boolean => /^State:\s+[^ZX\s]/m.test(read(pid, "status"));

export const processesWith = (text: string): number[] =>
  readdirSync("/proc")
    .map(Number)
    .filter((pid) => commandLineOf(pid).includes(text));

export function descendantsOf(pid: number): number[] {
  const children = read(pid, `task/${pid}/children`).split(" ").filter(Boolean).map(Number);
  return children.flatMap((child) => [child, ...descendantsOf(child)]);
}

/** The most memory that the gateway of the machine's last run has held, in MiB. Under bubblewrap it is in the CLI. */
export async function gatewayPeak(machine: Machine, run: Running): Promise<number> {
  const onDocker = machine.env.HARNESS_CONTAINER_RUNTIME === "docker";
  const gateway = `harness-${machine.lastRunId()}-gateway`;
  const pid = onDocker ? await docker("inspect", "--format", "{{.State.Pid}}", gateway) : run.child.pid;
  return Math.round(Number(read(Number(pid), "status").match(/^VmHWM:\s+(\d+)/m)?.[1]) / 1024);
}

/** Returns its id. */
export function killReaper({ child }: Running, signal: NodeJS.Signals = "SIGKILL"): number | undefined {
  const isReaper = (pid: number) => commandLineOf(pid).includes("\0harness-reaper\0");
  const reaper = descendantsOf(child.pid as number).find(isReaper);
  if (reaper) process.kill(-reaper, signal);
  return reaper;
}

/** As the end of a CI job or of a service would. */
export function killWithReaper(run: Running): void {
  killReaper(run);
  run.child.kill("SIGKILL");
}

/**
 * The reaper is a shell that waits on a pipe from this process, and removes the run from the engine when the pipe
 * closes: after this process is killed, or when it hands the last removals over in order to exit sooner.
 */
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { isOnBareMachine } from "../../../host/owner.js";
import { packagePath } from "../../../host/package.js";
import type { Engine } from "../engine/engine.js";

export type ReaperTask = Pick<Engine, "endpoint" | "traits"> & { runId: string };

export interface Reaper {
  /** True only on the engine's own machine, where a later run cleans up if the reaper is killed too. */
  canTakeOver(): boolean;
  takeOver(): void;
  dismiss(): void;
}

const DISMISSED = "harness-dismissed";
/** The reaper's code is sent through the pipe at the start, because the sandbox may be able to change its file. */
const WAIT_THEN_RUN = `program=$(command -p cat) || exit
case $program in *${DISMISSED}) exit ;; esac
printf %s "$program" | "$@"`;

/** There is none for an engine that is reached over TCP, whose keys would show in the list of processes. */
export function startReaper({ endpoint, traits }: Engine, runId: string): Reaper | undefined {
  if (endpoint.kind !== "socket") return undefined;
  const program = readFileSync(packagePath("dist", "reaper.cjs"));
  const command = [process.execPath, "-", JSON.stringify({ endpoint, traits, runId } satisfies ReaperTask)];
  const shell = spawn("/bin/sh", ["-c", WAIT_THEN_RUN, "harness-reaper", ...command], {
    cwd: "/",
    detached: true,
    env: {},
    stdio: ["pipe", "ignore", "ignore"],
  });
  shell.on("error", () => {}).unref();
  shell.stdin?.on("error", () => {}).write(program);
  const isWaiting = (): boolean => shell.pid !== undefined && shell.exitCode === null && shell.signalCode === null;
  return {
    canTakeOver: () => traits.local && isOnBareMachine() && isWaiting(),
    takeOver: () => shell.stdin?.end(),
    dismiss: () => shell.stdin?.end(DISMISSED),
  };
}

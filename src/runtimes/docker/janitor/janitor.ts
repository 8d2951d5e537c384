/**
 * A shell that waits on a pipe from this process, and removes the run from the engine when the pipe closes. That
 * happens after a SIGKILL, when a sandbox could otherwise run on, and when the last removals are left to it.
 */
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { isOnBareMachine } from "../../../host/owner.js";
import { packagePath } from "../../../host/package.js";
import type { Engine } from "../engine/engine.js";

export type Orders = Pick<Engine, "endpoint" | "traits"> & { runId: string };

export interface Janitor {
  /** Only on the engine's own machine, where a later run can make up for a janitor that was killed. */
  canTakeOver(): boolean;
  takeOver(): void;
  dismiss(): void;
}

const DISMISSED = "harness-dismissed";
/** The program comes through the pipe now, because its file may lie where the sandbox can change it. */
const WAIT_THEN_RUN = `program=$(command -p cat) || exit
case $program in *${DISMISSED}) exit ;; esac
printf %s "$program" | "$@"`;

/** There is none for an engine that is reached over TCP, whose keys would show in the list of processes. */
export function hireJanitor({ endpoint, traits }: Engine, runId: string): Janitor | undefined {
  if (endpoint.kind !== "socket") return undefined;
  const program = readFileSync(packagePath("dist", "janitor.cjs"));
  const command = [process.execPath, "-", JSON.stringify({ endpoint, traits, runId } satisfies Orders)];
  const shell = spawn("/bin/sh", ["-c", WAIT_THEN_RUN, "harness-janitor", ...command], {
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

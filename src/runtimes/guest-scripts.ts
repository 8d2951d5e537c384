/**
 * For the runtimes that reach a sandbox through another program, kubectl or `container`. That program owns the terminal
 * and passes few signals on, so shell scripts in the sandbox do the rest.
 */
import { once } from "node:events";
import type { Readable } from "node:stream";

const PID_DIGITS = 10;

/** Prints the id of the shell or subshell that runs it, for `readPid`. `$$` would give a subshell its parent's. */
export const PRINT_PID = `read -r harness_pid harness_rest </proc/self/stat; printf %0${PID_DIGITS}d "$harness_pid"`;

/** Takes the output of `PRINT_PID` from the start of a stream. Undefined if the stream starts with anything else. */
export async function readPid(output: Readable): Promise<number | undefined> {
  await once(output, "readable");
  const digits = String(output.read(PID_DIGITS));
  // As an argument of `kill`, 0 and 1 would reach other programs.
  return /^\d+$/.test(digits) && Number(digits) > 1 ? Number(digits) : undefined;
}

/**
 * Undoes Ctrl-Z within a second: continues a terminal's foreground process group when a member has stopped. Nothing else
 * would, and no key could end it. A shell's own stopped jobs are not in the foreground, so they stay stopped.
 * After the name, /proc/PID/stat has the state, parent, group, session, terminal and the terminal's foreground group.
 */
export function resumeStopped(sleep = "sleep"): string {
  return `while ${sleep} 1; do for file in /proc/[0-9]*/stat; do
  read -r stat <$file && set -- \${stat##*) } && test "$1 $3" = "T $6" && kill -s CONT "-$3"
done; done </dev/null >/dev/null 2>&1`;
}

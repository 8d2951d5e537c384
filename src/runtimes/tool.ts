import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import type { Writable } from "node:stream";
import { HarnessError } from "../errors.js";
import type { Environment } from "../host/environment.js";
import { printable } from "../host/quoting.js";

const MAX_CHARACTERS = 8_000_000;
const MAX_COMPLAINT = 500;

export interface ToolOptions {
  env: Environment;
  cwd?: string;
  signal?: AbortSignal;
  killSignal?: NodeJS.Signals;
  /** Streams all that the tool prints, however much. The result then holds only the last chunks, for `complaintOf`. */
  progress?: Writable;
  /** Gives the tool a process group of its own and no terminal, so that `signal` also ends what it started. */
  detached?: boolean;
}

export interface ToolResult {
  succeeded: boolean;
  stdout: string;
  stderr: string;
}

/** Runs a program of the user's machine to its end, with no shell and no input. Too much output is an error. */
export async function runTool(file: string, args: string[], options: ToolOptions): Promise<ToolResult> {
  const { progress, ...rest } = options;
  const child = spawn(file, args, { ...rest, stdio: ["ignore", "pipe", "pipe"] });
  // A second error, after the one that is reported, must not end the process.
  child.on("error", () => {});
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const) {
    child[name].setEncoding("utf8").on("data", (text: string) => {
      output[name] = (progress ? output[name].slice(-MAX_COMPLAINT) : output[name]) + text;
      progress?.write(text);
      if (output[name].length <= MAX_CHARACTERS) return;
      child[name].destroy();
      child.kill("SIGKILL");
      child.emit(
        "error",
        new HarnessError(
          "unavailable",
          `${file} printed over ${MAX_CHARACTERS} characters, which is more than harness reads.`,
        ),
      );
    });
  }
  try {
    const [code] = await once(child, "close");
    return { succeeded: code === 0, ...output };
  } catch (error) {
    if (options.detached) endGroup(child);
    throw error;
  }
}

/** Kills a detached tool's process group. The tool may be a wrapper script, whose children hold the pipes open. */
export function endGroup({ pid, stdout, stderr }: ChildProcess): void {
  for (const stream of [stdout, stderr]) stream?.resume();
  try {
    if (pid !== undefined) process.kill(-pid, "SIGKILL");
  } catch {
    // It has ended by itself.
  }
}

/** `runTool` with a deadline. A tool that misses it is killed, and the result is a failure that says so. */
export async function runToolWithin(
  timeoutMs: number,
  file: string,
  args: string[],
  options: ToolOptions,
): Promise<ToolResult & { timedOut?: true }> {
  const timeout = AbortSignal.timeout(timeoutMs);
  const signal = options.signal ? AbortSignal.any([options.signal, timeout]) : timeout;
  return runTool(file, args, { ...options, signal, killSignal: "SIGKILL" }).catch((error: unknown) => {
    if (!timeout.aborted) throw error;
    return { succeeded: false, stdout: "", stderr: `it gave no answer in ${timeoutMs / 1000} s`, timedOut: true };
  });
}

/** A failed tool's last line of complaint, safe to put in a message. */
export function complaintOf({ stderr }: ToolResult): string {
  return printable(stderr.trim().split("\n").at(-1)?.trim().slice(0, MAX_COMPLAINT) || "it gave no reason");
}

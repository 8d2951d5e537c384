import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import type { Writable } from "node:stream";
import type { Environment } from "../host/environment.js";
import { printable } from "../host/printable.js";

const KEPT_CHARACTERS = 8_000_000;

export interface ToolOptions {
  env: Environment;
  cwd?: string;
  signal?: AbortSignal;
  /** Also gets all that the tool prints. */
  progress?: Writable;
  /** Gives the tool a process group of its own and no terminal, so that `signal` also ends what it started. */
  detached?: boolean;
}

export interface ToolResult {
  succeeded: boolean;
  stdout: string;
  stderr: string;
}

/** Runs a program of the user's machine to its end, with no shell and no input. */
export async function runTool(file: string, args: string[], options: ToolOptions): Promise<ToolResult> {
  const { progress, ...rest } = options;
  const child = spawn(file, args, { ...rest, stdio: ["ignore", "pipe", "pipe"] });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const) {
    child[name].setEncoding("utf8").on("data", (text: string) => {
      output[name] = (output[name] + text).slice(-KEPT_CHARACTERS);
      progress?.write(text);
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

/** For a detached tool. It may be a version manager's script, whose children hold the pipes open. */
export function endGroup({ pid, stdout, stderr }: ChildProcess): void {
  for (const stream of [stdout, stderr]) stream?.resume();
  try {
    if (pid !== undefined) process.kill(-pid, "SIGKILL");
  } catch {
    // It has ended by itself.
  }
}

/** A failed tool's last line of complaint, safe to put in a message. */
export function complaintOf({ stderr }: ToolResult): string {
  return printable(stderr.trim().split("\n").at(-1)?.trim().slice(0, 500) || "it gave no reason");
}

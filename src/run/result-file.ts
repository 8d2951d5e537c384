import { closeSync, ftruncateSync, openSync, writeSync } from "node:fs";
import type { Totals } from "../audit/records.js";
import type { ModelUsage } from "../audit/usage.js";
import { causeOf, HarnessError, invalidInput } from "../errors.js";
import type { DraftOutcome } from "../workspace/draft/use.js";

export type RunStatus = "succeeded" | "failed" | "cancelled" | "timed_out";

/** How far a run came. `complete` means that its program ended by itself, with whatever exit code. */
export type RunPhase = "load" | "plan" | "preflight" | "prepare" | "execute" | "complete";

/** The outcome of a run, and the format of `--result-file`. It holds no prompt, configuration or output. */
export interface RunResult {
  version: 1;
  runId: string;
  startedAt: string;
  finishedAt: string;
  durationMillis: number;
  status: RunStatus;
  phase: RunPhase;
  exitCode: number;
  sourceCommit?: string;
  /** What the run's draft or clone holds at its end. */
  draft?: DraftOutcome;
  egress: Totals;
  /** By model, in a locked run with a limit on tokens or cost. */
  usage?: ModelUsage[];
  /** The hash of the audit log's last line, once the run has a log. */
  auditHead?: string;
}

export interface ResultFile {
  write(result: RunResult): void;
  /** Writes for the last time. */
  finish(result: RunResult): void;
}

/** The descriptor is held until the end, so nothing that appears at the path meanwhile is written through. */
export function createResultFile(path: string): ResultFile {
  let descriptor: number;
  try {
    descriptor = openSync(path, "wx", 0o600);
  } catch (error) {
    throw invalidInput(
      `Cannot create the result file ${path}: ${causeOf(error)}.`,
      "Name a new file in a folder that exists.",
    );
  }
  const write = (result: RunResult): void => {
    try {
      ftruncateSync(descriptor, writeSync(descriptor, `${JSON.stringify(result, null, 2)}\n`, 0));
    } catch (error) {
      throw new HarnessError("unavailable", `Cannot write the result file ${path}: ${causeOf(error)}.`, {
        cause: error,
      });
    }
  };
  const finish = (result: RunResult): void => {
    try {
      write(result);
    } finally {
      closeSync(descriptor);
    }
  };
  return { write, finish };
}

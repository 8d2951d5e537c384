import { statSync } from "node:fs";
import { resolve } from "node:path";
import { HarnessError } from "../errors.js";
import type { Folders } from "../host/environment.js";
import { isStream } from "./lock.js";
import { findRun, type StoredRun } from "./store.js";

/** What to read: one stored run's records, or every record of a file. */
export interface LogSource {
  file: string;
  run?: StoredRun;
}

/**
 * Resolves what the user typed: a run's id, prefix or name, or a path. A run wins over a file of the same name,
 * because the current folder is often a workspace, where an agent could plant one.
 */
export function findLog(folders: Folders, runOrFile: string | undefined, cwd: string): LogSource {
  let run: StoredRun;
  try {
    run = findRun(folders, runOrFile);
  } catch (error) {
    if (!runOrFile) throw error;
    const file = resolve(cwd, runOrFile);
    if (/[/.]/.test(runOrFile) || statSync(file, { throwIfNoEntry: false })?.isFile()) return { file };
    throw error;
  }
  if (isStream(run.logFile)) {
    throw new HarnessError("not-found", `Run ${run.id} wrote its log to ${run.logFile}, which keeps nothing.`, {
      fix: "Name the file in which that output was saved.",
    });
  }
  return { file: run.logFile, run };
}

import { statSync } from "node:fs";
import type { Folders } from "../host/environment.js";
import { defaultLogFile, forgetRun, listRuns, type StoredRun } from "./store.js";

/**
 * Forgets the runs that were last active more than `ageMs` ago, and returns them. It removes only their own
 * folders, so a log that `--audit-log` put elsewhere stays.
 */
export function expireRuns(folders: Folders, ageMs: number): StoredRun[] {
  const cutoff = Date.now() - ageMs;
  const expired = listRuns(folders).filter((run) => !run.live && lastActive(folders, run) < cutoff);
  for (const { id } of expired) forgetRun(folders, id);
  return expired;
}

function lastActive(folders: Folders, run: StoredRun): number {
  const log = statSync(defaultLogFile(folders, run.id), { throwIfNoEntry: false });
  return Math.max(Date.parse(run.startedAt), log?.mtimeMs ?? 0);
}

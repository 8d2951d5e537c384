import { join } from "node:path";
import type { ReportedChanges } from "../../audit/report/changes.js";
import { runFolder } from "../../audit/store.js";
import type { Folders } from "../../host/environment.js";
import { readStoredJson } from "../../host/paths.js";
import { DraftHandle } from "../../workspace/handle.js";
import { type Diff, type DraftChanges, linesOf } from "../../workspace/review/diff.js";
import { formatChanges, remarksOn } from "../../workspace/review/wording.js";
import { CHANGES_FILE, listDrafts } from "../../workspace/stored.js";

const MAX_LINES = 5000;
const MAX_LINE_LENGTH = 1000;

/** For the report: what the run's draft holds now, or, once that is gone or a later run has used it, held at its end. */
export async function changesOf(folders: Folders, runId: string): Promise<ReportedChanges | undefined> {
  const draft = listDrafts(folders).find(({ record }) => record.runs.at(-1) === runId);
  if (draft) {
    const read = async (diff: Diff): Promise<ReportedChanges> => ({
      ...inWords(await diff.changes()),
      patch: await startOf(diff),
    });
    return new DraftHandle(draft, { cwd: "/", env: process.env }).read([], read, true);
  }
  const stored = readStoredJson<DraftChanges>(join(runFolder(folders, runId), CHANGES_FILE));
  return stored?.version === 1 ? inWords(stored as DraftChanges) : undefined;
}

function inWords(changes: DraftChanges): ReportedChanges {
  return { summary: formatChanges(changes), remarks: remarksOn(changes).map(({ text }) => text), files: changes.files };
}

async function startOf(diff: Diff): Promise<ReportedChanges["patch"]> {
  const lines: string[] = [];
  for await (const more of linesOf(diff.text())) {
    lines.push(...more.map((line) => (line.length > MAX_LINE_LENGTH ? `${line.slice(0, MAX_LINE_LENGTH)}…` : line)));
    if (lines.length > MAX_LINES) return { lines: lines.slice(0, MAX_LINES), isCut: true };
  }
  return { lines, isCut: false };
}

/** Gives a workflow's clone the record of a draft, so that `diff`, `accept` and `discard` work on it. */
import { join } from "node:path";
import { type Environment, foldersOf } from "../../host/environment.js";
import { withFolder } from "../../host/folder.js";
import { type DraftInUse, finishDraft } from "../draft/use.js";
import { recordRepository, recordTree } from "../record.js";
import { StoredDraft } from "../stored.js";

export interface CloneRun {
  /** The checkout's. */
  id: string;
  runId: string;
  name?: string;
  /** Where it was cloned from, and where it is in the sandbox. */
  source: { repo: string; path: string };
  /** Whether it has just been made, so that no sandbox has seen it. */
  isFresh: boolean;
  /** Whether a kept sandbox uses it. */
  pinned: boolean;
  env: Environment;
  signal: AbortSignal;
}

/** Undefined for a clone that an earlier release kept: it has no baseline. */
export async function useClone(run: CloneRun): Promise<DraftInUse | undefined> {
  const { id, runId, name, source, pinned, env, signal } = run;
  const folders = foldersOf(env);
  const clone = new StoredDraft(folders, id, "clone");
  if (!run.isFresh && !clone.isWhole) return undefined;
  const unlock = clone.lock("run");
  if (run.isFresh) {
    const tree = join("files", source.path);
    const root = join(clone.folder, tree);
    const onProgress = (): void => signal.throwIfAborted();
    const place = { root, original: root, store: clone.folder, home: folders.home };
    const recorded = await recordTree({ ...place, keepsBinaries: true, env, onProgress });
    const repositories = [await withFolder(root, async (top) => recordRepository(top, "", ".git"))];
    const now = new Date().toISOString();
    const empty = { subfolder: "", runs: [], conversations: [], hidden: [], mountPoints: [] };
    clone.save({
      name,
      createdAt: now,
      readyAt: now,
      tree,
      source: source.repo,
      pinned,
      ...empty,
      ...recorded,
      repositories,
    });
  }
  clone.save({ ...clone.record, runs: [...clone.record.runs, runId] });
  // The workflow removes a checkout itself, since there may be work beside the clone too.
  return { id, finish: () => finishDraft(clone, run).finally(unlock) };
}

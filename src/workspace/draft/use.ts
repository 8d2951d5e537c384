/** A run's use of a draft: it makes or takes up the draft, and at its end says what changed, or removes it. */
import { existsSync, writeFileSync } from "node:fs";
import { join, posix, relative } from "node:path";
import type { Writable } from "node:stream";
import { runFolder } from "../../audit/store.js";
import { formatCount, plural } from "../../audit/wording.js";
import { invalidInput, messageOf } from "../../errors.js";
import { type Environment, foldersOf } from "../../host/environment.js";
import { bytesOf, withFolder } from "../../host/folder.js";
import { isWithin, realPath } from "../../host/paths.js";
import type { Mount } from "../../runtimes/plan.js";
import { nameWithin } from "../record.js";
import { Diff, type DraftChanges } from "../review/diff.js";
import { withReview } from "../review/review.js";
import { Selection } from "../review/selection.js";
import { formatChanges } from "../review/wording.js";
import { CHANGES_FILE, StoredDraft } from "../stored.js";
import { createDraft } from "./create.js";
import { type DraftFacts, draftMarkerOf } from "./facts.js";

/** A quick copy shows no progress at all. */
const PROGRESS_MS = { first: 500, terminal: 100, otherwise: 5000 };

/** What a run's result says of its draft or clone. The counts are absent if it could not be read. */
export interface DraftOutcome {
  id: string;
  /** False if nothing had changed, and it was removed. */
  kept: boolean;
  files?: number;
  insertions?: number;
  deletions?: number;
  commits?: number;
  ignoredFiles?: number;
}

export interface DraftInUse {
  readonly id: string;
  /** Call it once the sandbox is gone. It never rejects: a draft that cannot be read is kept. */
  finish(): Promise<{ outcome: DraftOutcome; summary: string }>;
}

export interface DraftRun {
  runId: string;
  name?: string;
  conversation?: { id: string; folder: string };
  /** Absolute paths on this machine that the draft goes without. */
  hidden: string[];
  /** Absolute paths of the files that describe the run. */
  settings: string[];
  mounts: Mount[];
  env: Environment;
  signal: AbortSignal;
  notify(message: string): void;
  progress: Writable;
}

export async function useDraft(facts: DraftFacts, run: DraftRun): Promise<DraftInUse> {
  const folders = foldersOf(run.env);
  const draft = new StoredDraft(folders, facts.id);
  const progress = progressOn(run.progress);
  const unlock = facts.isNew
    ? await createDraft({
        ...run,
        ...facts,
        draft,
        folders,
        target: facts.mounts[0].target,
        onProgress: progress.show,
      }).finally(progress.end)
    : draft.lock("run");
  try {
    if (!facts.isNew) await checkKept(draft, facts, run.hidden);
    noteRun(draft, facts, run);
  } catch (error) {
    if (facts.isNew) draft.remove();
    else unlock();
    throw error;
  }
  if (!facts.isNew) run.notify(`Going on in the draft ${draft.id}.`);
  if (facts.subfolder !== "") {
    run.notify(
      `The workspace is a part of a repository. In the draft, git works in ${facts.workdir}, which is also /workspace.`,
    );
  }
  return { id: draft.id, finish: () => finishDraft(draft, run, () => draft.remove()).finally(unlock) };
}

/** `removeEmpty` is called if removing the draft would lose nothing. */
export async function finishDraft(
  draft: StoredDraft,
  { runId, conversation, env }: Pick<DraftRun, "runId" | "conversation" | "env">,
  removeEmpty?: () => void,
): ReturnType<DraftInUse["finish"]> {
  const { id, kind } = draft;
  try {
    if (conversation && existsSync(conversation.folder)) writeFileSync(draftMarkerOf(conversation), "");
    const { changes, isEmpty } = await withReview(draft, env, async (review) => ({
      changes: await new Diff(review, new Selection([])).changes(),
      isEmpty: review.isEmpty,
    }));
    const folder = runFolder(foldersOf(env), runId);
    if (existsSync(folder)) writeFileSync(join(folder, CHANGES_FILE), `${JSON.stringify(changes)}\n`, { mode: 0o600 });
    if (isEmpty && !draft.isInUse("accept")) removeEmpty?.();
    const { files, ignored, insertions, deletions, commits } = changes;
    const ignoredFiles = ignored.reduce((all, group) => all + group.files, 0);
    const kept = removeEmpty ? existsSync(draft.folder) : !isEmpty || draft.record.pinned === true;
    return {
      outcome: { id, kept, files: files.length, insertions, deletions, commits, ignoredFiles },
      summary: !isEmpty
        ? summaryOf(draft, changes)
        : kind === "draft"
          ? "The draft holds no changes, so it is removed."
          : "",
    };
  } catch (error) {
    const summary = `The ${kind} ${id} is kept in ${draft.folder}. Its changes cannot be listed: ${messageOf(error)}`;
    return { outcome: { id, kept: true }, summary };
  }
}

function summaryOf({ id, kind }: StoredDraft, changes: DraftChanges): string {
  const marked = changes.files.filter(({ mark }) => mark?.needsConsent).length;
  const warning =
    marked === 0 ? "" : ` ${plural(marked, "file")} would run by ${marked === 1 ? "itself" : "themselves"}.`;
  return `The ${kind} holds ${formatChanges(changes)}.${warning}
Read it with \`harness diff ${id}\`, then \`harness accept ${id}\` or \`harness discard ${id}\`.`;
}

/** Checks what an earlier sandbox left in the draft. Call it under the lock, so that none can change it meanwhile. */
async function checkKept(draft: StoredDraft, { project, mounts }: DraftFacts, hidden: string[]): Promise<void> {
  const moved = mounts.find(({ source }) => realPath(source) !== source || !existsSync(source));
  if (moved) {
    throw invalidInput(
      `An earlier run removed the workspace from the draft ${draft.id}, or put a link in its place.`,
      `Read it with \`harness diff ${draft.id}\`, and start a new one.`,
    );
  }
  const paths = hidden
    .filter((path) => path !== project && isWithin(project, path))
    .map((path) => relative(project, path));
  const isCopied = (path: string): boolean => !draft.record.hidden.includes(bytesOf(path));
  const exposed = await withFolder(draft.tree, async (tree) =>
    paths.find((path) => isCopied(path) && tree.beside(bytesOf(path), (folder, name) => folder.stat(name))),
  );
  if (exposed === undefined) return;
  throw invalidInput(
    `This run would hide ${exposed}, but the draft ${draft.id} has a copy of it.`,
    `Start a new draft, or remove ${join(draft.tree, exposed)}.`,
  );
}

function noteRun(draft: StoredDraft, facts: DraftFacts, run: DraftRun): void {
  const { record } = draft;
  const named = { ...record.named };
  for (const file of run.settings) nameWithin(named, facts.project, file, "a setting of this run");
  const mountPoints = facts.mounts.flatMap(({ source, target }) =>
    run.mounts
      .filter((mount) => mount.target !== target && isWithin(target, mount.target))
      .map((mount) => bytesOf(relative(draft.tree, join(source, posix.relative(target, mount.target))))),
  );
  draft.save({
    ...record,
    named,
    runs: [...record.runs, run.runId],
    conversations: [...new Set([...record.conversations, ...(run.conversation ? [run.conversation.id] : [])])],
    mountPoints: [...new Set([...record.mountPoints, ...mountPoints])],
  });
}

function progressOn(output: Writable): { show(files: number): void; end(): void } {
  const isTerminal = (output as { isTTY?: boolean }).isTTY === true;
  const clear = isTerminal ? "\r\x1b[K" : "";
  let [due, isShown] = [Date.now() + PROGRESS_MS.first, false];
  return {
    show(files) {
      if (Date.now() < due) return;
      output.write(
        `${clear}harness: Copying the workspace: ${formatCount(files)} files so far.${isTerminal ? "" : "\n"}`,
      );
      [due, isShown] = [Date.now() + (isTerminal ? PROGRESS_MS.terminal : PROGRESS_MS.otherwise), true];
    },
    end: () => void (isShown && output.write(clear)),
  };
}

/**
 * Takes a draft's changes into the user's working tree, or into a branch. Before the first write a journal lists them
 * all, with both sides in the draft's store. So an `accept` that is killed has lost nothing, and the next one finishes it.
 */
import { existsSync, rmSync } from "node:fs";
import { isAbsolute, join, relative } from "node:path";
import { HarnessError, invalidInput } from "../../errors.js";
import { type Environment, foldersOf, trustFolder } from "../../host/environment.js";
import { type Bytes, bytesOf, Folder, foldersAbove, liesIn, textOf, withFolder } from "../../host/folder.js";
import { isWithin, realPath } from "../../host/paths.js";
import { printable } from "../../host/quoting.js";
import { Git } from "../git.js";
import type { StoredDraft } from "../stored.js";
import { makeBranch } from "./branch.js";
import { type Conflict, planMerge, type Step } from "./merge.js";
import { addAccepted, type Change, type Review, readAccepted, withReview } from "./review.js";
import { changedSinceSeen, Selection } from "./selection.js";
import type { Version } from "./store.js";
import { removeTemporaries, writeSteps } from "./write.js";

const JOURNAL = "journal.json";

export interface MarkedFile {
  path: string;
  reason: string;
}

export interface AcceptOptions {
  /** Files or folders. The default is all that git does not ignore. With `branch`, they are taken in addition to that. */
  paths?: string[];
  /** Make this branch, and leave the working tree alone. */
  branch?: string;
  /** Whether to take the files that run by themselves and that `paths` does not name. The default is false. */
  confirm?: boolean | ((files: MarkedFile[]) => boolean | Promise<boolean>);
}

/** The shape of `harness accept --json`. */
export interface AcceptResult {
  version: 1;
  id: string;
  /** Unless it is `accepted`, nothing was written. `changed`: the draft differs from what the last diff showed. */
  status: "accepted" | "conflict" | "changed";
  accepted: string[];
  conflicts: Conflict[];
  /** What differs from the last diff. */
  changed: string[];
  /** Files that run by themselves, and were neither named nor confirmed. */
  withheld: MarkedFile[];
  branch?: string;
  /** How many commits stay in the draft, because only a branch takes them. */
  commitsLeft: number;
  /** Whether the draft is still there, because something is left in it or a run has used it meanwhile. */
  kept: boolean;
}

interface Journal {
  steps: Step[];
  accepted: [Bytes, Version | null][];
}

interface Caller {
  cwd: string;
  env: Environment;
}

/** `options.paths` start at the project's top. */
export async function acceptDraft(draft: StoredDraft, options: AcceptOptions, caller: Caller): Promise<AcceptResult> {
  const project = await destinationOf(draft, caller);
  const unlock = draft.lock("accept");
  const result: AcceptResult = {
    version: 1,
    id: draft.id,
    status: "accepted",
    accepted: [],
    conflicts: [],
    changed: [],
    withheld: [],
    commitsLeft: 0,
    kept: true,
  };
  try {
    // A run may write after the review, and be over by the time that the user has answered.
    const [wasLive, runs] = [draft.isInUse("run"), draft.record.runs.length];
    const wasLeftAlone = (): boolean =>
      !wasLive && !draft.isInUse("run") && draft.reload() && draft.record.runs.length === runs;
    const journal = draft.read<Journal>(JOURNAL);
    const inReview = <Result>(use: (review: Review, folder: Folder) => Promise<Result>): Promise<Result> =>
      withReview(draft, caller.env, (review) => withFolder(project, (folder) => use(review, folder)));
    if (journal) {
      result.conflicts = await inReview((review, folder) => {
        removeTemporaries(review, folder, journal.steps);
        return mergeAndWrite(review, folder, journal);
      });
      if (result.conflicts.length > 0) return { ...result, status: "conflict" };
      result.accepted = journal.accepted.map(([path]) => textOf(path));
    }
    const isDone = await inReview((review, folder) => take(review, folder, options, result, caller.env));
    if (isDone && wasLeftAlone() && !draft.record.pinned && holdsOnlyTree(draft)) {
      draft.lock("run");
      draft.remove();
      result.kept = false;
    }
    return result;
  } finally {
    unlock();
  }
}

/** If the project holds the state folder, the draft lacks it. A sandbox could create it there, with forged trust records. */
function refuseTrustRecords(project: string, taken: Change[], env: Environment): void {
  const stores = [env, { HOME: env.HOME }].map((one) => trustFolder(foldersOf(one)));
  const inside = [...stores, ...stores.map(realPath)].filter((store) => isWithin(project, store));
  for (const store of inside.map((path) => relative(project, path).toLowerCase())) {
    const overlaps = (path: string): boolean => liesIn(store, path) || liesIn(path, store);
    const forged = taken.map(({ path }) => textOf(path)).find((path) => overlaps(path.toLowerCase()));
    if (forged === undefined) continue;
    throw invalidInput(
      `The sandbox wrote ${printable(forged)}, where harness keeps what you trust.`,
      "Nothing was taken. Name the other files alone, or discard the draft.",
    );
  }
}

/** Fills in `result`, and resolves to whether the draft holds nothing more. */
async function take(
  review: Review,
  project: Folder,
  options: AcceptOptions,
  result: AcceptResult,
  env: Environment,
): Promise<boolean> {
  const { paths = [], branch, confirm = false } = options;
  const earlier = readAccepted(review.draft);
  const selection = new Selection(paths);
  selection.check(review, earlier.keys());
  const offered = review.changes.filter(
    (change) => (branch !== undefined || selection.covers(change)) && selection.opens(change),
  );
  const stop = (changed: string[]): false => {
    Object.assign(result, { status: "changed", changed });
    return false;
  };
  const changed = changedSinceSeen(review, new Set(offered), earlier);
  if (changed.length > 0) return stop(changed);

  const gitlinks = branch === undefined ? [] : review.gitlinks();
  const unnamed = new Set(
    [...offered, ...gitlinks].filter((change) => change.mark?.needsConsent && !selection.names(change)),
  );
  const marked = [...unnamed].map(({ path, mark }) => ({ path: textOf(path), reason: mark?.reason as string }));
  const isConfirmed = marked.length === 0 || (typeof confirm === "function" ? await confirm(marked) : confirm) === true;
  if (!isConfirmed) result.withheld = marked;
  const taken = offered.filter((change) => isConfirmed || !unnamed.has(change));
  refuseTrustRecords(textOf(project.path), taken, env);
  const swapped = taken.filter((change) => !readWhole(review, change));
  if (swapped.length > 0) return stop(swapped.map(({ path }) => textOf(path)));

  let left: Bytes[] = [];
  if (branch === undefined) {
    const accepted = taken.map(({ path, new: now }): [Bytes, Version | null] => [path, now ?? null]);
    result.commitsLeft = review.commits;
    result.conflicts = inAbsentSubmodules(review, project, taken);
    if (result.conflicts.length === 0)
      result.conflicts = await mergeAndWrite(review, project, { steps: taken, accepted });
    if (result.conflicts.length > 0) {
      result.status = "conflict";
      return false;
    }
  } else {
    const before = [...earlier].filter(([path]) => review.ignores.groupOf(path) === undefined);
    const files = [...before, ...taken.map(({ path, new: now }) => [path, now] as const)];
    left = await makeBranch(
      review,
      textOf(project.path),
      branch,
      new Map(files.map(([path, now]) => [path, now ?? undefined])),
      gitlinks.filter((link) => isConfirmed || !unnamed.has(link)),
    );
    result.branch = branch;
  }
  result.accepted.push(...taken.filter(({ path }) => !left.includes(path)).map(({ path }) => textOf(path)));
  const isAllTaken = taken.length === review.changes.length && left.length === 0 && isConfirmed;
  return isAllTaken && !review.hasUnseenWork && result.commitsLeft === 0;
}

/** An edit needs the submodule's other files around it, and git checks none out into a folder that holds a file. */
function inAbsentSubmodules({ submodules }: Review, project: Folder, changes: Change[]): Conflict[] {
  return changes.flatMap(({ path }) => {
    const checkout = submodules.around(path);
    if (!checkout?.files || project.inside(checkout.path, (folder) => folder.stat(".git"))) return [];
    const reason = `you have not checked out ${textOf(checkout.path)}. Run \`git submodule update --init --recursive\` first`;
    return { path: textOf(path), reason };
  });
}

/** Reads what the review knew only by its stamp. False if the file is no longer that one. */
function readWhole(review: Review, change: Change): boolean {
  const stamp = change.new?.stamp;
  review.read(change, Number.POSITIVE_INFINITY);
  return change.new?.stamp === stamp;
}

/** Merging a journal's steps again skips those that are done, and takes in what the user has edited since. */
async function mergeAndWrite(
  review: Review,
  project: Folder,
  { steps: wanted, accepted }: Journal,
): Promise<Conflict[]> {
  const { draft } = review;
  const unlock = await draft.lockForWriting();
  try {
    const { steps, conflicts } = await planMerge(review, project, wanted);
    if (conflicts.length > 0) return conflicts;
    draft.write(JOURNAL, { steps, accepted } satisfies Journal);
    writeSteps(review, project, steps);
    addAccepted(draft, accepted);
    rmSync(join(draft.folder, JOURNAL));
    return [];
  } finally {
    unlock();
  }
}

/** Beside a clone, the sandbox may have written files that no review covers. */
function holdsOnlyTree({ folder, record }: StoredDraft): boolean {
  const top = Folder.open(folder);
  try {
    return foldersAbove(bytesOf(record.tree)).every((above) =>
      top.inside(above, (inner) => inner.names().length === 1),
    );
  } finally {
    top.close();
  }
}

/** A clone came from no folder of the user's. It goes to a checkout that has its first commit: this one, or its source. */
async function destinationOf({ id, record }: StoredDraft, { cwd, env }: Caller): Promise<string> {
  const { project, source = "", repositories } = record;
  if (project !== undefined && existsSync(project)) return realPath(project);
  if (project !== undefined) {
    throw new HarnessError("not-found", `The draft ${id} was made from ${project}, which is gone.`, {
      fix: `Move it back, or apply \`harness diff ${id}\` where it is now, with \`git apply\`.`,
    });
  }
  for (const folder of [cwd, source].filter((path) => isAbsolute(path) && existsSync(path))) {
    const git = Git.ofUser(folder, env);
    const hasCommit = (await git.ask(["cat-file", "-e", `${repositories[0]?.head}^{commit}`])) !== undefined;
    const top = hasCommit && (await git.ask(["rev-parse", "--show-toplevel"]));
    if (top) return realPath(textOf(top));
  }
  throw new HarnessError(
    "not-found",
    `The clone ${id} is of ${source}, and this folder is no checkout with its commit.`,
    {
      fix: "Run this in your own checkout of that repository, after `git fetch`.",
    },
  );
}

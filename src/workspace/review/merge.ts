/** Decides what to write into the user's working tree. It writes nothing there. */
import { join } from "node:path";
import { type Bytes, child, type Folder, foldersAbove, textOf } from "../../host/folder.js";
import { Git } from "../git.js";
import { isBinary } from "../git-objects.js";
import type { Change, Review } from "./review.js";
import { isSame, LINK, MAX_SHOWN_BYTES, type Version } from "./store.js";

export interface Conflict {
  path: string;
  reason: string;
}

/** Replaces the user's version, `old`, by `new`. */
export type Step = Pick<Change, "path" | "old" | "new">;

export interface Merge {
  steps: Step[];
  conflicts: Conflict[];
}

export async function planMerge(review: Review, project: Folder, changes: Step[]): Promise<Merge> {
  const merge: Merge = { steps: [], conflicts: [] };
  const refuse = (path: Bytes, reason: string): void => void merge.conflicts.push({ path: textOf(path), reason });
  const deleted = new Map<Bytes, Version>();
  const folded = new Map<Bytes, Version>();
  // Deletions first, since they make room for the rest.
  for (const change of changes.toSorted((one, other) => Number(!!one.new) - Number(!!other.new))) {
    const { path } = change;
    let ours = review.store.take(project, path);
    // Where case is ignored, a file that is renamed to another case is found under both names.
    if (ours && folded.get(fold(path))?.stamp === ours.stamp && !hasExactName(project, path)) ours = undefined;
    const merged = await mergeVersions(review, change.old, ours, change.new);
    const obstacle = typeof merged === "object" && !ours && obstacleTo(project, path, deleted);
    if (typeof merged === "string" || obstacle) refuse(path, obstacle || (merged as string));
    else if (!isSame(merged, ours)) {
      merge.steps.push({ path, old: ours, new: merged });
      if (!merged && ours) deleted.set(path, ours);
      if (!merged && ours) folded.set(fold(path), ours);
    }
  }
  return merge;
}

/** Resolves to the merged version, to nothing for a deletion, or to the reason for a conflict. */
async function mergeVersions(
  review: Review,
  base: Version | undefined,
  ours: Version | undefined,
  theirs: Version | undefined,
): Promise<Version | undefined | string> {
  if (isSame(ours, theirs) || isSame(base, theirs)) return ours;
  if (isSame(ours, base)) return theirs;
  if (!base) return "you both added it";
  if (!ours) return "you deleted it, and the draft changed it";
  if (!theirs) return "you changed it, and the draft deleted it";
  if ([base, ours, theirs].some(({ mode }) => mode === LINK)) return "you both changed it, and it is or was a link";
  const mode = ours.mode === base.mode ? theirs.mode : ours.mode;
  if (ours.id === base.id || ours.id === theirs.id) return { ...theirs, mode };
  if (theirs.id === base.id) return { ...ours, mode };
  const { store, draft, env } = review;
  const sides = [ours, base, theirs];
  const isText = (side: Version): boolean =>
    side.size <= MAX_SHOWN_BYTES && store.has(side) && !isBinary(store.content(side));
  if (!sides.every(isText)) return "you both changed it, and it is binary, ignored or too large to merge";
  if (!Git.isInstalled(env)) return "you both changed it, and merging needs git";
  const git = Git.bare(join(draft.folder, "compare"), env);
  const merged = await git
    .run(["merge-file", "--stdout", ...sides.map((side) => store.pathOf(side))])
    .catch(() => undefined);
  if (merged === undefined) return "you both changed the same lines";
  return { ...theirs, mode, size: merged.length, id: store.put(Buffer.from(merged, "latin1")) };
}

/** Why no new file can be made at `path`, once the `deleted` ones are gone. */
function obstacleTo(project: Folder, path: Bytes, deleted: ReadonlyMap<Bytes, Version>): string | undefined {
  for (const above of foldersAbove(path)) {
    const stats = project.beside(above, (folder, name) => folder.stat(name));
    if (!stats || deleted.has(above)) return undefined;
    if (!stats.isDirectory()) return `your ${textOf(above)} is ${stats.isSymbolicLink() ? "a link" : "no folder"}`;
  }
  const stats = project.beside(path, (folder, name) => folder.stat(name));
  if (!stats || stats.isFile() || stats.isSymbolicLink()) return undefined;
  const becomesEmpty = (folder: Folder, at: Bytes): boolean =>
    folder
      .names()
      .every(
        (name) => deleted.has(child(at, name)) || folder.inside(name, (inner) => becomesEmpty(inner, child(at, name))),
      );
  return project.inside(path, (folder) => becomesEmpty(folder, path))
    ? undefined
    : "you have a folder or special file there";
}

function hasExactName(project: Folder, path: Bytes): boolean {
  return [...foldersAbove(path), path].every((step) =>
    project.beside(step, (folder, name) => folder.names().includes(name)),
  );
}

function fold(path: Bytes): string {
  return textOf(path).normalize().toLowerCase();
}

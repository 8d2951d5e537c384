/** Without a draft, a hidden file is covered by an empty one. That has limits, and git must not take it for a change. */

import { readdirSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { HarnessError, invalidInput } from "../../errors.js";
import { entriesIn, entryAt, isWithin } from "../../host/paths.js";
import { listed, printable } from "../../host/quoting.js";
import { askGit, type GitPlace } from "../ask-git.js";
import { withOwnFilter } from "../exposures.js";
import { repositoryAbove } from "../git-folders.js";
import { type GuardedPath, guarded } from "./guarded-paths.js";

/** Each takes a mount. */
const MAX_HIDDEN = 500;

/**
 * Git would take the tracked files of an emptied folder for deleted. So such a folder is made read-only, and each
 * thing in it is hidden by itself.
 */
export async function coverSecrets(paths: string[], place: GitPlace): Promise<GuardedPath[]> {
  const guards: GuardedPath[] = [];
  for (const path of paths) {
    const isTrackable = entryAt(path)?.isDirectory() && isWithin(place.workspace, path);
    const top = isTrackable ? repositoryAbove(path) : undefined;
    const query = ["ls-files", "-z", "--", `:(literal)${relative(top ?? "", path)}`] as const;
    const tracked = (top && (await askGit(place, [...query], top))?.map((file) => join(top, file))) || [];
    const cover = (one: string): void => {
      const holdsTracked = tracked.some((file) => file.startsWith(`${one}/`));
      guards.push(guarded(one, { guard: holdsTracked ? "read-only" : "hidden", kind: "secret" }));
      const inside = holdsTracked && guards.length <= MAX_HIDDEN ? entriesIn(one) : [];
      for (const entry of inside) if (!entry.isSymbolicLink()) cover(join(one, entry.name));
    };
    cover(path);
  }
  if (guards.length <= MAX_HIDDEN) return guards;
  throw invalidInput(
    `--hide matches more than ${MAX_HIDDEN} files, which is the most that can be covered without a draft.`,
    "Use --draft, or a narrower glob.",
  );
}

/** For `--hide`. An env file that a run hides by itself gets only a notice, from `findExposures`. */
export async function refuseFiltered(paths: string[], place: GitPlace): Promise<void> {
  const filtered = await withOwnFilter(place, paths);
  if (filtered.length === 0) return;
  throw new HarnessError(
    "unsupported",
    `Cannot hide ${listed(filtered)}: a tracked file with a git filter of its own would be committed empty.`,
    { fix: "Use --draft." },
  );
}

/** A mount covers one spelling of a name. Where case is ignored, `.ENV` would read what `.env` hides. */
export function refuseUnhidable(guards: GuardedPath[], sources: string[]): void {
  for (const { path } of guards.filter(({ kind }) => kind === "secret")) {
    if (!sources.some((source) => ignoresCase(path, source))) continue;
    throw new HarnessError(
      "unsupported",
      `Cannot hide ${printable(path)}: its file system ignores case, so the sandbox could read it under another spelling.`,
      { fix: "Use --draft, or move the file out of the folders that are mounted." },
    );
  }
}

/** Whether some name on the way from `source` down to `path` also answers in another case. */
export function ignoresCase(path: string, source: string): boolean {
  if (path === source || !isWithin(source, path)) return false;
  const [folder, name] = [dirname(path), basename(path)];
  const other = [name.toUpperCase(), name.toLowerCase()].find((spelling) => spelling !== name);
  const answers = other !== undefined && entryAt(join(folder, other)) !== undefined;
  return (answers && ![name, other].every((one) => readdirSync(folder).includes(one))) || ignoresCase(folder, source);
}

/** Where case is ignored, the user may spell a name otherwise than its folder lists it. A copy goes by the listing. */
export function asListed(path: string, top: string): string {
  if (!ignoresCase(path, top)) return path;
  const [folder, name] = [asListed(dirname(path), top), basename(path)];
  const names = readdirSync(folder);
  return join(
    folder,
    names.includes(name) ? name : (names.find((one) => one.toLowerCase() === name.toLowerCase()) ?? name),
  );
}

/** The hidden paths in a mounted repository, each from the top of its own working tree. */
export function coveredInGit(guards: GuardedPath[], sources: string[]): string[] {
  return guards.flatMap(({ guard, path }) => {
    const top = guard === "hidden" && sources.some((source) => isWithin(source, path)) && repositoryAbove(path);
    return top && sources.some((source) => isWithin(source, top)) ? relative(top, path) : [];
  });
}

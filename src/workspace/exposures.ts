/** Tells the user of keys that the sandbox can read, though they may think not. */
import { basename, join, relative } from "node:path";
import { entriesIn, entryAt, isWithin } from "../host/paths.js";
import { listed } from "../host/quoting.js";
import { askGit, type GitPlace } from "./ask-git.js";
import { repositoryAbove } from "./git-folders.js";

const ENV_FILE = /^\.env(\.(?!example$|sample$|template$|dist$).+)?$/;
const ADDED_FILES = ["--all", "--format=", "--name-only", "--no-renames", "--no-show-signature", "--no-follow", "-z"];

export interface ExposureQuery extends GitPlace {
  /** Real paths. */
  hidden: string[];
  /** Files that the run was configured from. The user knows that the sandbox has these. */
  given: string[];
  /** Where to look for env files. The top of the workspace takes no process unless there is one. */
  search: "nowhere" | "top" | "everywhere";
  isDraft: boolean;
}

export async function findExposures(query: ExposureQuery): Promise<string[]> {
  const [committed, indexed, readable] = await Promise.all([
    knownToGit(query, ["log", ...ADDED_FILES, "--full-history", "--root"]),
    knownToGit(query, ["ls-files", "-z"]),
    readableEnvFiles(query),
  ]);
  const staged = indexed.filter((path) => !committed.includes(path));
  const filtered = query.isDraft || indexed.length === 0 ? [] : await withOwnFilter(query, query.hidden);
  const tracked =
    query.isDraft || filtered.length > 0
      ? ""
      : " Commits leave a tracked one as it is, but `git stash` and `reset` need --draft.";
  return [
    committed.length > 0 && `Hidden, but readable in git's history: ${listed(committed)}.${tracked}`,
    staged.length > 0 && `Hidden, but staged, and so readable through git: ${listed(staged)}.`,
    filtered.length > 0 &&
      `Hidden, and a commit would empty it, since it has a git filter of its own: ${listed(filtered)}. Use --draft.`,
    readable.length > 0 && `Ignored by git, but readable in the sandbox: ${listed(readable)}. Use --hide for keys.`,
  ].filter((notice) => notice !== false);
}

type HiddenQuery = GitPlace & Pick<ExposureQuery, "hidden" | "isDraft">;

/**
 * The tracked, hidden files whose `filter` the project sets or unsets. That setting wins over the filter that keeps git
 * from committing a covered file as empty.
 */
export function withOwnFilter(place: GitPlace, hidden: string[]): Promise<string[]> {
  return knownToGit({ ...place, hidden, isDraft: false }, ["ls-files", "-z"], [":(exclude,attr:!filter)"]);
}

/** The hidden files that `command` lists, less those that the pathspecs in `excluded` match. */
async function knownToGit(
  query: HiddenQuery,
  command: Parameters<typeof askGit>[1],
  excluded: string[] = [],
): Promise<string[]> {
  const { workspace, hidden, isDraft } = query;
  const byRepository = new Map<string, string[]>();
  for (const path of hidden.filter((one) => isWithin(workspace, one))) {
    const top = repositoryAbove(path);
    if (top === undefined || (!isDraft && !isWithin(workspace, top))) continue;
    byRepository.set(top, [...(byRepository.get(top) ?? []), `:(literal)${relative(top, path)}`]);
  }
  const found = new Set<string>();
  for (const [top, paths] of byRepository) {
    const files = await askGit(query, [...command, "--", ...paths, ...excluded], top);
    for (const file of files ?? []) if (file !== "") found.add(relative(workspace, join(top, file)));
  }
  return [...found].sort();
}

async function readableEnvFiles(query: ExposureQuery): Promise<string[]> {
  const { workspace, hidden, given, search } = query;
  const isOpen = (path: string): boolean =>
    ENV_FILE.test(basename(path)) &&
    entryAt(join(workspace, path))?.isFile() === true &&
    ![...hidden, ...given].some((other) => isWithin(other, join(workspace, path)));
  const atTop = search === "top" ? entriesIn(workspace).flatMap(({ name }) => (isOpen(name) ? name : [])) : [];
  const paths = search === "everywhere" ? [":(glob)**/.env*"] : atTop.map((name) => `:(literal)${name}`);
  if (paths.length === 0) return [];
  const ignored = ["--others", "--ignored", "--exclude-standard", "--directory"];
  return (await askGit(query, ["ls-files", "-z", ...ignored, "--", ...paths]))?.filter(isOpen) ?? [];
}

/** Notes how a tree stands before any sandbox has seen it: its baseline, what git ignores, and what runs by itself. */

import { existsSync, lstatSync, readdirSync, writeFileSync } from "node:fs";
import { join, posix, relative, resolve } from "node:path";
import { configHome, type Environment } from "../host/environment.js";
import { type Bytes, bytesOf, child, type Folder, onDisk, textOf } from "../host/folder.js";
import { entriesIn, entryAt, expandHome, isWithin, realPath } from "../host/paths.js";
import { type Recording, recordBaseline } from "./baseline.js";
import { Git } from "./git.js";
import { readSmallFile } from "./git-config.js";
import { gitFoldersOf } from "./git-folders.js";
import { GITLINK } from "./git-objects.js";
import { Ignores, SELF_IGNORING } from "./ignores.js";
import { readRefs } from "./refs.js";
import { runsByItself } from "./self-running.js";
import type { DraftRecord, DraftRepository, Gitlink } from "./stored.js";

export interface TreeRecord extends Pick<DraftRecord, "ignores" | "named" | "absentSubmodules"> {
  /** The folders that hold a `.git`, outer ones first. */
  repositories: { path: Bytes; isIgnored: boolean }[];
}

interface Request extends Pick<Recording, "root" | "store" | "keepsBinaries" | "pending" | "onProgress"> {
  /** The folder in which git may be asked: the user's own, or a clone that is still fresh. */
  original: string;
  home: string;
  env: Environment;
}

export async function recordTree(request: Request): Promise<TreeRecord> {
  const { original, store, env, home } = request;
  const git = gitFoldersOf(original) && Git.ofUser(original, env);
  const [tracked = "", settings = ""] = await Promise.all([
    git?.ask(["ls-files", "-z", "--cached", "--recurse-submodules"]),
    git?.ask(["config", "-z", "--get-regexp", RUNNING_SETTINGS]),
  ]);
  writeFileSync(join(store, "baseline.tracked"), tracked, "latin1");
  const values = settings.split("\0").map((entry) => textOf(entry).split("\n"));
  const excludesFile = values.findLast(([key]) => key === "core.excludesfile")?.[1];
  const userIgnores = excludesFile ?? join(configHome(env), "git/ignore");

  const ignores = new Ignores(() => tracked);
  ignores.addPatterns("", SELF_IGNORING);
  const named = namedBySettings(original, values, home);
  const repositories: TreeRecord["repositories"] = [];
  await recordBaseline({
    ...request,
    ignores,
    onRepository(path, isIgnored) {
      repositories.push({ path, isIgnored });
      const common = !isIgnored && gitFoldersOf(join(original, textOf(path)))?.common;
      if (!common) return;
      ignores.addRepository(path);
      if (path !== "") ignores.addPatterns(path, SELF_IGNORING);
      for (const file of [resolve(original, expandHome(userIgnores, home)), join(common, "info/exclude")]) {
        const patterns = readSmallFile(file);
        if (patterns) ignores.addPatterns(path, patterns.toString("latin1"));
      }
      for (const hook of linksIn(join(common, "hooks"))) nameWithin(named, original, hook, "a git hook");
    },
    onLink(path) {
      const mark = runsByItself(textOf(path), { named });
      if (mark?.needsConsent) nameWithin(named, original, join(original, textOf(path)), mark.reason);
    },
  });
  const absent = repositories
    .filter(({ isIgnored }) => !isIgnored)
    .map(({ path }) => absentSubmodulesOf(path, request));
  return { ignores: ignores.rules, named, repositories, absentSubmodules: (await Promise.all(absent)).flat() };
}

async function absentSubmodulesOf(repository: Bytes, { original, root, env }: Request): Promise<Gitlink[]> {
  const folder = join(original, textOf(repository));
  if (!existsSync(join(folder, ".gitmodules")) || !gitFoldersOf(folder)) return [];
  const staged = (await Git.ofUser(folder, env).ask(["ls-files", "-z", "--stage"])) ?? "";
  return [...staged.matchAll(new RegExp(`(?:^|\\0)${GITLINK} (\\w+) 0\\t([^\\0]+)`, "g"))]
    .map(([, commit = "", name = ""]) => ({ path: child(repository, name), commit }))
    .filter(({ path }) => {
      const copy = onDisk(child(bytesOf(root), path));
      return !existsSync(copy) || (lstatSync(copy).isDirectory() && readdirSync(copy).length === 0);
    });
}

/** Settings that name a file which git reads, or a command which it runs. */
const RUNNING_SETTINGS =
  "^(core\\.(excludesfile|hookspath|fsmonitor)|include(if\\..*)?\\.path|filter\\..*|diff\\..*\\.(textconv|command)|merge\\..*\\.driver)$";

function namedBySettings(project: string, values: string[][], home: string): Record<string, string> {
  const named: Record<string, string> = {};
  for (const [key = "", value = ""] of values) {
    if (key === "core.hookspath") nameWithin(named, project, resolve(project, expandHome(value, home)), "a git hook");
    else if (key.startsWith("include")) nameWithin(named, project, resolve(project, ".git", value), "git's settings");
    else if (key !== "core.excludesfile") {
      const files = value.split(/[\s"']+/).map((word) => resolve(project, word));
      const scripts = files.filter((file) => entryAt(file)?.isDirectory() === false);
      for (const file of scripts) nameWithin(named, project, file, `run by git, as ${key}`);
    }
  }
  return named;
}

/** Adds `path`, and where it leads, as far as they lie in the project. */
export function nameWithin(named: Record<string, string>, project: string, path: string, reason: string): void {
  for (const place of [path, realPath(path)]) {
    if (place !== project && isWithin(project, place)) named[posix.normalize(relative(project, place))] = reason;
  }
}

function linksIn(folder: string): string[] {
  const links = entriesIn(folder).filter((entry) => entry.isSymbolicLink());
  return [folder, ...links.map(({ name }) => join(folder, name))];
}

export function recordRepository(tree: Folder, path: Bytes, gitFolder: Bytes, objects?: string): DraftRepository {
  const { head, tips } = readRefs(tree, gitFolder);
  const shallow = tree.read(`${gitFolder}/shallow`, 2 ** 24)?.toString();
  return { path, gitFolder, head, tips: [...new Set([...tips.values(), ...(head ? [head] : [])])], objects, shallow };
}

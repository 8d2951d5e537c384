/** Finds what `--hide` names. As in a `.gitignore`, a glob without a slash before its end matches at any depth. */
import { type Dirent, existsSync, readdirSync, type Stats } from "node:fs";
import { join, relative } from "node:path";
import type { Minimatch } from "minimatch";
import { causeOf, invalidInput } from "../errors.js";
import { entriesIn, entryAt, isWithin, realPath } from "../host/paths.js";
import { printable } from "../host/quoting.js";

export interface Hidden {
  /** Real paths. None lies in another, unless a link led there. */
  paths: string[];
  notices: string[];
}

/** Both are real paths. `top` is above the workspace if the sandbox gets more than that, and is then searched too. */
export async function findHidden(globs: readonly string[], workspace: string, top = workspace): Promise<Hidden> {
  if (globs.length === 0) return { paths: [], notices: [] };
  const { Minimatch, escape: literal } = await import("minimatch");
  const matchers = globs.map((glob) => {
    const own = patternOf(glob, workspace);
    const pattern = own.startsWith("**/") || top === workspace ? own : `${literal(relative(top, workspace))}/${own}`;
    return { glob, pattern, matcher: new Minimatch(pattern, { dot: true, nonegate: true, nocomment: true }) };
  });
  const unused = new Set(globs);
  const paths = new Set<string>();
  const search = (folder: string): void => {
    for (const entry of namesIn(join(top, folder))) {
      const path = folder + entry.name;
      const isFolder = entry.isDirectory();
      const text = isFolder || entry.isSymbolicLink() ? `${path}/` : path;
      // A shell's completion gives a name such as app/[id].ts as it is.
      const hits = matchers.filter(
        ({ pattern, matcher }) => matcher.match(text) || isNamed(pattern, path) || isNamed(pattern, text),
      );
      for (const { glob } of hits) unused.delete(glob);
      if (hits.length > 0) paths.add(checked(join(top, path)));
      else if (isFolder && entry.name !== ".git" && matchers.some((one) => leadsInto(one, path))) search(text);
    }
  };
  if (existsSync(workspace)) search("");
  // A path through a linked folder, or into .git, is not walked.
  for (const { glob, pattern } of matchers.filter(({ pattern }) => existsSync(join(top, pattern)))) {
    if (unused.delete(glob)) paths.add(realPath(join(top, pattern)));
  }
  return {
    paths: [...paths].filter((path) => existsSync(path) && !isWithin(path, workspace)),
    notices: [...unused].map((glob) => `--hide ${printable(glob)} matches nothing in the workspace.`),
  };
}

function isNamed(pattern: string, path: string): boolean {
  return pattern === path || (pattern.startsWith("**/") && `/${path}`.endsWith(pattern.slice(2)));
}

function leadsInto(glob: { pattern: string; matcher: Minimatch }, path: string): boolean {
  return glob.matcher.match(path, true) || glob.pattern.startsWith(`${path}/`);
}

export function patternOf(glob: string, workspace: string): string {
  if (glob.trim() === "") throw invalidInput("--hide is empty.", "Give it a value, or leave it out.");
  const isOwnPath = glob.startsWith("/") && isWithin(workspace, realPath(glob));
  const path = isOwnPath ? `/${relative(workspace, realPath(glob))}` : glob;
  const steps = path.split("/").filter((step) => step !== "" && step !== ".");
  if (glob.startsWith("!")) {
    throw invalidInput(`--hide takes no exception, such as ${printable(glob)}.`, "Name only what is to be hidden.");
  }
  if (steps.length === 0 || steps.includes("..") || glob.startsWith("~/")) {
    throw invalidInput(
      `--hide ${printable(glob)} names nothing inside the workspace.`,
      "Give a glob that starts at the workspace, such as .env, *.pem or config/keys.",
    );
  }
  return `${/\/./.test(path) ? "" : "**/"}${steps.join("/")}${path.endsWith("/") ? "/" : ""}`;
}

function namesIn(folder: string): Dirent[] {
  try {
    return readdirSync(folder, { withFileTypes: true });
  } catch (error) {
    // The sandbox could open up a folder of its own user's, but not another's.
    const isOthers = entryAt(folder) !== undefined && entryAt(folder)?.uid !== process.getuid?.();
    if (isOthers) return [];
    throw invalidInput(
      `--hide cannot search ${printable(folder)}: ${causeOf(error)}.`,
      "Make the folder readable, rename it, or hide all of it.",
    );
  }
}

function checked(path: string): string {
  if (entryAt(path)) return realPath(path);
  throw invalidInput(`Cannot hide ${printable(path)}: its name is not UTF-8.`, "Rename it, or hide its folder.");
}

/**
 * The other names, under `top`, of the hidden files among `hidden`. It searches only if one of them has a second name.
 * What lies in a hidden folder is not followed: package managers fill such folders with hard links by the thousand.
 */
export function findHardLinks(hidden: readonly string[], top: string): string[] {
  // A package store may have made all empty files one.
  const linked = hidden
    .flatMap((path) => entryAt(path) ?? [])
    .filter((one) => one.isFile() && one.nlink > 1 && one.size > 0);
  const isLinked = (stats?: Stats): boolean => linked.some(({ dev, ino }) => dev === stats?.dev && ino === stats.ino);
  const skipped = new Set(hidden);
  const search = (folder: string): string[] =>
    entriesIn(folder).flatMap((entry) => {
      const path = join(folder, entry.name);
      if (skipped.has(path)) return [];
      if (entry.isDirectory()) return search(path);
      return entry.isFile() && isLinked(entryAt(path)) ? path : [];
    });
  return linked.length > 0 ? search(top) : [];
}

/** Finds a repository's folders from git's pointer files, without running git. A sandbox may have written any of them. */
import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { realPath } from "../host/paths.js";
import { readSmallFile } from "./git-config.js";

/** Real paths. The two differ only for a linked worktree. */
export interface GitFolders {
  /** Holds the working tree's HEAD and index. */
  own: string;
  /** Holds the objects, refs, settings and hooks. */
  common: string;
}

/** Undefined unless `workTree` is the top of a working tree. */
export function gitFoldersOf(workTree: string): GitFolders | undefined {
  const own = realPath(resolve(workTree, pointerIn(join(workTree, ".git")) ?? ".git"));
  if (!existsSync(join(own, "HEAD"))) return undefined;
  return { own, common: realPath(pathIn(join(own, "commondir")) ?? own) };
}

/** The nearest folder above `path` that is the top of a working tree. */
export function repositoryAbove(path: string): string | undefined {
  const parent = dirname(path);
  if (parent === path) return undefined;
  return existsSync(join(parent, ".git")) ? parent : repositoryAbove(parent);
}

/** Where a `.git` file says that the repository is, as written. */
export function pointerIn(file: string): string | undefined {
  return /^gitdir: ([^\r\n\0]+)/.exec(readSmallFile(file)?.toString() ?? "")?.[1];
}

/** For git's files that hold one path, which starts at their own folder. */
export function pathIn(file: string): string | undefined {
  const path = /^[^\r\n\0]+/.exec(readSmallFile(file)?.toString() ?? "")?.[0];
  return path && resolve(dirname(file), path);
}

/** The working tree that a record under `.git/worktrees` stands for, if this machine has it. */
export function workTreeOf(record: string): string | undefined {
  const entry = pathIn(join(record, "gitdir"));
  return entry && existsSync(entry) ? realPath(dirname(entry)) : undefined;
}

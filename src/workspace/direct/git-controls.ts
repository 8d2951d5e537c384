/** Git runs what its hooks and configuration name, outside any sandbox, the next time the user types a git command. */

import { existsSync, readlinkSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { entriesIn, entryAt, expandHome, isWithin, realPath } from "../../host/paths.js";
import { type Config, readConfig, readSmallFile, valuesOf } from "../git-config.js";
import { pathIn, pointerIn, workTreeOf } from "../git-folders.js";
import type { UserGit } from "../git-settings.js";
import { type GuardedPath, guarded } from "./guarded-paths.js";

/** A submodule takes five mounts, and bubblewrap's start grows with the square of their number. */
const MAX_MOUNTED_SUBMODULES = 50;

export interface GitControls {
  /** What a locked run guards. A hooks folder and a `config.worktree` need not exist yet. */
  guards: GuardedPath[];
  /**
   * Git's records of the working trees that lie elsewhere. The sandbox cannot see those trees, so its
   * `git worktree prune` would delete their index and HEAD. Every run guards these.
   */
  otherWorkTrees: GuardedPath[];
  /** The folders that hold such records. They need not exist. */
  workTreeLists: string[];
  /** The submodules' number, if they are too many to guard one by one. */
  tooManySubmodules?: number;
}

export interface GitSearch {
  /** Real paths of the folders that the sandbox can write. */
  folders: string[];
  /** The folder that has the same path in the sandbox. */
  samePath?: string;
  user: UserGit;
  home: string;
}

type How = Parameters<typeof guarded>[1];

/** The controls of the repositories at the top of the folders, with their submodules and linked working trees. */
export function findGitControls(search: GitSearch): GitControls {
  const finder = new Finder(search);
  for (const folder of search.folders) {
    if (basename(folder) === ".git") finder.addGitFolder(folder, false);
    else finder.addWorkTree(folder, false);
  }
  return finder.controls();
}

class Finder {
  readonly #search: GitSearch;
  readonly #found = new Map<string, How & { inSubmodule: boolean }>();
  readonly #configs = new Map<string, Config>();
  readonly #workTrees = new Set<string>();
  readonly #otherWorkTrees: string[] = [];
  readonly #workTreeLists: string[] = [];
  readonly #moduleLists: string[] = [];
  readonly #emptySubmodules = new Set<string>();
  #submodules = 0;

  constructor(search: GitSearch) {
    this.#search = search;
    // A folder of dotfiles may hold the user's own settings.
    const { config, ignoreFile } = search.user;
    for (const file of config.files.filter(existsSync)) this.#addFile(file, "git-config", false);
    if (existsSync(ignoreFile)) this.#addFile(ignoreFile, "setting", false);
  }

  controls(): GitControls {
    const isCrowded = this.#submodules > MAX_MOUNTED_SUBMODULES;
    const whole = isCrowded ? this.#moduleLists : [];
    const guards = [...this.#found]
      .filter(([path]) => !whole.some((folder) => path.startsWith(`${folder}/`)))
      .map(([path, how]) =>
        guarded(path, isCrowded && how.inSubmodule && !how.isFolder ? { ...how, guard: "watched" } : how),
      );
    const empty = isCrowded ? [] : [...this.#emptySubmodules];
    return {
      guards: [
        ...whole.map((folder) => guarded(folder, { guard: "read-only" })),
        ...empty.map((folder) => guarded(folder, { guard: "read-only", kind: "unwatched" })),
        ...guards,
      ],
      otherWorkTrees: this.#otherWorkTrees.map((folder) => guarded(folder, { guard: "read-only", kind: "unwatched" })),
      workTreeLists: this.#workTreeLists,
      tooManySubmodules: isCrowded ? this.#submodules : undefined,
    };
  }

  addWorkTree(tree: string, inSubmodule: boolean): void {
    if (this.#workTrees.has(tree)) return;
    this.#workTrees.add(tree);
    const entry = join(tree, ".git");
    if (inSubmodule) this.#submodules++;
    // A repository that appears in a submodule's place is entered by the next `git status`.
    if (readSmallFile(entry) || (inSubmodule && !existsSync(entry))) this.#addFile(entry, "setting", inSubmodule);
    const own = realPath(resolve(tree, pointerIn(entry) ?? ".git"));
    if (!isGitFolder(own)) return;
    const common = realPath(pathIn(join(own, "commondir")) ?? own);
    const configs = [this.#search.user.config, ...[common, own].map((one) => this.addGitFolder(one, inSubmodule))];
    for (const path of configs.flatMap((config) => valuesOf(config, "core.hookspath"))) {
      const folder = resolve(tree, expandHome(path, this.#search.home));
      if (!isWithin(realPath(folder), tree)) this.#addHooks(folder, inSubmodule);
    }
    for (const { key, value } of readConfig([join(tree, ".gitmodules")], this.#search.home).entries) {
      const folder = resolve(tree, value);
      if (/^submodule\..*\.path$/s.test(key) && isWithin(tree, folder)) this.#addSubmodule(folder);
    }
  }

  addGitFolder(folder: string, inSubmodule: boolean): Config {
    const known = this.#configs.get(folder);
    if (known) return known;
    const workTreeConfig = join(folder, "config.worktree");
    const config = readConfig([join(folder, "config"), workTreeConfig], this.#search.home);
    this.#configs.set(folder, config);
    for (const file of config.files) this.#addFile(file, "git-config", inSubmodule);
    if (valuesOf(config, "extensions.worktreeconfig").length > 0) {
      this.#found.set(workTreeConfig, { guard: "read-only", kind: "git-config", inSubmodule });
    }
    this.#addFile(join(folder, "commondir"), "setting", inSubmodule);
    if (basename(dirname(folder)) !== "worktrees" || !existsSync(join(folder, "commondir"))) {
      this.#addHooks(join(folder, "hooks"), inSubmodule);
      this.#addLinkedWorkTrees(join(folder, "worktrees"), inSubmodule);
    }
    if (!inSubmodule && existsSync(join(folder, "modules"))) this.#moduleLists.push(join(folder, "modules"));
    this.#addModules(join(folder, "modules"));
    return config;
  }

  #addSubmodule(folder: string): void {
    if (realPath(folder) !== folder || !entryAt(folder)?.isDirectory()) return;
    // One that is not checked out stays empty. `git submodule update` then fails, rather than end the run.
    if (entriesIn(folder).length === 0) this.#emptySubmodules.add(folder);
    this.addWorkTree(folder, true);
  }

  /** A submodule's name may hold slashes, so its folder may lie at any depth. */
  #addModules(list: string): void {
    for (const folder of foldersIn(list)) {
      if (!isGitFolder(folder)) this.#addModules(folder);
      const trees = isGitFolder(folder) ? valuesOf(this.addGitFolder(folder, true), "core.worktree") : [];
      for (const tree of trees) this.#addSubmodule(resolve(folder, tree));
    }
  }

  #addLinkedWorkTrees(list: string, inSubmodule: boolean): void {
    if (!inSubmodule) this.#workTreeLists.push(list);
    for (const record of foldersIn(list)) {
      const tree = workTreeOf(record);
      if (tree && liesElsewhere(tree, this.#search.samePath)) this.#otherWorkTrees.push(record);
      else this.addGitFolder(record, inSubmodule);
      if (tree && this.#search.folders.some((folder) => isWithin(folder, tree))) this.addWorkTree(tree, inSubmodule);
    }
  }

  #addHooks(folder: string, inSubmodule: boolean): void {
    // core.hooksPath=/dev/null turns hooks off.
    if (existsSync(folder) && !entryAt(realPath(folder))?.isDirectory()) return;
    this.#found.set(folder, { guard: "read-only", isFolder: true, inSubmodule });
    for (const { name } of entriesIn(folder).filter((entry) => entry.isSymbolicLink())) {
      this.#addFile(resolve(realPath(folder), readlinkSync(join(folder, name))), "setting", false);
    }
  }

  #addFile(path: string, kind: GuardedPath["kind"], inSubmodule: boolean): void {
    this.#found.set(path, { guard: existsSync(path) ? "read-only" : "watched", kind, inSubmodule });
  }
}

/** Whether the sandbox has nothing at the path of this working tree. */
export function liesElsewhere(tree: string, samePath: string | undefined): boolean {
  return samePath === undefined || !isWithin(samePath, tree);
}

function isGitFolder(folder: string): boolean {
  return existsSync(join(folder, "HEAD")) || existsSync(join(folder, "config"));
}

export function foldersIn(folder: string): string[] {
  return entriesIn(folder).flatMap((entry) => (entry.isDirectory() ? join(folder, entry.name) : []));
}

/** Git runs what its hooks and configuration name, outside any sandbox, the next time the user types a git command. */
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { basename, join, resolve } from "node:path";

export interface GitControls {
  files: string[];
  /** These need not exist yet. */
  hookFolders: string[];
  /** Files that would point git at another configuration. They do not exist, so no mount can guard them. */
  absentRedirects: string[];
}

/** The controls of the repositories at the top of `folders`, with their submodules and linked work trees. */
export function findGitControls(folders: readonly string[]): GitControls {
  const entries = folders.map((folder) => (basename(folder) === ".git" ? folder : join(folder, ".git")));
  const pointers = entries.filter((entry) => existsSync(entry) && statSync(entry).isFile());
  const tops = entries.map((entry) => (pointers.includes(entry) ? pointedAtBy(entry) : entry));
  const repositories = tops.filter(isGitFolder).flatMap(withModules);
  const workTrees = repositories.flatMap((repository) => foldersIn(join(repository, "worktrees")));
  const inEach = (places: string[], ...names: string[]): string[] =>
    places.flatMap((place) => names.map((name) => join(place, name)));
  const files = inEach([...repositories, ...workTrees], "config", "config.worktree", "commondir");
  return {
    files: [...pointers, ...files.filter((file) => existsSync(file))],
    hookFolders: inEach(repositories, "hooks"),
    absentRedirects: inEach(repositories, "commondir").filter((file) => !existsSync(file)),
  };
}

function pointedAtBy(pointer: string): string {
  return resolve(pointer, "..", /^gitdir: (.*)/.exec(readFileSync(pointer, "utf8"))?.[1] ?? ".git");
}

function isGitFolder(folder: string): boolean {
  return existsSync(join(folder, "HEAD")) || existsSync(join(folder, "config"));
}

function withModules(repository: string): string[] {
  // A submodule's name may hold slashes, so its folder may lie at any depth.
  const search = (folder: string): string[] =>
    foldersIn(folder).flatMap((child) => (isGitFolder(child) ? withModules(child) : search(child)));
  return [repository, ...search(join(repository, "modules"))];
}

function foldersIn(folder: string): string[] {
  try {
    const entries = readdirSync(folder, { withFileTypes: true });
    return entries.filter((entry) => entry.isDirectory()).map(({ name }) => join(folder, name));
  } catch {
    return [];
  }
}

/** Reads a repository's branches as plain files, since git must not be run in a draft. */
import { type Bytes, child, type Folder } from "../host/folder.js";

export interface Refs {
  /** Absent on a branch with no commit yet. */
  head?: string;
  /** The commit of each local branch, of the stash and of each detached worktree, by its full name. */
  tips: Map<Bytes, string>;
  /** The commits of the remotes' branches, as far as they are packed, which a clone's are. */
  remoteTips: Set<string>;
  /** False where the refs are in a format that only git reads. */
  isReadable: boolean;
}

const COMMIT = /^(?:[\da-f]{40}|[\da-f]{64})$/;
const MAX_PACKED_BYTES = 64 * 2 ** 20;
const MAX_REF_BYTES = 1024;
const MAX_DEPTH = 16;

export function readRefs(tree: Folder, gitFolder: Bytes): Refs {
  const tips = new Map<Bytes, string>();
  const line = (folder: Folder, path: Bytes): Bytes =>
    folder.read(path, MAX_REF_BYTES)?.toString("latin1").trim() ?? "";
  const add = (name: Bytes, commit: string): void => void (COMMIT.test(commit) && tips.set(name, commit));
  const addAll = (folder: Folder, prefix: Bytes, depth: number): void => {
    for (const name of depth < MAX_DEPTH ? folder.names() : []) {
      add(child(prefix, name), line(folder, name));
      folder.inside(name, (inner) => addAll(inner, child(prefix, name), depth + 1));
    }
  };
  const read = (git: Folder): Refs => {
    const packed = git.read("packed-refs", MAX_PACKED_BYTES)?.toString("latin1") ?? "";
    for (const [, commit = "", name = ""] of packed.matchAll(/^(\w+) (refs\/(?:heads\/.+|stash))$/gm))
      add(name, commit);
    git.inside("refs/heads", (heads) => addAll(heads, "refs/heads", 0));
    add("refs/stash", line(git, "refs/stash"));
    for (const name of git.inside("worktrees", (worktrees) => worktrees.names()) ?? [])
      add(`worktrees/${name}/HEAD`, line(git, `worktrees/${name}/HEAD`));
    const head = line(git, "HEAD");
    return {
      head: COMMIT.test(head) ? head : tips.get(head.replace(/^ref: */, "")),
      tips,
      remoteTips: new Set(packed.match(/^\w+(?= refs\/remotes\/)/gm)),
      isReadable: !git.stat("reftable"),
    };
  };
  return tree.inside(gitFolder, read) ?? { tips, remoteTips: new Set(), isReadable: true };
}

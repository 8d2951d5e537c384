/**
 * Submodules that were first checked out in a draft. Their files are compared with the commit that the user's own index
 * recorded. The draft only supplies the objects, which are checked against their ids, so it cannot alter the comparison.
 */
import { join, posix } from "node:path";
import type { Environment } from "../../host/environment.js";
import { type Bytes, child, type Folder } from "../../host/folder.js";
import { Git } from "../git.js";
import { GITLINK, isDotGit } from "../git-objects.js";
import { readRefs } from "../refs.js";
import type { Gitlink, StoredDraft } from "../stored.js";
import { importObjects } from "./commits.js";
import { MAX_SHOWN_BYTES, modeOf, type Store, type Version } from "./store.js";

const MAX_POINTER_BYTES = 4096;

export interface Submodule {
  path: Bytes;
  /** The files of the recorded commit, by their paths in the draft. Absent if the draft lacks that commit. */
  files?: Map<Bytes, Version>;
  /** Whether it is at that commit, and has no branch or stash that its remotes lack. */
  hasNoOwnCommits: boolean;
}

export class Submodules {
  /** Inner ones first. */
  readonly checkouts: Submodule[] = [];
  readonly #draft: StoredDraft;
  readonly #tree: Folder;
  readonly #env: Environment;
  readonly #folder: string;

  constructor(draft: StoredDraft, tree: Folder, env: Environment) {
    this.#draft = draft;
    this.#tree = tree;
    this.#env = env;
    this.#folder = join(draft.folder, "history", "submodules");
  }

  /** Reads the recorded commit of each submodule whose folder `isFilled`, and of those within it. */
  async load(isFilled: (folder: Bytes) => boolean, links = this.#draft.record.absentSubmodules ?? []): Promise<void> {
    for (const link of links.filter(({ path }) => isFilled(path))) {
      const read = await this.#read(link).catch(() => undefined);
      await this.load(isFilled, read?.inner ?? []);
      this.checkouts.push(read?.checkout ?? { path: link.path, hasNoOwnCommits: false });
    }
  }

  /** The innermost one that holds `path`. */
  around(path: Bytes): Submodule | undefined {
    return this.checkouts.find((checkout) => path.startsWith(`${checkout.path}/`));
  }

  /** Puts the content of recorded files into the store, as far as a diff would show it. */
  async fetch(versions: Version[], store: Store): Promise<void> {
    const wanted = versions.filter((version) => version.size <= MAX_SHOWN_BYTES && !store.has(version));
    while (wanted.length > 0) {
      let bytes = 0;
      const end = wanted.findIndex(({ size }) => {
        bytes += size;
        return bytes > MAX_SHOWN_BYTES;
      });
      const batch = wanted.splice(0, end < 0 ? wanted.length : end);
      const input = batch.map(({ id }) => `${id}\n`).join("");
      const output = await Git.bare(this.#folder, this.#env).run(["cat-file", "--batch"], { input });
      let next = 0;
      for (const { size } of batch) {
        const start = output.indexOf("\n", next) + 1;
        store.put(Buffer.from(output.slice(start, start + size), "latin1"));
        next = start + size + 1;
      }
    }
  }

  async #read({ path, commit }: Gitlink): Promise<{ checkout: Submodule; inner: Gitlink[] } | undefined> {
    const gitFolder = this.#gitFolderOf(path);
    if (gitFolder === undefined) return undefined;
    // Only SHA-1, which is what the store names content by.
    const git = Git.bare(this.#folder, this.#env);
    await importObjects(this.#tree, gitFolder, 0, { git, folder: this.#folder, hash: "sha1" });
    const files = new Map<Bytes, Version>();
    const inner: Gitlink[] = [];
    for (const line of await git.list(["ls-tree", "-r", "-z", "--long", commit])) {
      const [, mode = "", id = "", size, name = ""] = /^(\d+) \w+ (\w+) +(\d+|-)\t(.*)$/s.exec(line) ?? [];
      if (name.split("/").some((step) => /^\.{0,2}$/.test(step) || isDotGit(step))) return undefined;
      if (mode === GITLINK) inner.push({ path: child(path, name), commit: id });
      else files.set(child(path, name), { mode: modeOf(Number.parseInt(mode, 8)), size: Number(size), id });
    }
    const { head, tips, remoteTips, isReadable } = readRefs(this.#tree, gitFolder);
    const hasNoOwnCommits =
      isReadable && head === commit && [...tips.values()].every((tip) => tip === commit || remoteTips.has(tip));
    return { checkout: { path, files, hasNoOwnCommits }, inner };
  }

  /** Never a folder outside the draft. */
  #gitFolderOf(path: Bytes): Bytes | undefined {
    const dotGit = child(path, ".git");
    const text = this.#tree.read(dotGit, MAX_POINTER_BYTES)?.toString("latin1");
    if (text === undefined) return dotGit;
    const pointer = /^gitdir: ([^/].*)/.exec(text)?.[1];
    const folder = pointer && posix.join(path, pointer);
    return folder && !folder.split("/").includes("..") ? folder : undefined;
  }
}

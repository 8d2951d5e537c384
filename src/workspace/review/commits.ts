/**
 * The commits made in a draft. Its object files are treated as a download from a stranger: each is checked against its
 * id and put into a bare repository of harness's own, and only there does git read them.
 */
import { createHash } from "node:crypto";
import {
  closeSync,
  createReadStream,
  createWriteStream,
  existsSync,
  mkdirSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { createInflate } from "node:zlib";
import type { Environment } from "../../host/environment.js";
import { type Bytes, child, type Folder, textOf } from "../../host/folder.js";
import { Git } from "../git.js";
import { formatOf, GITLINK, type ObjectFormat } from "../git-objects.js";
import { readRefs } from "../refs.js";
import type { DraftRepository, Gitlink, StoredDraft } from "../stored.js";

const OBJECT_FOLDER = /^([\da-f]{2}|pack)$/;
const OBJECT_FILE = /^([\da-f]{2}\/([\da-f]{38}|[\da-f]{62})|pack\/[\w-]+\.pack)$/;
const MAX_GITMODULES_BYTES = 2 ** 20;

/** A bare repository of harness's own. */
interface Quarantine {
  git: Git;
  folder: string;
  hash: ObjectFormat;
}

export interface History {
  repository: DraftRepository;
  /** The commit that is checked out in the draft now. */
  head?: string;
  /** How many new commits lead up to it. */
  commits: number;
  /** Branches, and the stash, with new commits that `head` lacks. */
  others: string[];
  /** The files that `head` has, and the commit that the draft began with lacks. */
  added: Bytes[];
  /** The submodules that `head` adds or moves, except those that the draft began with a repository for. */
  gitlinks: Gitlink[];
  /** Whether there may be commits that could not be read. */
  isUnreadable: boolean;
  /** The bare repository that holds the new commits, if there are any. */
  folder?: string;
}

export async function readHistory(draft: StoredDraft, tree: Folder, index: number, env: Environment): Promise<History> {
  const repository = draft.record.repositories[index] as DraftRepository;
  const { head, tips, isReadable } = readRefs(tree, repository.gitFolder);
  const none = { repository, head, commits: 0, others: [], added: [], gitlinks: [], isUnreadable: false };
  const isNew = (commit: string | undefined): commit is string => !!commit && !repository.tips.includes(commit);
  const moved = [...tips].filter(([, commit]) => isNew(commit) && commit !== head);
  const since = Date.parse(draft.record.readyAt);
  if (!isReadable) return { ...none, isUnreadable: objectFiles(tree, repository.gitFolder, since).length > 0 };
  const sample = head && head !== repository.head ? head : moved[0]?.[1];
  if (sample === undefined) return none;

  const folder = join(draft.folder, "history", String(index));
  const hash = formatOf(sample);
  const git = Git.bare(folder, env, hash);
  if (repository.shallow) writeFileSync(join(folder, "shallow"), repository.shallow);
  const lender = repository.objects && existsSync(repository.objects) ? repository.objects : undefined;
  writeFileSync(join(folder, "objects/info/alternates"), lender ? `${lender}\n` : "");
  const walk = (flags: string[], commit: string, known: string[]): Promise<Bytes> => {
    const input = [commit, ...known.map((one) => `^${one}`), ""].join("\n");
    return git.run(["rev-list", ...flags, "--stdin"], { input });
  };
  const count = async (commit: string, known: string[]): Promise<number> =>
    Number(await walk(["--count"], commit, known));
  const countAfterImporting = async (from: number): Promise<History> => {
    await importObjects(tree, repository.gitFolder, from, { git, folder, hash });
    // Counting reads only commits. This also fails if one of their files was left out.
    if (from > 0 && isNew(head)) await walk(["--objects", "--quiet"], head, repository.tips);
    const others: string[] = [];
    for (const [name, commit] of moved) {
      const isAhead = (await count(commit, [...repository.tips, ...(head ? [head] : [])])) > 0;
      if (isAhead) others.push(textOf(name).replace(/^refs\/(heads\/)?/, ""));
    }
    return { ...none, folder, others, commits: isNew(head) ? await count(head, repository.tips) : 0 };
  };
  // The user's repository has the old objects. If it has since dropped one, or a coarse clock made a new one look old,
  // all of the draft's are needed.
  const history = await countAfterImporting(lender ? since : 0)
    .catch(() => countAfterImporting(0))
    .catch(() => undefined);
  if (!history) return { ...none, isUnreadable: true };
  const { added, gitlinks } = await compareHeads(git, history);
  const known = new Set(draft.record.repositories.map(({ path }) => path));
  const named = gitlinks.length > 0 ? await namedSubmodules(git, tree, repository.path).catch((): Bytes[] => []) : [];
  return { ...history, added, gitlinks: gitlinks.filter(({ path }) => named.includes(path) && !known.has(path)) };
}

/** It finds nothing in a partial clone that lacks the trees. */
async function compareHeads(git: Git, { repository, head }: History): Promise<Pick<History, "added" | "gitlinks">> {
  const found: Pick<History, "added" | "gitlinks"> = { added: [], gitlinks: [] };
  if (!head || head === repository.head) return found;
  const base = repository.head ?? (await git.run(["mktree"])).trim();
  const raw = (await git.ask(["diff-tree", "-r", "-z", "--ignore-submodules=none", base, head])) ?? "";
  for (const [, mode, commit = "", status, name = ""] of raw.matchAll(/:\d+ (\d+) \w+ (\w+) (\w)\0([^\0]*)\0/g)) {
    const path = child(repository.path, name);
    if (mode === GITLINK) found.gitlinks.push({ path, commit });
    else if (status === "A") found.added.push(path);
  }
  return found;
}

/** The paths in the draft's `.gitmodules`. A repository that it does not name has no remote to be fetched from. */
async function namedSubmodules(git: Git, tree: Folder, top: Bytes): Promise<Bytes[]> {
  const input = tree.read(child(top, ".gitmodules"), MAX_GITMODULES_BYTES)?.toString("latin1") ?? "";
  const args = ["config", "--no-includes", "--file", "-", "-z", "--get-regexp", "^submodule\\..*\\.path$"];
  const entries = (await git.ask(args, { input }))?.split("\0").slice(0, -1) ?? [];
  return entries.map((entry) => child(top, entry.slice(entry.indexOf("\n") + 1)));
}

/** Takes the object files of a git folder in the draft that were written `since` then. */
export async function importObjects(tree: Folder, gitFolder: Bytes, since: number, into: Quarantine): Promise<void> {
  for (const name of objectFiles(tree, gitFolder, since)) {
    await importFile(tree.openFile(`${gitFolder}/objects/${name}`)?.fd, name, into);
  }
}

function objectFiles(tree: Folder, gitFolder: Bytes, since: number): Bytes[] {
  const newIn = (folder: Folder): Bytes[] =>
    folder.names().filter((name) => (folder.stat(name)?.ctimeMs ?? 0) >= since);
  const all = tree.inside(`${gitFolder}/objects`, (objects) =>
    newIn(objects)
      .filter((name) => OBJECT_FOLDER.test(name))
      .flatMap((name) => (objects.inside(name, newIn) ?? []).map((file) => `${name}/${file}`)),
  );
  return (all ?? []).filter((name) => OBJECT_FILE.test(name));
}

/** Closes `fd`. A file that is damaged, or still being written, is passed over. */
async function importFile(fd: number | undefined, name: string, { git, folder, hash }: Quarantine): Promise<void> {
  if (fd === undefined) return;
  const isPack = name.startsWith("pack/");
  // For a pack, an empty file notes that git has indexed it under a name of its own choice.
  const target = join(folder, isPack ? "imported" : "objects", name);
  const temporary = join(folder, `incoming-${process.pid}-${fd}`);
  try {
    if (existsSync(target)) return;
    mkdirSync(dirname(target), { recursive: true });
    if (isPack) {
      if ((await git.ask(["index-pack", "--stdin"], { input: fd })) !== undefined) writeFileSync(target, "");
      return;
    }
    await pipeline(createReadStream("", { fd, autoClose: false }), createWriteStream(temporary));
    const digest = createHash(hash);
    const isWhole = await pipeline(createReadStream(temporary), createInflate(), async (chunks) => {
      for await (const chunk of chunks) digest.update(chunk);
      return true;
    }).catch(() => false);
    if (isWhole && digest.digest("hex") === name.replace("/", "")) renameSync(temporary, target);
  } finally {
    closeSync(fd);
    rmSync(temporary, { force: true });
  }
}

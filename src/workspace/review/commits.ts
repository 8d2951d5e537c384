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
import { type Bytes, type Folder, textOf } from "../folder.js";
import { Git } from "../git.js";
import { readRefs } from "../refs.js";
import type { DraftRepository, StoredDraft } from "../stored.js";

const OBJECT_FOLDER = /^([\da-f]{2}|pack)$/;
const OBJECT_FILE = /^([\da-f]{2}\/([\da-f]{38}|[\da-f]{62})|pack\/[\w-]+\.pack)$/;

export interface History {
  repository: DraftRepository;
  /** The commit that is checked out in the draft now. */
  head?: string;
  /** How many new commits lead up to it. */
  commits: number;
  /** Branches, and the stash, with new commits that `head` lacks. */
  others: string[];
  /** Whether there may be commits that could not be read. */
  isUnreadable: boolean;
  /** The bare repository that holds the new commits, if there are any. */
  folder?: string;
}

export async function readHistory(draft: StoredDraft, tree: Folder, index: number, env: Environment): Promise<History> {
  const repository = draft.record.repositories[index] as DraftRepository;
  const { head, tips, isReadable } = readRefs(tree, repository.gitFolder);
  const none = { repository, head, commits: 0, others: [], isUnreadable: false };
  const isNew = (commit: string | undefined): commit is string => !!commit && !repository.tips.includes(commit);
  const moved = [...tips].filter(([, commit]) => isNew(commit) && commit !== head);
  const since = Date.parse(draft.record.readyAt);
  if (!isReadable) return { ...none, isUnreadable: objectFiles(tree, repository, since).length > 0 };
  const sample = isNew(head) ? head : moved[0]?.[1];
  if (sample === undefined) return none;

  const folder = join(draft.folder, "history", String(index));
  const hash = sample.length === 64 ? "sha256" : "sha1";
  const git = Git.bare(folder, env, hash);
  if (repository.shallow) writeFileSync(join(folder, "shallow"), repository.shallow);
  const lender = repository.objects && existsSync(repository.objects) ? repository.objects : undefined;
  writeFileSync(join(folder, "objects/info/alternates"), lender ? `${lender}\n` : "");
  const count = async (commit: string, known: string[]): Promise<number> => {
    const input = [commit, ...known.map((one) => `^${one}`), ""].join("\n");
    return Number(await git.run(["rev-list", "--count", "--stdin"], { input }));
  };
  const countAfterImporting = async (from: number): Promise<History> => {
    for (const name of objectFiles(tree, repository, from)) {
      await importObjects(tree.openFile(`${repository.gitFolder}/objects/${name}`)?.fd, name, { git, folder, hash });
    }
    const others: string[] = [];
    for (const [name, commit] of moved) {
      const isAhead = (await count(commit, [...repository.tips, ...(head ? [head] : [])])) > 0;
      if (isAhead) others.push(textOf(name).replace(/^refs\/(heads\/)?/, ""));
    }
    return { ...none, folder, others, commits: isNew(head) ? await count(head, repository.tips) : 0 };
  };
  // The user's repository has the old objects, unless it has since dropped some. Then all of the draft's are needed.
  return countAfterImporting(lender ? since : 0)
    .catch(() => countAfterImporting(0))
    .catch(() => ({ ...none, isUnreadable: true }));
}

function objectFiles(tree: Folder, { gitFolder }: DraftRepository, since: number): Bytes[] {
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
async function importObjects(
  fd: number | undefined,
  name: string,
  { git, folder, hash }: { git: Git; folder: string; hash: string },
): Promise<void> {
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

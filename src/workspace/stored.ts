/**
 * Where drafts are kept. A draft's folder holds its record, its baseline and what reviews have read. Only `files`, in it,
 * is ever mounted. A workflow's clone has the same record, so it is reviewed by the same code.
 */
import { spawnSync } from "node:child_process";
import { existsSync, linkSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { errnoOf, HarnessError, invalidInput } from "../errors.js";
import type { Folders } from "../host/environment.js";
import type { Bytes } from "../host/folder.js";
import { currentOwner, isGone, type Owner } from "../host/owner.js";
import { entryAt, isWithin, realPath, replaceFile } from "../host/paths.js";
import type { IgnoreRules } from "./ignores.js";

const RECORD = "draft.json";
/** In a run's own folder: what its draft held when the run ended. */
export const CHANGES_FILE = "changes.json";

export interface DraftRecord {
  /** The name of the run that made it. */
  name?: string;
  /** Before the first file was copied, and after the last. */
  createdAt: string;
  readyAt: string;
  /** The user's folder that was copied. A clone has none. */
  project?: string;
  /** The workspace within the project, when that is a repository above it. */
  subfolder: string;
  /** The reviewed tree, within the draft's folder. */
  tree: string;
  /** For a clone, where it came from. */
  source?: string;
  /** Whether a kept sandbox needs the folder, even when nothing in it is left to accept. */
  pinned?: boolean;
  runs: string[];
  conversations: string[];
  repositories: DraftRepository[];
  /** The submodules whose folders were empty, as the user's index had them. */
  absentSubmodules?: Gitlink[];
  ignores: IgnoreRules;
  /** Paths that run by themselves in this project, each with the reason. */
  named: Record<string, string>;
  /** What was left out of the copy on purpose. */
  hidden: Bytes[];
  /** A runtime makes an empty file at each of these. */
  mountPoints: Bytes[];
}

/** A repository in the tree: the top one, a submodule, or one that merely lies there. Paths are relative to the tree. */
export interface DraftRepository {
  path: Bytes;
  gitFolder: Bytes;
  /** The commit that was checked out. */
  head?: string;
  /** The commits of its branches. */
  tips: string[];
  /** The user's object folder, which has all that the draft began with. */
  objects?: string;
  /** The content of its `shallow` file. */
  shallow?: string;
}

/** A submodule's folder in the tree, and the commit that the repository around it records. */
export interface Gitlink {
  path: Bytes;
  commit: string;
}

export type DraftKind = "draft" | "clone";
/** A sandbox has the draft mounted, `accept` is under way, or it has come to merging and writing. */
type Use = "run" | "accept" | "write";
const WRITE_WAIT_MS = 120_000;
/** A new draft is locked just after its folder is made. One that has neither lock nor record for this long is abandoned. */
const UNLOCKED_MS = 60_000;

export function draftsFolder(folders: Folders, kind: DraftKind = "draft"): string {
  return join(realPath(folders.data), kind === "draft" ? "drafts" : "checkouts");
}

export class StoredDraft {
  readonly id: string;
  readonly kind: DraftKind;
  readonly folder: string;
  readonly #folders: Folders;
  #record: DraftRecord | undefined;

  constructor(folders: Folders, id: string, kind: DraftKind = "draft") {
    this.id = id;
    this.kind = kind;
    this.#folders = folders;
    this.folder = join(draftsFolder(folders, kind), id);
  }

  /** Every folder, also those that have no record. */
  static all(folders: Folders, kind: DraftKind): StoredDraft[] {
    const root = draftsFolder(folders, kind);
    return (existsSync(root) ? readdirSync(root) : []).map((id) => new StoredDraft(folders, id, kind));
  }

  /** False while it is being made or removed, and for a record of a later release. */
  get isWhole(): boolean {
    try {
      this.#record ??= this.read<DraftRecord>(RECORD);
    } catch {
      // One damaged record must not stop the others from being listed.
    }
    return this.#record !== undefined;
  }

  get record(): DraftRecord {
    this.#record ??= this.read<DraftRecord>(RECORD);
    if (this.#record) return this.#record;
    throw new HarnessError("not-found", `The ${this.kind} ${this.id} is gone.`);
  }

  get tree(): string {
    return join(this.folder, this.record.tree);
  }

  /** Reads the record again, and says whether there still is one. */
  reload(): boolean {
    this.#record = undefined;
    return this.isWhole;
  }

  save(record: DraftRecord): void {
    this.write(RECORD, record);
    this.#record = record;
  }

  /** One of the JSON files in the draft's folder. */
  read<Content>(name: string): Content | undefined {
    const file = join(this.folder, name);
    try {
      const { v, ...content } = JSON.parse(readFileSync(file, "utf8"));
      if (v === 1) return content;
    } catch (error) {
      // A lock file may be removed at any moment, so checking for it beforehand would race.
      if (["ENOENT", "ENOTDIR"].includes(errnoOf(error) ?? "")) return undefined;
    }
    throw new HarnessError("unsupported", `${file} is damaged, or was written by a later release.`, {
      fix: `Update harness. The files themselves are in ${join(this.folder, "files")}.`,
    });
  }

  /** Whole or not at all. */
  write(name: string, content: object): void {
    replaceFile(join(this.folder, name), `${JSON.stringify({ v: 1, ...content })}\n`);
  }

  isInUse(use: Use): boolean {
    const holder = this.read<Owner>(`${use}.lock`);
    return holder !== undefined && !isGone(holder);
  }

  /** Returns the function that ends the use. The lock of a process that has died is taken over. */
  lock(use: Use): () => void {
    const [lock, offer] = [join(this.folder, `${use}.lock`), `${use}.offer-${process.pid}`];
    if (existsSync(lock) && !this.isInUse(use)) rmSync(lock, { force: true });
    this.write(offer, currentOwner());
    try {
      linkSync(join(this.folder, offer), lock);
    } catch (error) {
      throw errnoOf(error) === "EEXIST" ? this.#inUse(use) : error;
    } finally {
      rmSync(join(this.folder, offer));
    }
    return () => rmSync(lock, { force: true });
  }

  /** Waits until no other draft is being written back, since two merges into one file could lose an edit. */
  async lockForWriting(): Promise<() => void> {
    for (const deadline = Date.now() + WRITE_WAIT_MS; ; await sleep(20 + Math.random() * 200)) {
      const unlock = this.lock("write");
      const other = listDrafts(this.#folders).find((draft) => draft.folder !== this.folder && draft.isInUse("write"));
      if (!other) return unlock;
      unlock();
      if (Date.now() > deadline) throw other.#inUse("write");
    }
  }

  /** Removes it, unless something needs it. */
  discard(): void {
    if (this.record.pinned) {
      throw invalidInput(
        `The clone ${this.id} belongs to a kept sandbox.`,
        `\`harness delete ${this.id}\` removes both.`,
      );
    }
    // It takes no lock, since that is a write, and a full disk is a reason to discard.
    const use = (["run", "accept"] as const).find((one) => this.isInUse(one));
    if (use) throw this.#inUse(use);
    this.remove();
  }

  /** The record goes first, so that a removal that is cut short never reads as the agent's deletions. */
  remove(): void {
    rmSync(join(this.folder, RECORD), { force: true });
    this.#record = undefined;
    // Unlike Node's, these follow no link that appears meanwhile. Go and Nix leave folders that are read-only.
    const script = 'rm -rf "$0" 2>/dev/null || { chmod -R u+rwX "$0"; rm -rf "$0"; }';
    spawnSync("/bin/sh", ["-c", script, this.folder], { env: { PATH: SYSTEM_PATH }, stdio: "ignore" });
    if (!existsSync(this.folder)) return;
    throw new HarnessError("unavailable", `Cannot remove ${this.folder}.`, {
      fix: "It may hold files of another user. Remove it as root.",
    });
  }

  #inUse(use: Use): HarnessError {
    const run = (this.isWhole && this.record.runs.at(-1)) || this.id;
    const [user, fix] =
      use === "run"
        ? ["a run", `Wait for it, or end it with \`harness stop ${run}\`.`]
        : ["`harness accept`", "Wait for it."];
    return new HarnessError("unavailable", `The ${this.kind} ${this.id} is in use by ${user}.`, { fix });
  }
}

/** Where the system's own `cp` and `rm` are, whose options are known. The last is for NixOS. */
export const SYSTEM_PATH = "/usr/bin:/bin:/run/current-system/sw/bin";

/** Drafts and clones, newest first. */
export function listDrafts(folders: Folders): StoredDraft[] {
  return [...StoredDraft.all(folders, "draft"), ...StoredDraft.all(folders, "clone")]
    .filter((draft) => draft.isWhole)
    .sort((one, other) => other.record.createdAt.localeCompare(one.record.createdAt));
}

/** Removes the drafts that a killed run had only half made, or half removed. */
export function removeHalfDrafts(folders: Folders): StoredDraft[] {
  const abandoned = StoredDraft.all(folders, "draft").filter((draft) => {
    const has = (name: string): boolean => existsSync(join(draft.folder, name));
    if (has(RECORD)) return false;
    if (has("run.lock")) return !draft.isInUse("run");
    const folder = entryAt(draft.folder);
    return folder?.isDirectory() && Date.now() - folder.mtimeMs > UNLOCKED_MS;
  });
  for (const draft of abandoned) draft.remove();
  return abandoned;
}

/** The drafts with this id, run or name, or else those whose id starts so. */
export function draftsCalled(folders: Folders, reference: string, byPrefix = true): StoredDraft[] {
  const drafts = listDrafts(folders);
  const idsOf = ({ id, record }: StoredDraft): string[] => [id, ...record.runs];
  const tests = [
    (draft: StoredDraft) => idsOf(draft).includes(reference),
    (draft: StoredDraft) => draft.record.name === reference,
    (draft: StoredDraft) => byPrefix && reference !== "" && idsOf(draft).some((id) => id.startsWith(reference)),
  ];
  return tests.map((test) => drafts.filter(test)).find(({ length }) => length > 0) ?? [];
}

export function findDraft(folders: Folders, reference: string): StoredDraft {
  const [draft, ...others] = draftsCalled(folders, reference);
  if (draft && others.length > 0) throw severalDrafts(`"${reference}" fits`, [draft, ...others]);
  if (draft) return draft;
  const old = StoredDraft.all(folders, "clone").find(({ id }) => id === reference);
  if (old) {
    throw new HarnessError("unsupported", `${old.id} has no record of how it began, so its changes cannot be listed.`, {
      fix: `Its files are in ${join(old.folder, "files")}. \`harness delete ${old.id}\` removes them.`,
    });
  }
  throw new HarnessError("not-found", `No draft is called "${reference}".`, {
    fix: "`harness get` lists them. A draft is removed once it is accepted, or if its run changed nothing.",
  });
}

/** The drafts of the project that `cwd` lies in, newest first. With none, the clones, which belong to no folder. */
export function draftsHere(folders: Folders, cwd: string): StoredDraft[] {
  const drafts = listDrafts(folders);
  const own = drafts.filter(({ record }) => record.project !== undefined && isWithin(record.project, realPath(cwd)));
  return own.length > 0 ? own : drafts.filter(({ kind }) => kind === "clone");
}

export function severalDrafts(subject: string, drafts: StoredDraft[]): HarnessError {
  const ids = drafts.slice(0, 5).map(({ id }) => id);
  return invalidInput(
    `${subject} ${drafts.length} drafts: ${ids.join(", ")}${drafts.length > ids.length ? " and more" : ""}.`,
    "Name one by its id. The newest is first, and `harness diff ID --stat` shows what each holds.",
  );
}

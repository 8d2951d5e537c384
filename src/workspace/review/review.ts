/** The changes in a draft at one moment. `diff`, `accept` and a run's summary all start from one of these. */
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Environment } from "../../host/environment.js";
import { type Bytes, bytesOf, Folder, liesIn, parentOf, textOf, withFolder } from "../../host/folder.js";
import { Baseline } from "../baseline.js";
import { Ignores } from "../ignores.js";
import { type Mark, runsByItself } from "../self-running.js";
import type { Gitlink, StoredDraft } from "../stored.js";
import { type History, readHistory } from "./commits.js";
import { findHints, noteTouched } from "./hints.js";
import { isDenied, scan, type Touched } from "./scan.js";
import { isSame, LINK, MAX_SHOWN_BYTES, modeOf, Store, type Version, versionOf } from "./store.js";
import { Submodules } from "./submodules.js";

const ACCEPTED = "accepted.json";

export interface Change {
  path: Bytes;
  /** An `old` with no id is one whose content is not known any more. */
  old?: Version;
  new?: Version;
  /** Its row in the baseline, while that is what `old` stands for. */
  row?: number;
  /** If git ignored it: the ignored folder above it, with a slash, or else its own path. */
  ignoredAs?: Bytes;
  mark?: Mark;
}

/** What has been accepted so far takes the baseline's place. Null is a deletion. */
type Accepted = [path: Bytes, version: Version | null][];

export function readAccepted(draft: StoredDraft): Map<Bytes, Version | null> {
  return new Map(draft.read<{ files: Accepted }>(ACCEPTED)?.files);
}

export function addAccepted(draft: StoredDraft, files: Accepted): void {
  draft.write(ACCEPTED, { files: [...new Map([...readAccepted(draft), ...files])] });
}

/** With `isQuick`, `find` narrows the scan. See hints.ts for what that can miss. */
export function withReview<Result>(
  draft: StoredDraft,
  env: Environment,
  use: (review: Review) => Promise<Result>,
  { isQuick = false } = {},
): Promise<Result> {
  const hints = isQuick ? findHints(draft) : undefined;
  const open = async (top: Folder): Promise<Result> => {
    // A clone lies below its mount, where the sandbox could have put a link in its place.
    const tree = top.beside(bytesOf(draft.record.tree), (folder, name) => folder.enter(name));
    if (!tree) throw Object.assign(new Error(), { code: "ENOTDIR", syscall: "open", path: draft.tree });
    try {
      // The baseline is read while `find` runs.
      const review = new Review(draft, tree, env);
      return await use(await review.load(await hints));
    } finally {
      tree.close();
    }
  };
  return withFolder(draft.folder, open);
}

export class Review {
  readonly draft: StoredDraft;
  readonly tree: Folder;
  readonly env: Environment;
  readonly store: Store;
  readonly baseline: Baseline;
  readonly ignores: Ignores;
  readonly submodules: Submodules;
  /** Marked ones first, and otherwise by path. */
  changes: Change[] = [];
  histories: History[] = [];
  /** What the sandbox has made unreadable, so that nothing can be said of it. */
  unreadable: Bytes[] = [];
  /** The folders in which the sandbox has made a repository. Only their files can be taken. */
  newRepositories: Bytes[] = [];

  constructor(draft: StoredDraft, tree: Folder, env: Environment) {
    this.draft = draft;
    this.tree = tree;
    this.env = env;
    this.store = new Store(draft.folder);
    this.baseline = new Baseline(draft.folder);
    this.submodules = new Submodules(draft, tree, env);
    this.ignores = new Ignores(
      () => readFileSync(join(draft.folder, "baseline.tracked"), "latin1"),
      draft.record.ignores,
    );
    // What the sandbox builds in the place of a hidden folder, such as a venv, must not land in the user's own.
    for (const path of draft.record.hidden) this.ignores.setAside(path);
  }

  async load(hints?: ReadonlySet<Bytes>): Promise<this> {
    const { draft, tree } = this;
    const { touched, unreadable, repositories } = scan(tree, this.baseline, draft.isInUse("run"), hints);
    if (!hints) noteTouched(draft, touched.keys());
    this.unreadable = unreadable;
    for (const index of draft.record.repositories.keys()) {
      const history = await readHistory(draft, tree, index, this.env);
      this.histories.push(history);
      // As in git, a file that was committed is not ignored. This can only show more.
      this.ignores.addTracked(history.added);
    }
    const recorded = await this.#loadSubmodules([
      ...touched.keys(),
      ...[...repositories.keys()].map((path) => `${path}/`),
    ]);
    const unchanged = this.submodules.checkouts.filter(({ hasNoOwnCommits }) => hasNoOwnCommits);
    const known = new Set([...draft.record.repositories, ...unchanged].map(({ path }) => path));
    this.newRepositories = [...repositories]
      .filter(([path, ctime]) => !known.has(path) && ctime >= Date.parse(draft.record.readyAt))
      .flatMap(([path]) => (this.ignores.coversFolder(path) ? [] : path));
    const accepted = readAccepted(draft);
    for (const path of [...accepted.keys(), ...recorded.keys()]) {
      if (touched.has(path) || unreadable.some((folder) => liesIn(folder, path))) continue;
      touched.set(path, { now: versionOf(tree.beside(path, (folder, name) => folder.stat(name))) });
    }
    const changes = [...touched].flatMap(
      ([path, entry]) => this.#changeAt(path, entry, accepted.get(path), recorded.get(path)) ?? [],
    );
    await this.submodules.fetch(
      changes.flatMap(({ path }) => recorded.get(path) ?? []),
      this.store,
    );
    const rank = ({ mark }: Change): number => (mark ? Number(!mark.needsConsent) : 2);
    this.changes = changes.sort((one, other) => rank(one) - rank(other) || (one.path < other.path ? -1 : 1));
    return this;
  }

  /** Resolves to the recorded files of each submodule that was first checked out in the draft, and holds one of `paths`. */
  async #loadSubmodules(paths: Bytes[]): Promise<Map<Bytes, Version>> {
    const { submodules, ignores, store } = this;
    await submodules.load((folder) => paths.some((path) => path.startsWith(`${folder}/`)));
    for (const { path, files } of submodules.checkouts) {
      if (files) ignores.addRepository(path);
      else ignores.setAside(path);
    }
    const recorded = new Map(submodules.checkouts.flatMap(({ files = [] }) => [...files]));
    ignores.addTracked(recorded.keys());
    const lists = [...recorded].filter(([path, { mode }]) => path.endsWith("/.gitignore") && mode !== LINK);
    await submodules.fetch(
      lists.map(([, version]) => version),
      store,
    );
    for (const [path, version] of lists) {
      if (store.has(version)) ignores.addPatterns(parentOf(path), store.content(version).toString("latin1"));
    }
    return recorded;
  }

  /** Whether removing the draft would lose nothing. */
  get isEmpty(): boolean {
    return this.changes.length === 0 && this.commits === 0 && !this.hasUnseenWork;
  }

  get commits(): number {
    return this.histories.reduce((all, { commits }) => all + commits, 0);
  }

  /** Whether it holds something that neither `diff` shows nor `accept` takes. */
  get hasUnseenWork(): boolean {
    return (
      this.unreadable.length + this.newRepositories.length > 0 ||
      this.histories.some(({ others, isUnreadable }) => isUnreadable || others.length)
    );
  }

  /** Reads both sides of a change into the store, as far as they are no larger than `limit`. */
  read(change: Change, limit = MAX_SHOWN_BYTES): void {
    const { path, old, row } = change;
    if (change.new && change.new.id === undefined && change.new.size <= limit)
      change.new = this.store.take(this.tree, path);
    if (old && row !== undefined && old.size <= limit && !this.store.has(old)) change.old = this.original(path, row);
  }

  /** A file as it was in the baseline. Its content comes from the pack, or from the user's file while that is the same. */
  original(path: Bytes, row: number): Version {
    const { mode, size, mtimeMs } = this.baseline.stats(row);
    const kept = this.baseline.kept(row);
    const version = { mode: modeOf(mode), size, id: Buffer.isBuffer(kept) ? this.store.put(kept) : kept };
    const { project, createdAt } = this.draft.record;
    if (this.store.has(version) || project === undefined || !existsSync(project)) return version;
    const folder = Folder.open(project);
    try {
      const stats = folder.beside(path, (parent, name) => parent.stat(name));
      const isOlder = stats && stats.ctimeMs < Date.parse(createdAt) + 1 && Math.abs(stats.mtimeMs - mtimeMs) < 1;
      if (stats?.size !== size || (version.id === undefined && !isOlder)) return version;
      const taken = this.store.take(folder, path);
      return taken && taken.stamp === versionOf(stats)?.stamp ? { ...version, id: version.id ?? taken.id } : version;
    } finally {
      folder.close();
    }
  }

  /** The submodules that a branch would add or move. One needs consent where a file would, or where it replaces such a file. */
  gitlinks(): (Gitlink & Pick<Change, "mark">)[] {
    return this.histories
      .flatMap(({ gitlinks }) => gitlinks)
      .map((link) => {
        const replaced = this.changes.find(
          ({ path, row, mark }) => row !== undefined && mark?.needsConsent && liesIn(link.path, path),
        );
        return { ...link, mark: replaced?.mark ?? this.#markOf(link) };
      });
  }

  #changeAt(path: Bytes, { row, now }: Touched, accepted?: Version | null, recorded?: Version): Change | undefined {
    const change: Change = { path, old: recorded, new: now, ignoredAs: this.ignores.groupOf(path) };
    if (accepted !== undefined) change.old = accepted ?? undefined;
    else if (row !== undefined) {
      const { mode, size } = this.baseline.stats(row);
      Object.assign(change, { row, old: { mode: modeOf(mode), size } });
    }
    if (accepted && accepted.stamp === now?.stamp) return undefined;
    if (!change.old && now?.size === 0 && this.draft.record.mountPoints.includes(path)) return undefined;
    try {
      // However large it is, only its content can tell whether it is the recorded file.
      if (recorded && recorded.size === now?.size) this.read(change, recorded.size);
      if (change.ignoredAs === undefined || now?.mode === LINK) this.read(change);
      change.mark = this.#markOf(change);
      if (change.mark?.needsConsent) this.read(change);
    } catch (error) {
      if (!isDenied(error)) throw error;
      this.unreadable.push(path);
      return undefined;
    }
    return isSame(change.old, change.new) ? undefined : change;
  }

  #markOf({ path, new: now, ignoredAs }: Change): Mark | undefined {
    const { named, subfolder } = this.draft.record;
    const linkTarget = now?.mode === LINK ? this.store.content(now).toString() : undefined;
    const mark = runsByItself(textOf(path), { linkTarget, named });
    if (mark?.needsConsent) return mark;
    if (ignoredAs !== undefined) return undefined;
    if (!liesIn(subfolder, textOf(path))) return { reason: "outside the workspace", needsConsent: true };
    const isGitConfig = path.endsWith("/config") && this.tree.inside(parentOf(path), (folder) => folder.stat("HEAD"));
    return isGitConfig ? { reason: "git's settings", needsConsent: true } : mark;
  }
}

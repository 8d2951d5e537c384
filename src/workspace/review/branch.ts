/**
 * Brings a draft's commits into the user's repository as a branch. The branch's last tree is built from the commit that
 * the draft began with and from what the review has read, so a file that was only committed cannot slip into it.
 */
import { closeSync, openSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { HarnessError, invalidInput } from "../../errors.js";
import { type Bytes, bytesOf, child, liesIn, textOf } from "../../host/folder.js";
import { Git } from "../git.js";
import { gitFoldersOf } from "../git-folders.js";
import { GITLINK } from "../git-objects.js";
import type { Gitlink } from "../stored.js";
import type { History } from "./commits.js";
import type { Review } from "./review.js";
import { LINK, type Version, versionOf } from "./store.js";

/** For a user who has never told git their name. */
const FALLBACK_IDENTITY = ["-c", "user.name=harness", "-c", "user.email=harness@localhost"];

interface Entry {
  mode: string;
  id: string;
}

/** What each path is to hold. Undefined is a deletion. */
type Files = Map<Bytes, Version | undefined>;

/** Each submodule with changes gets a branch of the same name. Resolves to the paths that no branch can hold. */
export async function makeBranch(
  review: Review,
  project: string,
  name: string,
  files: Files,
  gitlinks: Gitlink[],
): Promise<Bytes[]> {
  const { histories, env, draft } = review;
  if (histories[0]?.repository.path !== "" || !gitFoldersOf(project)) {
    throw invalidInput(`${project} was no git repository when the draft was made.`, "Leave --branch out.");
  }
  const ref = `refs/heads/${name}`;
  if (
    name.startsWith("-") ||
    name === "HEAD" ||
    (await Git.ofUser(project, env).ask(["check-ref-format", ref])) === undefined
  ) {
    throw invalidInput(`"${name}" cannot be the name of a branch.`, "Write it like fix/login.");
  }
  const remaining = new Map(files);
  const tips = new Map<Bytes, string>();
  const left: Bytes[] = [];
  const made: { git: Git; tip: string }[] = [];
  // Inner repositories first: the outer one records their commits.
  for (const history of histories.toReversed()) {
    const { path, head, gitFolder } = history.repository;
    const own: Files = new Map([...remaining].filter(([file]) => liesIn(path, file) && file !== path));
    for (const file of own.keys()) remaining.delete(file);
    const hasInnerWork = [...tips.keys()].some((inner) => liesIn(path, inner));
    if (path !== "" && own.size === 0 && !hasInnerWork && (history.head ?? head) === head) continue;
    const folder = join(project, textOf(path));
    if (history.isUnreadable || !gitFoldersOf(folder)) {
      const cause = history.isUnreadable
        ? `The commits in the draft's ${textOf(gitFolder)} cannot be read`
        : `${folder} is no repository any more`;
      throw new HarnessError("unsupported", `${cause}.`, { fix: "Leave --branch out, to take the files alone." });
    }
    const git = Git.ofUser(folder, env);
    if ((await git.ask(["rev-parse", "--verify", "--quiet", ref])) !== undefined) {
      throw invalidInput(`${folder} has a branch ${name} already.`, "Choose another name.");
    }
    const links = gitlinks.filter((link) => history.gitlinks.some((one) => one.path === link.path));
    const tip = await new Branch(review, git, history).build(own, links, tips, left);
    tips.set(path, tip);
    made.push({ git, tip });
  }
  for (const { git, tip } of made) await git.run(["update-ref", "-m", `harness accept ${draft.id}`, ref, tip, ""]);
  return left;
}

class Branch {
  readonly #review: Review;
  readonly #git: Git;
  readonly #history: History;

  constructor(review: Review, git: Git, history: History) {
    this.#review = review;
    this.#git = git;
    this.#history = history;
  }

  /** Resolves to the last commit. `inner` has the new commit of each repository in this one. */
  async build(files: Files, gitlinks: Gitlink[], inner: ReadonlyMap<Bytes, string>, left: Bytes[]): Promise<string> {
    const { path: top, head: base } = this.#history.repository;
    const head = this.#history.head ?? base;
    await this.#fetch();
    const [before, committed] = await Promise.all([this.#entriesOf(base), this.#entriesOf(head)]);
    const submodules = [...before].filter(([, { mode }]) => mode === GITLINK).map(([path]) => path);
    const isLinked = (file: Bytes): boolean => gitlinks.some(({ path }) => liesIn(path, file));
    const entries = new Map([...before].filter(([path]) => !isLinked(path)));
    for (const [path, version] of [...this.#committedForUser(before, committed), ...files]) {
      if (isLinked(path) || submodules.some((submodule) => liesIn(submodule, path))) {
        left.push(path);
        continue;
      }
      const entry = version && (await this.#entryFor(path, version, committed.get(path)));
      // Set again at the end, so that it replaces a file or folder that is in its way.
      entries.delete(path);
      if (entry) entries.set(path, entry);
    }
    for (const { path, commit } of gitlinks) entries.set(path, { mode: GITLINK, id: commit });
    for (const path of submodules)
      if (inner.has(path)) entries.set(path, { mode: GITLINK, id: inner.get(path) as string });

    const index = join(this.#review.draft.folder, `index-${process.pid}`);
    const env = { GIT_INDEX_FILE: index };
    try {
      const lines = [...entries].map(([path, { mode, id }]) => `${mode} ${id}\t${relativeTo(top, path)}\0`);
      await this.#git.run(["update-index", "--no-split-index", "-z", "--index-info"], { env, input: lines.join("") });
      return await this.#commit((await this.#git.run(["write-tree"], { env })).trim(), head);
    } finally {
      rmSync(index, { force: true });
    }
  }

  async #fetch(): Promise<void> {
    const { folder, head, commits } = this.#history;
    if (folder === undefined || commits === 0) return;
    writeFileSync(join(folder, "refs/heads/draft"), `${head}\n`);
    const settings = ["-c", "fetch.fsckObjects=true", "-c", "protocol.file.allow=always"];
    const options = ["--quiet", "--no-tags", "--no-recurse-submodules", "--no-auto-gc", "--no-write-fetch-head"];
    await this.#git.run([...settings, "fetch", ...options, folder, "refs/heads/draft"]);
  }

  /** By their paths in the draft. */
  async #entriesOf(commit: string | undefined): Promise<Map<Bytes, Entry>> {
    const lines = commit ? await this.#git.list(["ls-tree", "-r", "-z", commit]) : [];
    return new Map(
      lines.map((line) => {
        const [, mode = "", id = "", path = ""] = /^(\d+) \w+ (\w+)\t(.*)$/s.exec(line) ?? [];
        return [child(this.#history.repository.path, path), { mode, id }];
      }),
    );
  }

  /** Finds the user's own uncommitted edits that the agent committed: the commits change these files, and the review does not. */
  #committedForUser(before: Map<Bytes, Entry>, committed: Map<Bytes, Entry>): Files {
    const { baseline, changes, draft, ignores, store, tree, unreadable } = this.#review;
    const changed = new Set(changes.map(({ path }) => path));
    const withheld = [...draft.record.hidden, ...unreadable];
    const files: Files = new Map();
    for (const path of new Set([...before.keys(), ...committed.keys()])) {
      const [old, now] = [before.get(path), committed.get(path)];
      if ((old?.id === now?.id && old?.mode === now?.mode) || old?.mode === GITLINK || changed.has(path)) continue;
      if (withheld.some((folder) => liesIn(folder, path)) || ignores.groupOf(path) !== undefined) continue;
      const row = baseline.find(path);
      const original = row === undefined ? undefined : this.#review.original(path, row);
      if (row === undefined || (original && store.has(original))) files.set(path, original);
      else {
        // Only the draft still has this content.
        const taken = store.take(tree, path);
        const stats = tree.beside(path, (folder, name) => folder.stat(name));
        if (baseline.isUntouched(row, stats) && taken?.stamp === versionOf(stats)?.stamp) files.set(path, taken);
      }
    }
    return files;
  }

  /** The user's own filters and line endings apply, as they would for `git add`. */
  async #entryFor(path: Bytes, version: Version, committed: Entry | undefined): Promise<Entry> {
    const mode = version.mode.toString(8);
    if (version.id === committed?.id) return { mode, id: version.id as string };
    const name = relativeTo(this.#history.repository.path, path);
    const filters = version.mode === LINK || bytesOf(textOf(name)) !== name ? "--no-filters" : `--path=${textOf(name)}`;
    const input = openSync(this.#review.store.pathOf(version), "r");
    try {
      return { mode, id: (await this.#git.run(["hash-object", "-w", "--stdin", filters], { input })).trim() };
    } finally {
      closeSync(input);
    }
  }

  async #commit(tree: string, parent: string | undefined): Promise<string> {
    if (parent && (await this.#git.ask(["rev-parse", `${parent}^{tree}`])) === tree) return parent;
    const identity = (await this.#git.ask(["var", "GIT_COMMITTER_IDENT"])) === undefined ? FALLBACK_IDENTITY : [];
    const { kind, id } = this.#review.draft;
    const message = `Add the uncommitted work of ${kind} ${id}`;
    return (
      await this.#git.run([...identity, "commit-tree", ...(parent ? ["-p", parent] : []), "-m", message, tree])
    ).trim();
  }
}

function relativeTo(folder: Bytes, path: Bytes): Bytes {
  return folder === "" ? path : path.slice(folder.length + 1);
}

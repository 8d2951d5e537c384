/** A review as people and programs get it: a list of changes, and a patch. */
import { type Bytes, child, textOf } from "../../host/folder.js";
import { printable } from "../../host/quoting.js";
import { Git } from "../git.js";
import type { Mark } from "../self-running.js";
import { Differ, type LineCount } from "./patch.js";
import type { Change, Review } from "./review.js";
import type { Selection } from "./selection.js";
import { isSame, LINK, MAX_SHOWN_BYTES, type Version } from "./store.js";

export interface FileChange {
  /** From the project's top. */
  path: string;
  status: "added" | "modified" | "deleted" | "renamed" | "type-changed";
  renamedFrom?: string;
  /** As git writes them, such as `100755`. */
  oldMode?: string;
  newMode?: string;
  /** Both are absent for a binary file, and for one that is not shown. */
  insertions?: number;
  deletions?: number;
  /** Why the patch lacks it. */
  notShown?: string;
  /** Present if it runs by itself. */
  mark?: Mark;
}

/** The shape of `harness diff --json`. */
export interface DraftChanges {
  version: 1;
  id: string;
  /** Those that run by themselves come first. */
  files: FileChange[];
  /** Changes to what git ignores. A folder's path ends with a slash. */
  ignored: { path: string; files: number }[];
  insertions: number;
  deletions: number;
  commits: number;
  /** Branches with commits that the draft's checked-out one lacks. */
  otherBranches: string[];
  /** The `.git` of each repository that was made in the draft. Its history is not taken. */
  newRepositories: string[];
  /** Submodules that the commits add, or move without your having them checked out. A branch records them so. */
  submodules: { path: string; commit: string }[];
  unreadable: string[];
}

/** Every venv has this link, so a warning would come with every run. It still needs consent if its folder is named. */
function isVenvsPython({ path, ignoredAs, new: now }: Change): boolean {
  return now?.mode === LINK && ignoredAs !== undefined && /\/bin\/python[\d.]*$/.test(path);
}

export class Diff {
  readonly #review: Review;
  readonly #differ: Differ;
  readonly #listed: Change[];
  readonly #ignored = new Map<Bytes, number>();

  constructor(review: Review, selection: Selection) {
    this.#review = review;
    this.#differ = new Differ(review);
    const listed: Change[] = [];
    for (const change of review.changes.filter((one) => selection.covers(one))) {
      if ((change.mark && !isVenvsPython(change)) || selection.opens(change)) listed.push(change);
      else this.#ignored.set(change.ignoredAs as Bytes, (this.#ignored.get(change.ignoredAs as Bytes) ?? 0) + 1);
    }
    for (const change of listed) review.read(change);
    this.#listed = listed.filter((change) => !isSame(change.old, change.new));
  }

  /** Without `countsLines`, or without git, it starts no process and finds no renames. */
  async changes(countsLines = true): Promise<DraftChanges> {
    const { draft, histories, newRepositories, unreadable, env } = this.#review;
    const counts = new Map<Bytes, LineCount>();
    for (const group of countsLines && Git.isInstalled(env) ? this.#groups() : []) {
      for (const [path, count] of await this.#differ.count(group)) counts.set(path, count);
    }
    const renamed = new Set([...counts.values()].map(({ renamedFrom }) => renamedFrom));
    const files = this.#listed
      .filter(({ path }) => !renamed.has(path))
      .map((one) => this.#describe(one, counts.get(one.path)));
    const sum = (numbers: (number | undefined)[]): number => numbers.reduce<number>((all, one) => all + (one ?? 0), 0);
    const inside = (path: Bytes, name: string): string => (path === "" ? name : `${textOf(path)}: ${name}`);
    return {
      version: 1,
      id: draft.id,
      files,
      ignored: [...this.#ignored].map(([path, count]) => ({ path: textOf(path), files: count })),
      insertions: sum(files.map(({ insertions }) => insertions)),
      deletions: sum(files.map(({ deletions }) => deletions)),
      commits: this.#review.commits,
      otherBranches: histories.flatMap(({ repository, others }) => others.map((name) => inside(repository.path, name))),
      newRepositories: newRepositories.map((path) => textOf(child(path, ".git"))),
      submodules: histories.flatMap(({ gitlinks }) =>
        gitlinks.map(({ path, commit }) => ({ path: textOf(path), commit })),
      ),
      unreadable: [
        ...unreadable,
        ...histories.filter(({ isUnreadable }) => isUnreadable).map(({ repository }) => repository.gitFolder),
      ].map(textOf),
    };
  }

  /** For reading only. It holds the sandbox's bytes as they are, so pass each line through `readableLine`. */
  async *text(): AsyncGenerator<Buffer> {
    for (const group of this.#groups()) {
      const scripts = new Set(group.filter((change) => this.#differ.isBinaryScript(change)));
      yield* this.#differ.patch([...scripts], "all-text");
      yield* this.#differ.patch(
        group.filter((change) => !scripts.has(change)),
        "text",
      );
    }
  }

  /**
   * For `git apply`. A pipe may end at a terminal too, so a text file with control characters is encoded like a binary
   * one, after a readable copy of its change as comments.
   */
  async *patch(): AsyncGenerator<Buffer> {
    for (const group of this.#groups()) {
      const unsafe = new Set(
        group.filter((change) => this.#differ.drivesTerminal(change) || this.#differ.isBinaryScript(change)),
      );
      for await (const lines of linesOf(this.#differ.patch([...unsafe], "all-text"))) {
        yield Buffer.from(lines.map((line) => `# ${readableLine(line)}\n`).join(""));
      }
      yield* this.#differ.encoded([...unsafe]);
      yield* this.#differ.patch(
        group.filter((change) => !unsafe.has(change)),
        "full",
      );
    }
  }

  #groups(): Change[][] {
    const shown = this.#listed.filter((change) => this.#differ.canShow(change));
    return [shown.filter(({ mark }) => mark), shown.filter(({ mark }) => !mark)];
  }

  #describe(change: Change, { renamedFrom, ...lines }: LineCount = {}): FileChange {
    const { path, old, new: now, mark } = change;
    const modeOf = (version?: Version): string | undefined => version?.mode.toString(8);
    const isRetyped = (old?.mode === LINK) !== (now?.mode === LINK);
    const status = !old ? "added" : !now ? "deleted" : isRetyped ? "type-changed" : "modified";
    const isLarge = [old, now].some((side) => side && side.size > MAX_SHOWN_BYTES);
    const cause = isLarge ? "it is too large" : "you changed it too, and its earlier content was not kept";
    return {
      path: textOf(path),
      ...(renamedFrom === undefined ? { status } : { status: "renamed", renamedFrom: textOf(renamedFrom) }),
      oldMode: modeOf(old),
      newMode: modeOf(now),
      ...lines,
      notShown: this.#differ.canShow(change) ? undefined : cause,
      mark,
    };
  }
}

/** The whole lines of each chunk. */
export async function* linesOf(chunks: AsyncIterable<Buffer>): AsyncGenerator<string[]> {
  const decoder = new TextDecoder();
  let rest = "";
  for await (const chunk of chunks) {
    const [first = "", ...others] = decoder.decode(chunk, { stream: true }).split("\n");
    const lines = [rest + first, ...others];
    rest = lines.pop() as string;
    yield lines;
  }
}

/** Escapes all that a terminal would obey or hide, except tabs. */
export function readableLine(line: string): string {
  return line.replace(/\r$/, "^M").split("\t").map(printable).join("\t");
}

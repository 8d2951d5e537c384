/** What git ignored when the draft was made. Later edits to a `.gitignore` do not count, since they could hide changes. */
import ignore, { type Ignore } from "ignore";
import { type Bytes, foldersAbove, parentOf } from "../host/folder.js";

/** Their tools put a `.gitignore` inside, so many projects do not list them. A project's own patterns win. */
export const SELF_IGNORING = ".pytest_cache/\n.mypy_cache/\n.ruff_cache/\n.tox/\n.nox/\n.venv/\n**/.husky/_/\n";

export interface IgnoreRules {
  /** The patterns of each folder that has any. */
  patterns: [folder: Bytes, text: Bytes][];
  /** The patterns of the folders above a repository do not reach into it. */
  repositories: Bytes[];
}

export class Ignores {
  readonly rules: IgnoreRules = { patterns: [], repositories: [] };
  readonly #matchers = new Map<Bytes, Ignore>();
  readonly #repositories = new Set<Bytes>();
  readonly #folders = new Map<Bytes, boolean>();
  readonly #addedTracked = new Set<Bytes>();
  readonly #setAside: Bytes[] = [];
  readonly #readTracked: () => Bytes;
  #tracked: Bytes[] | undefined;

  /** `readTracked` gives the output of `git ls-files -z`. It is called only once a pattern matches. */
  constructor(readTracked: () => Bytes, rules?: IgnoreRules) {
    this.#readTracked = readTracked;
    for (const [folder, text] of rules?.patterns ?? []) this.addPatterns(folder, text);
    for (const folder of rules?.repositories ?? []) this.addRepository(folder);
  }

  /** Later patterns win. */
  addPatterns(folder: Bytes, text: Bytes): void {
    this.rules.patterns.push([folder, text]);
    const matcher = this.#matchers.get(folder) ?? ignore({ ignorecase: false, allowRelativePaths: true });
    // Decoded, so that a byte order mark is dropped, as git drops it.
    this.#matchers.set(folder, matcher.add(new TextDecoder().decode(Buffer.from(text, "latin1"))));
  }

  addRepository(folder: Bytes): void {
    this.rules.repositories.push(folder);
    this.#repositories.add(folder);
  }

  /** These files are not ignored, whatever pattern they match. */
  addTracked(paths: Iterable<Bytes>): void {
    for (const path of paths) this.#addedTracked.add(path);
  }

  /** All in this folder counts as ignored. */
  setAside(folder: Bytes): void {
    this.#setAside.push(`${folder}/`);
  }

  /** Whether nothing in this folder is of interest to git. */
  coversFolder(path: Bytes): boolean {
    return this.#matchesFolder(path) && !this.#firstTracked(`${path}/`)?.startsWith(`${path}/`);
  }

  /** For an ignored file, the outermost ignored folder above it, with a slash, or else its own path. */
  groupOf(path: Bytes): Bytes | undefined {
    if (this.#addedTracked.has(path)) return undefined;
    const aside = this.#setAside.find((folder) => path.startsWith(folder));
    if (aside !== undefined) return aside;
    const folder = foldersAbove(path).find((above) => this.#matchesFolder(above));
    if (folder === undefined && !this.#matches(path, "")) return undefined;
    if (this.#firstTracked(path) === path) return undefined;
    return folder === undefined ? path : `${folder}/`;
  }

  #matchesFolder(path: Bytes): boolean {
    if (path === "") return false;
    const matches = this.#folders.get(path) ?? (this.#matchesFolder(parentOf(path)) || this.#matches(path, "/"));
    this.#folders.set(path, matches);
    return matches;
  }

  #matches(path: Bytes, suffix: string): boolean {
    for (const folder of ["", ...foldersAbove(path)].reverse()) {
      const relative = Buffer.from(folder === "" ? path : path.slice(folder.length + 1), "latin1");
      const verdict = this.#matchers.get(folder)?.test(relative.toString() + suffix);
      if (verdict?.ignored || verdict?.unignored) return verdict.ignored;
      if (this.#repositories.has(folder)) break;
    }
    return false;
  }

  /** The first tracked path that does not sort before `path`. */
  #firstTracked(path: Bytes): Bytes | undefined {
    this.#tracked ??= this.#readTracked().split("\0").sort();
    let [low, high] = [0, this.#tracked.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((this.#tracked[middle] as Bytes) < path) low = middle + 1;
      else high = middle;
    }
    return this.#tracked[low];
  }
}

/** Has git compare the two sides of some changes, in a bare repository that holds only what the review has read. */

import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { deflateSync } from "node:zlib";
import type { Bytes } from "../../host/folder.js";
import { replaceFile } from "../../host/paths.js";
import { Git } from "../git.js";
import { isBinary, objectId, withHeader } from "../git-objects.js";
import type { Change, Review } from "./review.js";
import { FILE, LINK, MAX_SHOWN_BYTES, type Version } from "./store.js";

/** What a terminal would obey: control characters other than tab, form feed and line ends, also as UTF-8. */
const CONTROL = /[^\t\n\f\r -~\x80-\xff]|\r(?!\n)|\xc2[\x80-\x9f]/;

const MAX_SCRIPT_BYTES = 2 ** 18;

export interface LineCount {
  /** Both are absent for a binary file. */
  insertions?: number;
  deletions?: number;
  renamedFrom?: Bytes;
}

type Tree = Map<Bytes, Tree | Version>;

export class Differ {
  readonly #review: Review;
  readonly #folder: string;
  readonly #git: Git;

  constructor(review: Review) {
    this.#review = review;
    this.#folder = join(review.draft.folder, "compare");
    this.#git = Git.bare(this.#folder, review.env);
  }

  /** Whether both sides are at hand, and small enough. */
  canShow(change: Change): boolean {
    return sidesOf(change).every((side) => side.size <= MAX_SHOWN_BYTES && this.#review.store.has(side));
  }

  /** One NUL makes git call a script binary, and it still runs. So a small file that runs by itself is always shown. */
  isBinaryScript(change: Change): boolean {
    const sides = sidesOf(change);
    if (!change.mark?.needsConsent || sides.some(({ size }) => size > MAX_SCRIPT_BYTES)) return false;
    return sides.some((side) => isBinary(this.#review.store.content(side)));
  }

  drivesTerminal(change: Change): boolean {
    const contents = sidesOf(change).map((side) => this.#review.store.content(side));
    return !contents.some(isBinary) && contents.some((content) => CONTROL.test(content.toString("latin1")));
  }

  /** By path. A renamed file is counted under its new one. */
  async count(changes: Change[]): Promise<Map<Bytes, LineCount>> {
    const counts = new Map<Bytes, LineCount>();
    const fields = changes.length === 0 ? [] : await this.#git.list(this.#command(changes, ["--numstat", "-z"]));
    for (let index = 0; index < fields.length; index++) {
      const [, added, removed, path] = /^(\S+)\t(\S+)\t(.*)$/s.exec(fields[index] as Bytes) ?? [];
      const renamedFrom = path ? undefined : fields[++index];
      const lines = added === "-" ? {} : { insertions: Number(added), deletions: Number(removed) };
      counts.set(path || (fields[++index] as Bytes), { ...lines, renamedFrom });
    }
    return counts;
  }

  /** `text` only says that binary files differ, `all-text` shows them too, and `binary` encodes even text files. */
  async *patch(changes: Change[], form: "text" | "all-text" | "full" | "binary"): AsyncGenerator<Buffer> {
    if (changes.length === 0) return;
    const attributes = join(this.#folder, "all-binary");
    if (form === "binary") writeFileSync(attributes, "* -diff\n");
    const settings = form === "binary" ? ["-c", `core.attributesFile=${attributes}`] : [];
    const options = { text: [], "all-text": ["--text"], full: ["--binary"], binary: ["--binary"] }[form];
    yield* this.#git.stream([...settings, ...this.#command(changes, ["--patch", ...options])]);
  }

  /**
   * A patch in which all content is encoded. Git prints a link's target as it is, whatever the attributes. So a change
   * of a link becomes a deletion and an addition of files, whose modes are then put right.
   */
  async *encoded(changes: Change[]): AsyncGenerator<Buffer> {
    const hasLink = (change: Change): boolean => sidesOf(change).some(({ mode }) => mode === LINK);
    yield* this.patch(
      changes.filter((change) => !hasLink(change)),
      "binary",
    );
    for (const side of ["old", "new"] as const) {
      const [files, links]: [Change[], Change[]] = [[], []];
      for (const { path, [side]: version } of changes.filter(hasLink)) {
        if (version?.mode === LINK) links.push({ path, [side]: { ...version, mode: FILE } });
        else if (version) files.push({ path, [side]: version });
      }
      yield* this.patch(files, "binary");
      yield Buffer.from((await text(this.patch(links, "binary"))).replace(/^(\w+ file mode) 100644$/gm, "$1 120000"));
    }
  }

  #command(changes: Change[], options: string[]): string[] {
    const trees = (["old", "new"] as const).map((side) => this.#writeTree(treeOf(changes, side)));
    return ["diff-tree", "-r", "--find-renames", ...options, ...trees];
  }

  #writeTree(tree: Tree): string {
    const entries = [...tree].map(([name, entry]) => {
      if (entry instanceof Map) return { key: `${name}/`, line: `40000 ${name}\0`, id: this.#writeTree(entry) };
      const id = this.#write("blob", entry.id as string, () => this.#review.store.content(entry));
      return { key: name, line: `${entry.mode.toString(8)} ${name}\0`, id };
    });
    entries.sort((one, other) => (one.key < other.key ? -1 : 1));
    const content = Buffer.concat(
      entries.flatMap(({ line, id }) => [Buffer.from(line, "latin1"), Buffer.from(id, "hex")]),
    );
    return this.#write("tree", objectId("tree", content), () => content);
  }

  /** As a loose object, which saves starting git once more for each step. */
  #write(type: "blob" | "tree", id: string, read: () => Buffer): string {
    const file = join(this.#folder, "objects", id.slice(0, 2), id.slice(2));
    if (existsSync(file)) return id;
    mkdirSync(dirname(file), { recursive: true });
    replaceFile(file, deflateSync(withHeader(type, read()), { level: 1 }));
    return id;
  }
}

function sidesOf(change: Change): Version[] {
  return [change.old, change.new].filter((side) => side !== undefined);
}

function treeOf(changes: Change[], side: "old" | "new"): Tree {
  const top: Tree = new Map();
  for (const { path, [side]: version } of changes) {
    if (!version) continue;
    const names = path.split("/");
    let tree = top;
    for (const name of names.slice(0, -1)) {
      if (!(tree.get(name) instanceof Map)) tree.set(name, new Map());
      tree = tree.get(name) as Tree;
    }
    tree.set(names.at(-1) as Bytes, version);
  }
  return top;
}

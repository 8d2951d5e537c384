/** A YAML file: its values, and the line that each came from. No message quotes the file's values. */

import { Document, isMap, isNode, isScalar, isSeq, LineCounter, parseAllDocuments, type Scalar, visit } from "yaml";
import { HarnessError, invalidInput } from "../../errors.js";
import { garbledNotice, readTextFile, UNDECODABLE } from "../../host/text-file.js";
import { isMapping, type KeyPath } from "../shapes.js";

export const MAX_BYTES = 1_000_000;
const QUOTE = `Put a value in quotes if it starts with ! * @ or &, holds ": ", or has \${NAME} inside [ ] or { }.`;

const FAULTS: Record<string, [cause: string, fix: string]> = {
  DUPLICATE_KEY: ["this key is given twice.", "Join the two, or remove one."],
  TAB_AS_INDENT: ["YAML does not allow tabs as indentation.", "Use spaces."],
  BAD_DQ_ESCAPE: ["a backslash in double quotes starts an escape.", "Use single quotes."],
  MISSING_CHAR: ["a quote, bracket, comma, colon or dash is missing.", `Check the indentation too. ${QUOTE}`],
};

/** Marks of text that was pasted from a web page. On a faulty line, they give the better hint. */
const PASTED: [mark: RegExp, fix: string][] = [
  [/^```/, "Remove the ``` lines round it: they are Markdown."],
  [/^[ -]*(?:[\w.]+:)?\u00a0/, "The line has a no-break space, which YAML does not take for a space. Type it again."],
];

export class YamlDocument {
  readonly path: string;
  readonly #text: string;
  readonly #lines = new LineCounter();
  readonly #document: Document;

  /** `kind` names the file in errors, as in "workflow file". */
  constructor(path: string, kind: string, text = readTextFile(path, kind)) {
    this.path = path;
    this.#text = text;
    if (Buffer.byteLength(text) > MAX_BYTES) {
      throw invalidInput(`The ${kind} ${path} is larger than 1 MB.`, "Give large payloads and lists as files.");
    }
    const documents = parseAllDocuments(text, { lineCounter: this.#lines, merge: true, prettyErrors: false });
    const [fault] = documents.flatMap(({ errors }) => errors);
    if (fault) {
      const [cause, fix] = FAULTS[fault.code] ?? ["this is not valid YAML.", `Check the indentation. ${QUOTE}`];
      throw this.#errorAt(fault.pos[0], cause, fix);
    }
    const [first, second] = documents.filter(({ contents }) => !isScalar(contents) || contents.value !== null);
    if (second) throw this.#errorAt(second.range[0], "a second document starts here.", "Give each its own file.");
    this.#document = first ?? new Document({});
  }

  /** The text at one place, whatever is wrong elsewhere. */
  textAt(path: KeyPath): string | undefined {
    const node = this.#document.getIn(path, true);
    return isScalar(node) && node.value !== null ? node.source : undefined;
  }

  /**
   * Plain data in which each scalar is the text that was written, passed through `fill`, or null where there is none.
   * The dotted keys in `omitted` are left out, and a fault in filling them does not count.
   */
  values(fill = (text: string): string => text, omitted: readonly string[] = []): unknown {
    const document = this.#document.clone();
    const unused = new Set(omitted.map((key) => document.getIn(key.split("."), true)));
    visit(document, {
      Alias: (_, node) => {
        if (!node.resolve(document)) throw this.#errorAt(node.range?.[0], "YAML reads a leading * as an alias.", QUOTE);
      },
      Value: (role, node, above) => {
        // Unquoted, the refusal `!example.com` is a tag, and dropping it would allow more than was meant.
        if (node.tag && node.tag !== "tag:yaml.org,2002:str") {
          throw this.#errorAt(node.range?.[0], "YAML reads a leading ! as a tag.", QUOTE);
        }
        if (role === "key" && !isScalar(node)) throw this.#errorAt(node.range?.[0], "a key must be a name.", QUOTE);
        if (role !== "key" && isScalar(node) && node.value !== null) {
          this.#fill(
            node,
            fill,
            [node, ...above].some((one) => unused.has(one)),
          );
        }
      },
    });
    try {
      const values = document.toJS();
      for (const key of omitted) remove(values, key.split("."));
      return values;
    } catch {
      throw this.#errorAt(0, "its aliases or merge keys cannot be expanded.", "Write the values out.");
    }
  }

  /** The line of the key at `path`, if it is written there. */
  lineOf(path: readonly string[]): number | undefined {
    const range = this.#rangeOf(path);
    return range && this.#lines.linePos(range[0]).line;
  }

  /** The text of a dotted key with its value, and the line on which that starts. For a merged key, its section's. */
  linesOf(key: string): { line: number; text: string } {
    const path = key.split(".");
    const [start, end] = this.#rangeOf(path) ?? this.#rangeOf(path.slice(0, -1)) ?? [0, 0];
    return { line: this.#lines.linePos(start).line || 1, text: this.#text.slice(start, end) };
  }

  /** Names the first value that is not valid UTF-8. That is no error, since a prompt may hold U+FFFD on purpose. */
  notices(): string[] {
    const offsets: number[] = [];
    visit(this.#document, {
      Scalar: (_, { range }) => {
        const at = range ? this.#text.slice(range[0], range[1]).indexOf(UNDECODABLE) : -1;
        if (range && at >= 0) offsets.push(range[0] + at);
      },
    });
    return offsets.slice(0, 1).map((offset) => garbledNotice(`${this.path}:${this.#lines.linePos(offset).line}`));
  }

  /** An error that names the line of the key at `path`, or of the nearest one above it. */
  error(path: KeyPath, cause: string, fix?: string): HarnessError {
    let node: unknown = this.#document.contents;
    let offset = isNode(node) ? node.range?.[0] : 0;
    for (const step of path) {
      const pair = isMap(node) ? node.items.find(({ key }) => String(key) === step) : undefined;
      node = isSeq(node) ? node.items[Number(step)] : pair?.value;
      const mark = pair?.key ?? node;
      if (isNode(mark)) offset = mark.range?.[0];
    }
    return this.#errorAt(offset, cause, fix);
  }

  #rangeOf(path: readonly string[]): [start: number, end: number] | undefined {
    const section = this.#document.getIn(path.slice(0, -1), true);
    const { key, value } = (isMap(section) && section.items.find((pair) => String(pair.key) === path.at(-1))) || {};
    if (!isNode(key) || !key.range) return undefined;
    return [key.range[0], (isNode(value) && value.range?.[1]) || key.range[1]];
  }

  #fill(node: Scalar, fill: (text: string) => string, isUnused: boolean): void {
    try {
      node.value = fill(node.source ?? "");
    } catch (error) {
      if (isUnused) return;
      throw error instanceof HarnessError ? this.#errorAt(node.range?.[0], error.message, error.fix) : error;
    }
  }

  #errorAt(offset: number | undefined, cause: string, fix?: string): HarnessError {
    const line = this.#lines.linePos(offset ?? 0).line || 1;
    const written = this.#text.split("\n")[line - 1] ?? "";
    const [, hint = fix] = PASTED.find(([mark]) => mark.test(written)) ?? [];
    return invalidInput(`${this.path}:${line}: ${cause}`, hint);
  }
}

function remove(data: unknown, [key = "", ...below]: string[]): void {
  if (!isMapping(data)) return;
  if (below.length > 0) remove(data[key], below);
  else delete data[key];
}

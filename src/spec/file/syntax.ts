/** The parsed text of a YAML file: its values, and the line that each came from. No message quotes a value. */

import { Document, isMap, isNode, isScalar, isSeq, LineCounter, parseAllDocuments, visit } from "yaml";
import { type HarnessError, invalidInput } from "../../errors.js";
import { garbledNotice, UNDECODABLE } from "../../host/text-file.js";
import type { KeyPath } from "../shapes.js";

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

export class YamlSyntax {
  readonly path: string;
  readonly #text: string;
  readonly #lines = new LineCounter();
  readonly #document: Document;

  constructor(path: string, text: string) {
    this.path = path;
    this.#text = text;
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

  /** Plain data in which each scalar is the text that was written, or null where there is none. */
  values(): unknown {
    const document = this.#document;
    visit(document, {
      Alias: (_, node) => {
        if (!node.resolve(document)) throw this.#errorAt(node.range?.[0], "YAML reads a leading * as an alias.", QUOTE);
      },
      Value: (role, node) => {
        // Unquoted, the refusal `!example.com` is a tag, and dropping it would allow more than was meant.
        if (node.tag && node.tag !== "tag:yaml.org,2002:str") {
          throw this.#errorAt(node.range?.[0], "YAML reads a leading ! as a tag.", QUOTE);
        }
        if (role === "key" && !isScalar(node)) throw this.#errorAt(node.range?.[0], "a key must be a name.", QUOTE);
        if (role !== "key" && isScalar(node) && node.value !== null) node.value = node.source ?? "";
      },
    });
    try {
      // JSON has no way to write an alias that holds itself.
      return JSON.parse(JSON.stringify(document.toJS()));
    } catch {
      throw this.#errorAt(0, "its aliases or merge keys cannot be expanded.", "Write the values out.");
    }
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

  #errorAt(offset: number | undefined, cause: string, fix?: string): HarnessError {
    const line = this.#lines.linePos(offset ?? 0).line || 1;
    const written = this.#text.split("\n")[line - 1] ?? "";
    const [, hint = fix] = PASTED.find(([mark]) => mark.test(written)) ?? [];
    return invalidInput(`${this.path}:${line}: ${cause}`, hint);
  }
}

/** A YAML file that a user wrote. It is parsed only when something is asked that a cache cannot answer. */
import { HarnessError, invalidInput } from "../../errors.js";
import { readTextFile, UNDECODABLE } from "../../host/text-file.js";
import { isMapping, type KeyPath } from "../shapes.js";
import type { ParseCache } from "./parse-cache.js";
import { YamlSyntax } from "./syntax.js";

export const MAX_BYTES = 1_000_000;

export class YamlDocument {
  readonly path: string;
  readonly text: string;
  readonly #cache: ParseCache | undefined;
  #parsed: YamlSyntax | undefined;
  #written: unknown;

  /** `kind` names the file in errors, as in "workflow file". */
  constructor(path: string, kind: string, text = readTextFile(path, kind), cache?: ParseCache) {
    if (Buffer.byteLength(text) > MAX_BYTES) {
      throw invalidInput(`The ${kind} ${path} is larger than 1 MB.`, "Give large payloads and lists as files.");
    }
    this.path = path;
    this.text = text;
    this.#cache = cache;
  }

  /**
   * Plain data in which each scalar is the text that was written, passed through `fill`, or null where there is none.
   * The dotted keys in `omitted` are left out.
   */
  values(fill = (text: string): string => text, omitted: readonly string[] = []): unknown {
    const filled = (value: unknown, path: KeyPath): unknown => {
      if (Array.isArray(value)) return value.map((item, index) => filled(item, [...path, index]));
      if (isMapping(value)) {
        const kept = Object.entries(value).filter(([key]) => !omitted.includes([...path, key].join(".")));
        return Object.fromEntries(kept.map(([key, inner]) => [key, filled(inner, [...path, key])]));
      }
      try {
        return typeof value === "string" ? fill(value) : value;
      } catch (error) {
        throw error instanceof HarnessError ? this.error(path, error.message, error.fix) : error;
      }
    };
    const parse = (): unknown => this.#syntax.values();
    this.#written ??= this.#cache ? this.#cache(this.path, this.text, parse) : parse();
    return filled(this.#written, []);
  }

  /** The text at one place, whatever is wrong elsewhere. */
  textAt(path: KeyPath): string | undefined {
    return this.#syntax.textAt(path);
  }

  /** The text of a dotted key with its value, and the line on which that starts. */
  linesOf(key: string): { line: number; text: string } {
    return this.#syntax.linesOf(key);
  }

  notices(): string[] {
    return this.text.includes(UNDECODABLE) ? this.#syntax.notices() : [];
  }

  /** An error that names the line of the key at `path`, or of the nearest one above it. */
  error(path: KeyPath, cause: string, fix?: string): HarnessError {
    return this.#syntax.error(path, cause, fix);
  }

  get #syntax(): YamlSyntax {
    this.#parsed ??= new YamlSyntax(this.path, this.text);
    return this.#parsed;
  }
}

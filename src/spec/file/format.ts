/** The format of a YAML file: its keys, and errors that name the line and the nearest right key. */
import { distance } from "fastest-levenshtein";
import * as shapes from "../shapes.js";
import { oneOf, word } from "../values.js";
import type { YamlDocument } from "./document.js";

export const API_VERSION = "harness/v1";

export interface FormatSpec {
  /** The value of the key `kind`. */
  kind: string;
  /** Shapes by dotted path, as in `spec.egress.allow`. The sections above them are implied. */
  keys: Record<string, shapes.Shape>;
  /** Dotted paths. Each must be there if its section is. */
  required?: string[];
  /** What an editor shows for a section, by its dotted path. */
  sections?: Record<string, string>;
  /** The fix for a wrong `apiVersion` or `kind`. */
  header: string;
}

export class FileFormat {
  readonly #spec: FormatSpec;
  readonly #shape: shapes.Shape;

  constructor(spec: FormatSpec) {
    this.#spec = spec;
    const keys = { $schema: word, apiVersion: oneOf([API_VERSION]), kind: oneOf([spec.kind]), ...spec.keys };
    this.#shape = this.#sectionOf("", keys);
  }

  get schema(): shapes.JsonSchema {
    return this.#shape.schema;
  }

  /** Checks a document's `values`, and throws for the first fault. Take parts of the result with `valueAt`. */
  read(values: unknown, reader: shapes.Reader): unknown {
    // Another version or kind may have other keys, so these two are checked before the rest.
    for (const [key, word] of Object.entries({ apiVersion: API_VERSION, kind: this.#spec.kind })) {
      const written = valueAt(values, key);
      if (written !== undefined) shapes.readValue(oneOf([word]), written, [key], reader);
    }
    return this.#shape.read(values, [], reader);
  }

  /** `locate` makes the file's paths absolute. */
  readerOf(
    document: YamlDocument,
    locate: shapes.Reader["locate"],
    ownAgents?: shapes.Reader["ownAgents"],
  ): shapes.Reader {
    return {
      locate,
      ownAgents,
      error: (path, cause, fix, key = "") => {
        const isHeader = path.length === 0 || path[0] === "apiVersion" || path[0] === "kind";
        return document.error([...path, key], `${nameOf(path)} ${cause}.`, isHeader ? this.#spec.header : fix);
      },
      unknownKey: (path, key) => {
        // What does not look like a key may be a pasted NAME=secret.
        const cause = `${nameOf(path)} has no key "${key.replace(/([=:\s]).+/s, "$1...")}".`;
        return document.error([...path, key], cause, `Did you mean ${nearestKey(this.schema, path, key)}?`);
      },
    };
  }

  /** Nests the dotted `keys` that start with `prefix`. */
  #sectionOf(prefix: string, keys: Record<string, shapes.Shape>): shapes.Shape {
    const { required = [], sections = {} } = this.#spec;
    const inside = Object.keys(keys).filter((path) => path.startsWith(prefix));
    const names = [...new Set(inside.map((path) => path.slice(prefix.length).replace(/\..*/, "")))];
    const fields = names.map((name) => [name, keys[prefix + name] ?? this.#sectionOf(`${prefix}${name}.`, keys)]);
    const needed = names.filter((name) => required.includes(prefix + name));
    const section = shapes.mappingOf("A section", Object.fromEntries(fields), needed);
    return shapes.described(section, sections[prefix.slice(0, -1)]);
  }
}

export function valueAt<Value>(data: unknown, path: string): Value | undefined {
  return path.split(".").reduce((value, key) => (shapes.isMapping(value) ? value[key] : undefined), data) as Value;
}

function nameOf(path: shapes.KeyPath): string {
  const steps = path.map((step) => (typeof step === "number" ? `[${step}]` : `.${step}`));
  return steps.join("").slice(1) || "the file";
}

/** A key of the same section, unless one of another section is clearly nearer. */
function nearestKey(schema: shapes.JsonSchema, path: shapes.KeyPath, key: string): string {
  const section = path.filter((step) => typeof step === "string").join(".");
  const plain = (name: string): string => name.slice(0, 100).toLowerCase().replace(/[-_]/g, "");
  const candidates = keysOf(schema).map((keys) => {
    const name = keys.at(-1) ?? "";
    const gap = distance(plain(key), plain(name));
    if (keys.slice(0, -1).join(".") === section) return { cost: gap, shown: `"${name}"` };
    return { cost: gap <= 1 ? gap + 1.5 : Number.MAX_SAFE_INTEGER, shown: keys.join(".") };
  });
  return candidates.reduce((best, other) => (other.cost < best.cost ? other : best)).shown;
}

function keysOf({ properties = {}, anyOf = [], items }: shapes.JsonSchema): string[][] {
  const own = Object.entries(properties).flatMap(([name, value]) =>
    [[], ...keysOf(value)].map((keys) => [name, ...keys]),
  );
  return [...own, ...anyOf.concat(items ?? []).flatMap(keysOf)];
}

/**
 * The one validator. A shape checks a value from the library, parses it from a flag or a workflow file, and describes it
 * in JSON Schema. An unknown key is always an error, because a mistyped `egres` must not drop a protection.
 */
import { closest } from "fastest-levenshtein";
import { invalidInput } from "../errors.js";

export type KeyPath = readonly (string | number)[];

export interface JsonSchema {
  properties?: Record<string, JsonSchema>;
  anyOf?: JsonSchema[];
  items?: JsonSchema;
  [keyword: string]: unknown;
}

/** The workflow file that is being read. */
export interface Reader {
  /** Makes a path absolute, from the file's folder. */
  locate(path: string): string;
  /** `cause` follows the key's name, as in "must be a list". With `key`, the line is that of this key inside `path`. */
  error(path: KeyPath, cause: string, fix?: string, key?: string): Error;
  unknownKey(path: KeyPath, key: string): Error;
  /** The agents of the user's config. */
  ownAgents?(): readonly { name: string }[];
}

interface TypeCheck {
  /** As in "a list of strings". */
  noun: string;
  fits(value: unknown): boolean;
}

export interface Shape<Value = unknown> extends TypeCheck {
  /** Throws if a value of the right type is out of range. `name` is that of its option. */
  check?(value: Value, name: string): void;
  /** Parses the text after a flag. Without it, the text is the value. */
  parse?(text: string, flag: string, earlier?: Value): Value;
  /** Every scalar of a file arrives as text, so that `ref: 1.10` is not 1.1 and a variable can stand for a number. */
  read(written: unknown, path: KeyPath, reader: Reader): Value;
  schema: JsonSchema;
}

function typeCheck(type: string, noun = `a ${type}`): TypeCheck {
  return { noun, fits: (value) => typeof value === type && value !== null && !Array.isArray(value) };
}

const TYPES = {
  string: typeCheck("string"),
  boolean: typeCheck("boolean"),
  number: typeCheck("number"),
  function: typeCheck("function"),
  object: typeCheck("object", "an object"),
  list: { noun: "a list of strings", fits: (value) => Array.isArray(value) && value.every(typeCheck("string").fits) },
  array: { noun: "a list", fits: Array.isArray },
  any: { noun: "a value", fits: (value) => value !== null && value !== undefined },
} satisfies Record<string, TypeCheck>;

/** What only the library takes needs no more than the name of a type. */
export type Shapes<Options> = Record<keyof Options, keyof typeof TYPES | TypeCheck>;

/** `subject` starts a sentence, as in "A run". A key whose value is `undefined` counts as left out. */
export function checkShapes(
  subject: string,
  options: unknown,
  shapes: Readonly<Shapes<Record<string, unknown>>>,
  required: readonly string[] = [],
): void {
  if (!isMapping(options)) throw invalidInput(`${subject} must be described by an object.`);
  for (const key of [...Object.keys(options), ...required]) {
    const shape = Object.hasOwn(shapes, key) && shapes[key];
    if (!shape) throw invalidInput(`${subject} has no option "${key}".`, `Did you mean "${likeliest(key, shapes)}"?`);
    const { noun, fits } = typeof shape === "string" ? TYPES[shape] : shape;
    if ((options[key] !== undefined || required.includes(key)) && !fits(options[key])) {
      throw invalidInput(`The option "${key}" must be ${noun}.`);
    }
  }
}

/** Prefers a name that contains the key: by edit distance, `timeoutMs` is nearer to `ports` than to `defaultTimeoutMs`. */
function likeliest(key: string, shapes: object): string {
  const longer = Object.keys(shapes).filter((name) => name.toLowerCase().includes(key.toLowerCase()));
  return closest(key, longer.length > 0 ? longer : Object.keys(shapes));
}

export function isMapping(value: unknown): value is Record<string, unknown> {
  return TYPES.object.fits(value);
}

export function readValue<Value>(shape: Shape<Value>, written: unknown, path: KeyPath, reader: Reader): Value {
  if (written === undefined) throw reader.error(path, "is missing", "Add it.");
  if (written !== null) return shape.read(written, path, reader);
  throw reader.error(path, "has no value", "Give it one, or remove it. Quote ~ and null to mean them as text.");
}

/** Where `convert` returns `undefined`, the file is refused with `cause`. */
export function scalar<Value>(
  type: "string" | "number" | "boolean",
  cause: string,
  convert: (text: string, reader: Reader) => Value | undefined,
): Shape<Value> {
  return {
    ...TYPES[type],
    schema: { type: type === "string" ? [type, "number", "boolean"] : [type, "string"] },
    read(written, path, reader) {
      if (typeof written !== "string") {
        throw reader.error(path, "must be a single value", 'Put text that holds ": " in quotes.');
      }
      const value = convert(written, reader);
      if (value === undefined) throw reader.error(path, cause);
      return value;
    },
  };
}

export function arrayOf<Item>(item: Shape<Item>): Shape<Item[]> {
  return {
    noun: TYPES[item.noun === TYPES.string.noun ? "list" : "array"].noun,
    fits: (value) => Array.isArray(value) && value.every(item.fits),
    schema: { type: "array", items: item.schema },
    read(written, path, reader) {
      if (!Array.isArray(written)) throw reader.error(path, "must be a list");
      return written.map((each, index) => readValue(item, each, [...path, index], reader));
    },
  };
}

/** A list whose flag may be repeated. In a file, a single item stands for a list of one. */
export function listOf<Item>(item: Shape<Item>): Shape<(Item | string)[]> {
  const array = arrayOf(item);
  const isItem = (written: unknown): boolean => (isMapping(written) ? !item.schema.type : !Array.isArray(written));
  return {
    ...array,
    schema: { anyOf: [array.schema, item.schema] },
    parse: (text, _flag, earlier = []) => [...earlier, text],
    read: (written, ...place) => (isItem(written) ? [item.read(written, ...place)] : array.read(written, ...place)),
  };
}

/** `subject` starts a sentence about it, as in "A volume". */
export function mappingOf<Value>(
  subject: string,
  fields: { [Key in keyof Value]-?: Shape<NonNullable<Value[Key]>> },
  required: string[] = [],
): Shape<Value> {
  const entries = Object.entries<Shape>(fields);
  const properties = Object.fromEntries(entries.map(([key, { schema }]) => [key, schema]));
  return {
    noun: TYPES.object.noun,
    fits(value) {
      checkShapes(subject, value, fields, required);
      return true;
    },
    schema: { type: "object", properties, ...(required.length > 0 && { required }), additionalProperties: false },
    read(written, path, reader) {
      if (!isMapping(written)) throw reader.error(path, "must be a mapping");
      // A mistyped key explains a missing one, so it is reported first.
      const unknown = Object.keys(written).find((key) => !Object.hasOwn(fields, key));
      if (unknown !== undefined) throw reader.unknownKey(path, unknown);
      const given = entries.filter(([key]) => key in written || required.includes(key));
      const values = given.map(([key, shape]) => [key, readValue(shape, written[key], [...path, key], reader)]);
      return Object.fromEntries(values);
    },
  };
}

/** Adds the text that an editor shows for a key. */
export function described<Value>(shape: Shape<Value>, description: string | undefined): Shape<Value> {
  return { ...shape, schema: { description, ...shape.schema } };
}

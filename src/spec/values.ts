/** The shapes that options have. */
import { existsSync } from "node:fs";
import { parsePort } from "../../gateway/policy/target.js";
import { splitEntries } from "../egress/entries.js";
import { invalidInput } from "../errors.js";
import type { SandboxFile } from "../runtimes/plan.js";
import { ageIn, durationIn, isAmount, memoryBytes, parseDuration } from "./quantities.js";
import { arrayOf, described, isMapping, listOf, mappingOf, readValue, type Shape, scalar } from "./shapes.js";
import type { Volume } from "./spec.js";

/** The longest delay that a timer can hold, about 24 days. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;
const VARIABLE_NAME = /^[A-Za-z_][\w.-]*$/;
const URL_START = /^\s*[a-z][a-z\d+.-]+:\/\//i;
const NOT_A_URL = "takes a path on this machine, not a URL";

export const anyText = scalar("string", "must be text", (written) => written);
export const text = scalar("string", "is empty", (written) => (written.trim() ? written : undefined));
/** Text in which outer spaces mean nothing: a name, a path or a rule. */
export const word = scalar("string", "is empty", (written) => written.trim() || undefined);
export const hostPath = scalar("string", "is empty", (path, { locate }) =>
  path.trim() ? locate(path.trim()) : undefined,
);
export const outputPath: Shape<string> = {
  ...hostPath,
  parse: outputFile,
  check: refuseUrl,
  read(written, path, reader) {
    if (typeof written === "string" && URL_START.test(written)) throw reader.error(path, NOT_A_URL, "Name a file.");
    return hostPath.read(written, path, reader);
  },
};

export const sandboxFolder: Shape<string> = {
  ...word,
  check(path) {
    if (path.startsWith("/")) return;
    throw invalidInput(`The working folder "${path}" is not an absolute path.`, "Write it like /workspace/app.");
  },
};

export const isolation: Shape<string> = {
  ...word,
  check(name) {
    if (/^\w[\w.-]{0,252}$/.test(name.trim())) return;
    throw invalidInput("--isolation is not the name of a runtime.", "Write it like gvisor or kata.");
  },
};

export const toggle = scalar("boolean", "must be true or false", (written) => {
  const [match, yes] = /^(?:(true|yes|on)|false|no|off)$/i.exec(written.trim()) ?? [];
  return match ? yes !== undefined : undefined;
});

export const amount: Shape<number> = {
  ...scalar("number", "must be a number above zero, in digits only", (it) => (isAmount(it) ? Number(it) : undefined)),
  parse(given, flag) {
    if (isAmount(given)) return Number(given);
    throw invalidInput(`${flag} ${given} is not a number above zero.`, "Write digits only, as in 50000 or 2.50.");
  },
};

export const timeLimit: Shape<number> = {
  ...scalar(
    "number",
    "must be a length of time, such as 90s, 10m or 1h30m",
    (it) => durationIn(it.trim()) || undefined,
  ),
  parse: parseDuration,
  check: checkTimeout,
};

export const age: Shape<string> = {
  ...scalar("string", "must be a length of time with its unit, such as 12h, 7d or 2w", (written) =>
    ageIn(written.trim()) ? written.trim() : undefined,
  ),
  parse: (given) => given.trim(),
};

/** A number that `accepts` holds to a range, wherever it comes from. `range` completes "must be". */
function bounded(range: string, accepts: (value: number) => boolean, toNumber = amountIn): Shape<number> {
  const read = (written: string): number | undefined => [toNumber(written)].find(accepts);
  return {
    ...scalar("number", `must be ${range}`, read),
    parse: toNumber,
    check(value, name) {
      if (!accepts(value)) throw invalidInput(`${name} must be ${range}.`, "Change it, or leave it out for no limit.");
    },
  };
}

function amountIn(written: string): number {
  return isAmount(written) ? Number(written) : Number.NaN;
}

/** 6 MiB is the least that Docker takes. */
const memoryInBytes = bounded(
  "a size of at least 6 MiB, such as 512m or 2g",
  (bytes) => Number.isSafeInteger(bytes) && bytes >= 6 * 2 ** 20,
  memoryBytes,
);

export const memorySize: Shape<number | string> = {
  ...memoryInBytes,
  noun: 'a number of bytes, or a size such as "2GiB"',
  fits: (value) => typeof value === "number" || typeof value === "string",
  check: (size, name) => memoryInBytes.check?.(memoryBytes(size), name),
};

/** The kernel's smallest quota is a hundredth of a core. */
export const cpuCount = bounded("a number from 0.01 to 4096", (count) => count >= 0.01 && count <= 4096);

/** Linux has a little over four million process ids. */
export const processCount = bounded(
  "a whole number from 1 to 4000000",
  (count) => Number.isInteger(count) && count >= 1 && count <= 4_000_000,
);

/** Its range is checked when the run's facts are read. */
export const port: Shape<number | string> = {
  ...scalar("string", "must be a port from 1 to 65535", (it) => (parsePort(it.trim()) ? it.trim() : undefined)),
  noun: "a port",
  fits: (value) => typeof value === "number" || typeof value === "string",
};

export const turnCount = bounded("a whole number above zero", (count) => Number.isSafeInteger(count) && count >= 1);

export const fileMode = scalar("number", "must be three octal digits, such as 755", (written) =>
  /^(0o?)?[0-7]{3}$/.test(written.trim()) ? Number.parseInt(written.trim().slice(-3), 8) : undefined,
);

/** Case is ignored in a flag and in a file. With a `noun`, the library's value is checked too. */
export function oneOf<const Word extends string>(words: readonly Word[], noun?: string): Shape<Word> {
  const canonical = (written: string): string => written.trim().toLowerCase();
  const cause = `must be ${words.length > 1 ? "one of " : ""}${words.join(", ")}`;
  return {
    ...scalar("string", cause, (written) => words.find((known) => canonical(known) === canonical(written))),
    schema: {
      type: "string",
      ...(words.length > 1 ? { anyOf: [{ enum: words }, { pattern: "\\$\\{" }] } : { enum: words }),
    },
    parse: (given) => canonical(given) as Word,
    check(value) {
      if (!noun || words.includes(value)) return;
      throw invalidInput(`There is no ${noun} "${value}".`, `Choose from: ${words.join(", ")}.`);
    },
  };
}

/** In a file, one string is a script for `sh -c`. */
export const commandLine: Shape<string[]> = {
  ...listOf(anyText),
  read: (written, ...place) =>
    typeof written === "string" ? ["sh", "-c", text.read(written, ...place)] : arrayOf(anyText).read(written, ...place),
};

export const allowlist: Shape<string[]> = {
  ...listOf(anyText),
  read(written, path, reader) {
    const isFile = (entry: string): boolean => /^@./.test(entry);
    // As after --egress, a path may hold spaces and commas when it is the whole value.
    const entriesOf = (value: string): string[] =>
      isFile(value) && existsSync(reader.locate(value.slice(1))) ? [value] : splitEntries(value).map((it) => it.text);
    const entries = listOf(anyText)
      .read(written, path, reader)
      .flatMap((value) => entriesOf(value.trim()));
    return entries.map((entry) => (isFile(entry) ? `@${reader.locate(entry.slice(1))}` : entry));
  },
};

export const variables: Shape<Record<string, string>> = {
  noun: "an object",
  fits: isMapping,
  check: checkVariables,
  parse: (given, _flag, earlier) => ({ ...earlier, ...variableOf(given) }),
  schema: {
    type: "object",
    propertyNames: { type: "string", pattern: VARIABLE_NAME.source },
    additionalProperties: anyText.schema,
  },
  read(written, path, reader) {
    if (!isMapping(written)) throw reader.error(path, "must be a mapping");
    const entries = Object.entries(written).map(([name, value]) => {
      if (VARIABLE_NAME.test(name)) return [name, readValue(anyText, value, [...path, name], reader)];
      throw reader.error(path, "has a key that is no variable's name", "Write NAME: value.", name);
    });
    return Object.fromEntries(entries);
  },
};

const volumeFields = mappingOf<Volume>(
  "A volume",
  {
    source: described(word, "A file or folder of this machine."),
    target: described(word, "Its absolute path in the sandbox."),
    readOnly: toggle,
    options: described(listOf(word), "Docker's other bind options, such as z."),
  },
  ["source", "target"],
);

export const volume: Shape<Volume> = {
  ...volumeFields,
  fits: (value) => typeof value === "string" || volumeFields.fits(value),
  schema: { anyOf: [word.schema, volumeFields.schema] },
  read(written, path, reader) {
    const { source, ...rest } = volumeOf((isMapping(written) ? volumeFields : word).read(written, path, reader));
    return { source: reader.locate(source), ...rest };
  },
};

const bytes: Shape<SandboxFile["content"]> = {
  ...anyText,
  noun: "a string or bytes",
  fits: (value) => typeof value === "string" || ArrayBuffer.isView(value),
};

export const payload = mappingOf<SandboxFile>("A payload", { path: word, content: bytes, mode: fileMode }, [
  "path",
  "content",
]);

export function volumeOf(given: string | Volume): Volume {
  if (typeof given !== "string") return given;
  const [source, target, list, ...rest] = given.split(":");
  if (!source || !target || rest.length > 0) {
    throw invalidInput(`-v ${given} is not HOST:SANDBOX[:OPTS].`, "Write it like ./data:/data or ./data:/data:ro.");
  }
  const options = list?.split(",").map((option) => option.trim()) ?? [];
  return { source, target, readOnly: options.includes("ro"), options: options.filter((name) => !/^r[ow]$/.test(name)) };
}

/** No message repeats the text, not even a bare name: it may be a key that a shell has filled in. */
export function variableOf(given: string): Record<string, string> {
  const [, name = "", written] = /^([^=]*)(?:=(.*))?$/s.exec(given) ?? [];
  if (!VARIABLE_NAME.test(name)) {
    throw invalidInput(
      "--env is not NAME=VALUE or NAME.",
      "Start with a variable's name, without a $, as in LEVEL=debug.",
    );
  }
  const value = written ?? process.env[name];
  if (typeof value === "string") return { [name]: value };
  throw invalidInput("--env names a variable that is not set in your environment.", "Export it, or write NAME=VALUE.");
}

/** A URL would be read as a relative path, and make a folder called `https:`. */
function refuseUrl(path: string, name: string): void {
  if (URL_START.test(path)) throw invalidInput(`${name} ${NOT_A_URL}.`, "Name a file.");
}

/** Other flags read `-` as a standard stream, so here it must not quietly name a file. */
function outputFile(value: string, flag: string): string {
  refuseUrl(value, flag);
  if (value !== "-") return value;
  throw invalidInput('"-" is not the name of a file.', "Name one. For --audit-log, /dev/stdout works too.");
}

export function checkTimeout(timeoutMs: number | undefined): void {
  if (timeoutMs === undefined || (timeoutMs > 0 && timeoutMs <= MAX_TIMEOUT_MS)) return;
  throw invalidInput("The time limit is out of range.", "Give one above zero and of at most 24 days.");
}

export function checkVariables(given: Record<string, string> = {}): void {
  for (const [name, value] of Object.entries(given)) {
    if (/^[^=\0]+$/.test(name) && typeof value === "string" && !value.includes("\0")) continue;
    throw invalidInput(
      `The variable "${name.replace(/=.+/s, "=...")}" cannot be set.`,
      "A name has no =, and a value is a string without NUL.",
    );
  }
}

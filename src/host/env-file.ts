/** Reads env files. No message quotes a line, since it may hold a key. */
import { existsSync } from "node:fs";
import { errnoOf, HarnessError, invalidInput } from "../errors.js";
import type { Environment } from "./environment.js";
import { listed, printable } from "./quoting.js";
import { readTextFile, refuseGarbled } from "./text-file.js";

const ASSIGNMENT = /^(?:export\s+)?([A-Za-z_][\w.-]*)\s*(?:=(.*))?$/s;
/** A comment in place of a value. `A=#fff` and `A = #fff` are values. */
const ONLY_COMMENT = /^[^=]*(?:=\s*#\s|[^\s=]=\s+#)/;
const MAX_LISTED_LINES = 5;

/** Text that harness and Docker take as written, while shells, dotenv or Compose do not. */
const SURPRISES: { quotes: Quote[]; mark: RegExp; notice: string }[] = [
  { quotes: [""], mark: /\s#/, notice: "the text after # is part of the value. If it is a comment, quote the value." },
  { quotes: [""], mark: /^["'][^"']*$/, notice: "the quote is never closed, so it is part of the value." },
  {
    quotes: ["", '"'],
    mark: /\$(?:[{(]|[A-Z][A-Z_]+\b)/,
    notice: "nothing after $ is expanded. Write the value out, or use single quotes if the $ is meant.",
  },
  {
    quotes: ['"'],
    mark: /(?<!\\)\\n/,
    notice: "\\n stays two characters. Break the line inside the quotes, or use single quotes if it is meant.",
  },
];

type Quote = "" | '"' | "'";

interface Assignment {
  name: string;
  line: number;
  /** The value as written, without its quotes. Absent for a bare name. */
  written?: string;
  quote: Quote;
}

/**
 * Reads env files in order; a later value wins. A name with no value takes it from `env`, as in Docker.
 * `notify` is told of lines that other tools would read differently.
 */
export function readEnvFiles(
  paths: readonly string[],
  env: Environment,
  notify: (message: string) => void = () => {},
): Record<string, string> {
  const variables = new Map<string, string>();
  for (const path of paths) {
    refuseAssignment(path);
    const assignments = [...parse(textOf(path), path)];
    for (const notice of noticesOn(assignments, path)) notify(notice);
    for (const { name, written, quote } of assignments) {
      const value = quote === '"' ? written?.replace(/\\(["\\])/g, "$1") : (written ?? env[name]);
      if (typeof value === "string") variables.set(name, value);
    }
  }
  return Object.fromEntries(variables);
}

/** A committed harness.yaml often names an env file that git ignores, so a colleague's first command ends here. */
function textOf(path: string): string {
  try {
    return readTextFile(path, "env file");
  } catch (error) {
    if (!(error instanceof HarnessError) || errnoOf(error.cause) !== "ENOENT") throw error;
    const fix =
      "Check the path. If git ignores the file, a new clone or worktree lacks it: copy it, or write your own.";
    throw new HarnessError(error.code, error.message, { fix, cause: error.cause });
  }
}

/** Docker's -e takes NAME=value, and the value may be a key. */
function refuseAssignment(path: string): void {
  if (!/(?:^|\/)[A-Za-z_]\w*=/.test(path) || existsSync(path)) return;
  throw invalidInput(
    "An env file's name looks like NAME=value, and there is no such file.",
    "-e takes a file. To set one variable, use --env NAME=VALUE.",
  );
}

function* parse(text: string, path: string): Generator<Assignment> {
  for (let start = 0, line = 1; start < text.length; line++) {
    const end = endOfLine(text, start);
    const content = text.slice(start, end).trimStart();
    start = end + 1;
    if (content === "" || content.startsWith("#")) continue;
    const place = `${path}, line ${line}`;
    const [, name, rest] = ASSIGNMENT.exec(content) ?? [];
    if (name === undefined) {
      const fix = "Correct the line or start it with #. A value that spans lines needs quotes round it.";
      throw invalidInput(`${place}: this is not NAME=value.`, fix);
    }
    const quoted = rest === undefined ? undefined : quotedAt(text, end - rest.trimStart().length);
    const written = quoted?.written ?? (ONLY_COMMENT.test(content) ? "" : rest?.trim());
    refuseGarbled(written ?? "", place);
    yield { name, line, written, quote: quoted?.quote ?? "" };
    if (!quoted) continue;
    start = quoted.end + 1;
    line += quoted.written.split("\n").length - 1;
  }
}

/** The quoted value that starts at `start`, if nothing but a comment follows its closing quote. It may span lines. */
function quotedAt(text: string, start: number): { written: string; quote: Quote; end: number } | undefined {
  const quote = text[start];
  if (quote !== '"' && quote !== "'") return undefined;
  // A regular expression would overflow the stack on a long value.
  let close = start + 1;
  while (close < text.length && text[close] !== quote) close += quote === '"' && text[close] === "\\" ? 2 : 1;
  const end = endOfLine(text, close);
  if (close >= text.length || !/^\s*(?:#|$)/.test(text.slice(close + 1, end))) return undefined;
  return { written: text.slice(start + 1, close), quote, end };
}

function endOfLine(text: string, from: number): number {
  const end = text.indexOf("\n", from);
  return end < 0 ? text.length : end;
}

function noticesOn(assignments: Assignment[], path: string): string[] {
  return SURPRISES.flatMap(({ quotes, mark, notice }) => {
    const lines = assignments.filter(({ written = "", quote }) => quotes.includes(quote) && mark.test(written));
    if (lines.length === 0) return [];
    const numbers = lines.map(({ line }) => String(line));
    return [`${printable(path)}, line${lines.length > 1 ? "s" : ""} ${listed(numbers, MAX_LISTED_LINES)}: ${notice}`];
  });
}

/** Stands for the value of a bare name. No text file holds a NUL. */
export const COPIED = "\0";

/** The variables as the file has them, with `COPIED` for each one that it would take from the user's environment. */
export function readEnvFileAsWritten(path: string): Record<string, string> {
  return readEnvFiles([path], new Proxy({}, { get: () => COPIED }));
}

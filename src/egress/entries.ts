/** Splits an allowlist into entries, and reports an invalid entry with its file and line. */
import { EntryError, type Rule } from "../../gateway/policy/index.js";
import { FILE_ENDING } from "../../gateway/policy/rule.js";
import { invalidInput } from "../errors.js";
import { printable } from "../host/quoting.js";

export interface Entry {
  text: string;
  /** Absent for an entry given inline. */
  file?: string;
  line: number;
}

const SHOWN_LENGTH = 80;
const PATH_START = /^(\.{0,2}|~)\/\w/;
/** A name, or a path whose first part is no host. */
const RELATIVE_PATH = /^([\w-]+\/.*|\w[\w.-]*)$/;

/** Splits at commas and white space. Drops `#` comments, and the zero-width characters that pasted text may hold. */
export function splitEntries(text: string, file?: string): Entry[] {
  const entries: Entry[] = [];
  for (const [index, line] of text.split(/\r\n?|\n/).entries()) {
    const [content = ""] = line.replace(/[\u200b\u200e\u200f\u2060]/g, "").split("#", 1);
    for (const word of content.split(/[\s,]+/)) if (word) entries.push({ text: word, file, line: index + 1 });
  }
  return entries;
}

/** Without its @, `allowlist.txt` would pass for a host. */
export function refuseFileName(text: string): void {
  const isFileName = PATH_START.test(text) || (RELATIVE_PATH.test(text) && FILE_ENDING.test(text));
  if (!isFileName) return;
  throw new EntryError("it looks like a file", `To read the entries of a file, write @${shown(text)}.`);
}

export function isWildcardAllow({ effect, kind }: Rule): boolean {
  return effect === "allow" && (kind === "suffix" || kind === "glob");
}

/** Turns an `EntryError` into one that names the entry and its place. Any other error is returned as it is. */
export function asInputError(error: unknown, { text, file, line }: Entry, kind = "allowlist entry"): unknown {
  if (!(error instanceof EntryError)) return error;
  const place = file === undefined ? "" : `${printable(file)}:${line}: `;
  return invalidInput(`${place}The ${kind} "${shown(text)}" is not valid: ${error.message}.`, error.fix);
}

/** A pasted URL may hold a password or a token, and so may an env file that was passed as a list by mistake. */
export function shown(text: string): string {
  const masked = text
    .slice(0, 4096)
    .replace(/^(!?\w+:\/\/|[^/@]*?\s(?:\w+:\/\/)?)?(?:[^@\s/]+|[^@\s]+:[^@\s]+)@/, "$1***@")
    .replace(/([?=]).+/s, "$1***");
  return printable(masked.length > SHOWN_LENGTH ? `${masked.slice(0, SHOWN_LENGTH)}...` : masked);
}

/** Splits an allowlist into entries, and reports an invalid entry with its file and line. */
import { EntryError } from "../../gateway/policy/host-pattern.js";
import { FILE_ENDING, REFUSING_WORD, type Rule } from "../../gateway/policy/rule.js";
import { HTTP_PORT, parseTarget, type Target, TLS_PORT } from "../../gateway/policy/target.js";
import { invalidInput } from "../errors.js";
import { printable } from "../host/quoting.js";

export interface Entry {
  text: string;
  /** Absent for an entry given inline. */
  file?: string;
  line: number;
  /** Its line is written as in a hosts file, where a null or loopback address blocks the names after it. */
  blocksNames?: boolean;
}

const SHOWN_LENGTH = 80;
const PATH_START = /^(\.{0,2}|~)\/\w/;
/** A name, or a path whose first part is no host. */
const RELATIVE_PATH = /^([\w-]+\/.*|\w[\w.-]*)$/;

const HOSTS_FILE_LINE = /^\s*(?:0\.0\.0\.0|127\.0\.0\.1|::1?)\s+[\w.-]*[a-z][\w.-]*(?:\s|$)/i;
const REFUSAL_SYNTAX = "List only the hosts to allow, and write !HOST to refuse one.";

/** Splits at commas and white space. Drops `#` comments, and the bullets and zero-width characters of pasted text. */
export function splitEntries(text: string, file?: string): Entry[] {
  const entries: Entry[] = [];
  for (const [index, line] of text.split(/\r\n?|\n/).entries()) {
    const [content = ""] = line.replace(/[\u200b\u200e\u200f\u2060]|^\s*-\s/g, "").split("#", 1);
    const blocksNames = file !== undefined && HOSTS_FILE_LINE.test(content);
    for (const word of content.split(/[\s,]+/))
      if (word) entries.push({ text: word, file, line: index + 1, blocksNames });
  }
  return entries;
}

/** Each word of `http_access deny bad` or `0.0.0.0 ads.example.com` would pass for a host to allow. */
export function refuseForeignSyntax({ text, blocksNames }: Entry): void {
  if (blocksNames) {
    throw new EntryError(
      "this line is written as in a hosts file, and would allow the name that it blocks",
      `${REFUSAL_SYNTAX} To allow both, put a comma between them.`,
    );
  }
  if (!REFUSING_WORD.test(text) && !/^-[^:]*$/.test(text)) return;
  throw new EntryError(
    "it reads as a refusal in another syntax, while every host here is allowed",
    `${REFUSAL_SYNTAX} For a host of this name, write ${shown(text)}:443.`,
  );
}

/** A title, a column's heading and a keyword all pass for a host without a domain. */
export function plainWordsWarning(entries: Entry[]): string | undefined {
  const [first, ...more] = entries.filter(({ text }) => /^(?!(?:none|auto|localhost)$)[\w-]+$/i.test(text));
  if (!first) return undefined;
  const others =
    more.length > 0 ? `, and so ${more.length > 1 ? `are ${more.length} more words` : "is 1 more word"}` : "";
  const fix = `Start a comment with #. If it is a host, write ${shown(first.text)}:443.`;
  return `${placeOf(first)}"${shown(first.text)}" is read as a host to allow${others}. ${fix}`;
}

/** Without its @, `allowlist.txt` would pass for a host. */
export function refuseFileName(text: string): void {
  const isFileName = PATH_START.test(text) || (RELATIVE_PATH.test(text) && FILE_ENDING.test(text));
  if (!isFileName) return;
  throw new EntryError("it looks like a file", `To read the entries of a file, write @${shown(text)}.`);
}

/** The server of an http or https URL. */
export function targetOfUrl(text: string): Target | undefined {
  if (!/^https?:\/\//i.test(text) || !URL.canParse(text)) return undefined;
  const { host, protocol } = new URL(text);
  return parseTarget(host, protocol === "http:" ? HTTP_PORT : TLS_PORT);
}

export function isWildcardAllow({ effect, kind }: Rule): boolean {
  return effect === "allow" && (kind === "suffix" || kind === "glob");
}

/** Turns an `EntryError` into one that names the entry and its place. Any other error is returned as it is. */
export function asInputError(error: unknown, entry: Entry, kind = "allowlist entry"): unknown {
  if (!(error instanceof EntryError)) return error;
  return invalidInput(`${placeOf(entry)}The ${kind} "${shown(entry.text)}" is not valid: ${error.message}.`, error.fix);
}

function placeOf({ file, line }: Entry): string {
  return file === undefined ? "" : `${printable(file)}:${line}: `;
}

/** A pasted URL may hold a password or a token, and so may an env file that was passed as a list by mistake. */
export function shown(text: string): string {
  const masked = text
    .slice(0, 4096)
    .replace(/^(!?\w+:\/\/|[^/@]*?\s(?:\w+:\/\/)?)?(?:[^@\s/]+|[^@\s]+:[^@\s]+)@/, "$1***@")
    .replace(/([?=]).+/s, "$1***");
  return printable(masked.length > SHOWN_LENGTH ? `${masked.slice(0, SHOWN_LENGTH)}...` : masked);
}

import { EntryError } from "./host-pattern.js";
import { MAX_ENTRY_LENGTH, parseRule, type Rule } from "./rule.js";
import { MAX_STARS, misusesStars } from "./wildcard.js";

/** Allows a host for some methods and paths only. */
export interface RequestRule {
  /** The canonical spelling. */
  text: string;
  /** Upper case and sorted, or `["*"]` for any. */
  methods: string[];
  rule: Rule;
  path: string;
}

const EXAMPLE = "'GET,HEAD api.github.com/repos/acme/**'";
/** Only known methods are accepted, so that a typo is an error and not a rule that never matches. */
const METHODS: readonly string[] = [
  ...["*", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY", "TRACE"],
  ...["COPY", "LOCK", "MKCOL", "MOVE", "PROPFIND", "PROPPATCH", "PURGE", "REPORT", "SEARCH", "UNLOCK"],
];

export function parseRequestRule(written: string): RequestRule {
  const words = written.length > MAX_ENTRY_LENGTH ? [] : written.trim().split(/\s+/);
  const [, hostText, pathText] = /^((?:[a-z]+:\/\/)?[^/]+)(\/(?!\/).*)$/i.exec(words.pop() ?? "") ?? [];
  if (words.length === 0 || hostText === undefined || pathText === undefined) {
    throw new EntryError("it is not methods, a space, and a host with a path", `Write it as ${EXAMPLE}.`);
  }
  const methods = parseMethods(words.join(","));
  const rule = parseRule(hostText);
  if (rule.effect === "deny") {
    throw new EntryError("a request rule can only allow", "List the requests to allow; all others are refused.");
  }
  if (rule.port === undefined) {
    throw new EntryError("the user's machine needs a port here", `Name one, as in ${rule.host}:8080.`);
  }
  if (rule.kind === "cidr" && /^\/\d{1,3}(?:[:/]|$)/.test(pathText) && /(?:\.0|::)$/.test(rule.host)) {
    throw new EntryError("a range of addresses cannot have request rules", "Name one host or address.");
  }
  const path = parsePathPattern(pathText);
  return { text: `${methods.join(",")} ${rule.text}${path}`, methods, rule, path };
}

function parseMethods(text: string): string[] {
  const methods = [...new Set(text.toUpperCase().split(",").filter(Boolean))].sort();
  if (methods.length === 0 || !methods.every((method) => METHODS.includes(method))) {
    throw new EntryError(
      "it names an unknown method",
      `Use HTTP methods, or * for any, and one host to a rule, as in ${EXAMPLE}.`,
    );
  }
  return methods.includes("*") ? ["*"] : methods;
}

function parsePathPattern(text: string): string {
  if (/[?#]/.test(text)) throw new EntryError("a query would not be enforced", "End the rule before the ? or #.");
  const path = normalisePath(text.replace(/[\u{a1}-\u{d7ff}\u{e000}-\u{10ffff}]+/gu, encodeURIComponent));
  if (path === undefined) {
    throw new EntryError(
      "servers differ on how they read its path",
      "Leave out dot segments, double slashes, backslashes, semicolons, braces and encoded separators.",
    );
  }
  if (misusesStars(path)) {
    throw new EntryError(
      `** must be a whole segment, at most ${MAX_STARS} times, and a segment may hold at most ${MAX_STARS} stars`,
      "Use * within one segment and /** for any depth.",
    );
  }
  return path;
}

const MAX_PATH_LENGTH = 8192;
const MAX_SEGMENT_LENGTH = 1024;

const PLAIN_CHARACTERS = /^\/[\w\-.~!$&'()*+,=:@%/[\]|^]*$/;
const UNSAFE_ONCE_DECODED = /[/\\;%?#\p{Cc}]|^[.\s]+$/u;

/**
 * Returns the canonical form of a path without its query, or nothing if it is ambiguous. A rule holds only if the
 * gateway and the server read a path alike, and servers differ on dot segments, encoded separators, backslashes,
 * semicolons and repeated decoding.
 */
export function normalisePath(path: string): string | undefined {
  if (path.length > MAX_PATH_LENGTH || !PLAIN_CHARACTERS.test(path) || /\/\/|%2e/i.test(path)) return undefined;
  if (!path.split("/").every(isPlainSegment)) return undefined;
  return path.replace(/%[0-9a-f]{2}|[[\]|^]/gi, (found) => {
    if (found.length === 1) return encodeURIComponent(found);
    const character = String.fromCharCode(Number.parseInt(found.slice(1), 16));
    return /[\w~-]/.test(character) ? character : found.toUpperCase();
  });
}

/** For a path whose only ambiguity is `%2f`: the folder that holds the first segment with one. */
export function folderOfEncodedSlash(path: string): string | undefined {
  const first = path.search(/%2f/i);
  if (first < 0 || normalisePath(path.replace(/%2f/gi, "/")) === undefined) return undefined;
  return normalisePath(path.slice(0, path.lastIndexOf("/", first) + 1));
}

function isPlainSegment(segment: string): boolean {
  try {
    // Some servers fold look-alikes, such as the full-width slash, after decoding.
    const decoded = decodeURIComponent(segment).normalize("NFKC");
    return segment.length <= MAX_SEGMENT_LENGTH && !UNSAFE_ONCE_DECODED.test(decoded);
  } catch {
    return false;
  }
}

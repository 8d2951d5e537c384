import { EntryError, type HostPattern, parseHostPattern, parseRange } from "./host-pattern.js";
import { MACHINE_HOST } from "./spec.js";
import { formatTarget, parsePort, TLS_PORT } from "./target.js";

/** File extensions of allowlists. None is a public top-level domain, but a private domain may use one. */
export const FILE_ENDING = /\.(txt|list|lst|conf|cfg)$/i;

/**
 * Words by which other tools' lists and people refuse a host. Read as a host, each would leave the host beside it allowed.
 */
export const REFUSING_WORD =
  /^(?:acl|dstdomain|http_access|deny|denied|denylist|block|blocked|blocklist|blacklist|blackhole|reject|rejected|reject-drop|refuse|refused|drop|forbid|forbidden|disallow|disallowed|ban|banned|exclude|excluded|except|disabled|no|not|never|false|off|rem)$/i;

/** One allowlist entry. */
export interface Rule extends HostPattern {
  /** The canonical spelling: two entries mean the same exactly when their texts are equal. */
  text: string;
  effect: "allow" | "deny";
  /** `undefined` is every port. */
  port: number | undefined;
}

export const MAX_ENTRY_LENGTH = 1024;

export const SCHEME_PORTS: ReadonlyMap<string, number> = new Map(
  Object.entries({ http: 80, https: 443, ws: 80, wss: 443 }),
);
const RANGE =
  /^(?:\[([^\]/]*:[^\]/]*)\]\/(\d+)|\[([^\]/]*:[^\]/]*)\/(\d+)\]|([\d.]+|[\da-f.]*:[\da-f.]*:[\da-f:.]*)\/(\d+))(?::(.*))?$/i;
const HOST_AND_PORT = /^(\[[^\]]*\]|[^:]*):([^:]*)$/;
/** Keywords of an allowlist, which must never be read as hosts. */
const WORDS: readonly string[] = ["none", "auto"];

interface HostAndPort extends HostPattern {
  port: number | undefined;
  schemePort?: number;
}

export function parseRule(written: string): Rule {
  const entry = written.trim();
  if (entry.length > MAX_ENTRY_LENGTH) {
    throw new EntryError(`it is longer than ${MAX_ENTRY_LENGTH} characters`, "Put each entry on a line of its own.");
  }
  const effect = entry.startsWith("!") ? "deny" : "allow";
  const { kind, host, port: named, schemePort } = parseHostAndPort(effect === "deny" ? entry.slice(1) : entry);
  // `!https://host` refuses the host on every port, so only an allow entry takes its port from the scheme.
  const port = effect === "deny" ? named : (named ?? schemePort ?? (kind === "machine" ? undefined : TLS_PORT));
  if (port === undefined && WORDS.includes(host) && kind === "exact") throw notAList();
  const showsPort = port !== undefined && (port !== TLS_PORT || effect === "deny" || needsPort(host));
  const text = `${effect === "deny" ? "!" : ""}${formatPattern({ kind, host })}${showsPort ? `:${port}` : ""}`;
  return { text, effect, kind, host, port };
}

/** The narrowest entry that allows a canonical host. */
export function entryFor(host: string, port: number = TLS_PORT): string {
  const entry = formatTarget({ host, port });
  return port === TLS_PORT && !needsPort(host) ? entry.slice(0, entry.lastIndexOf(":")) : entry;
}

/** Without a port, these names would mean the whole machine, a keyword, a file or another tool's syntax. */
function needsPort(host: string): boolean {
  return (
    host === MACHINE_HOST ||
    WORDS.includes(host) ||
    FILE_ENDING.test(host) ||
    REFUSING_WORD.test(host) ||
    host.startsWith("-")
  );
}

function formatPattern({ kind, host }: HostPattern): string {
  if (kind === "suffix") return `.${host}`;
  return host.includes(":") ? host.replace(/^[^/]+/, "[$&]") : host;
}

function parseHostAndPort(text: string): HostAndPort {
  if (text === "") throw new EntryError("it names no host", "Write ! directly before a host, as in !example.com.");
  if (WORDS.includes(text.toLowerCase()) || /^(?:preset:|@)/i.test(text)) throw notAList();
  const range = text.includes("/") ? RANGE.exec(text) : null;
  if (range) {
    const [address = "", length = ""] = range.slice(1, 7).filter((part) => part !== undefined);
    return { ...parseRange(address, length), port: portOf(range[7]) };
  }
  const [, scheme, authority = "", rest = ""] = /^(?:([a-z][a-z\d+.-]*):\/\/)?([^/?#]*)(.*)$/is.exec(text) ?? [];
  const parsed = parseAuthority(authority);
  const schemePort = scheme === undefined ? undefined : SCHEME_PORTS.get(scheme.toLowerCase());
  if (scheme !== undefined && schemePort === undefined && parsed.port === undefined) {
    throw new EntryError("its scheme has no known port", `Name the port instead, as in ${formatPattern(parsed)}:22.`);
  }
  if (rest !== "" && rest !== "/") throw pathRefused(parsed, parsed.port ?? schemePort);
  return { ...parsed, schemePort };
}

function parseAuthority(authority: string): HostAndPort {
  if (authority.includes("@")) {
    throw new EntryError("it holds a user name or password", "Leave out everything up to the @.");
  }
  const [, host = authority, port] = HOST_AND_PORT.exec(authority) ?? [];
  return { ...parseHostPattern(host), port: portOf(port) };
}

function portOf(text: string | undefined): number | undefined {
  const port = text === undefined ? undefined : parsePort(text);
  if (text !== undefined && port === undefined) {
    throw new EntryError("its port is not a number from 1 to 65535", "Write one entry a port, as in example.com:22.");
  }
  return port;
}

function pathRefused(pattern: HostPattern, port: number = TLS_PORT): EntryError {
  const host = formatPattern(pattern) + (port === TLS_PORT && !needsPort(pattern.host) ? "" : `:${port}`);
  return new EntryError(
    "it has a path, which an entry would not enforce",
    `Write ${host} for the whole host, or limit the paths with --allow-request 'GET ${host}/PATH/**'.`,
  );
}

function notAList(): EntryError {
  return new EntryError("a host is needed here, not a list", "Name each host, as in api.example.com.");
}

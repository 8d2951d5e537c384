import { domainToASCII } from "node:url";
import { parseAddress } from "./address.js";

export const TLS_PORT = 443;
export const HTTP_PORT = 80;

/** Where a connection is going, in the canonical form that is checked, logged and dialled. */
export interface Target {
  /** A lower-case ASCII name with no trailing dot, or an address (IPv6 without brackets). */
  host: string;
  port: number;
  isAddress: boolean;
}

const MAX_NAME_LENGTH = 253;
/** Enough for the longest name written in Unicode. Longer text is refused without parsing. */
const MAX_TEXT_LENGTH = 1024;
const NAME = /^[\w-]{1,63}(?:\.[\w-]{1,63})*$/;
const UNICODE_NAME = /^[\w.\u{a1}-\u{10ffff}-]+$/u;
/** Resolvers read such a name as an address: `0x7f.1`, `2130706433`. */
const ENDS_IN_NUMBER = /(?:^|\.)(?:\d+|0x[0-9a-f]*)$/;
const AUTHORITY = /^(\[[^\]]*\]|[^:]*)(?::(\d+))?$/;

/** The canonical form of a name or an address, with or without brackets. */
export function parseHost(text: string): string | undefined {
  if (text.length > MAX_TEXT_LENGTH) return undefined;
  if (text.includes(":")) return parseAddress(text.startsWith("[") && text.endsWith("]") ? text.slice(1, -1) : text);
  return parseName(text) ?? parseAddress(text);
}

function parseName(text: string): string | undefined {
  const isAscii = !/[^ -~]/.test(text);
  if (!isAscii && !UNICODE_NAME.test(text)) return undefined;
  const ascii = isAscii ? text.toLowerCase() : domainToASCII(text);
  const name = ascii.endsWith(".") ? ascii.slice(0, -1) : ascii;
  return name.length <= MAX_NAME_LENGTH && NAME.test(name) && !ENDS_IN_NUMBER.test(name) ? name : undefined;
}

export function parsePort(text: string): number | undefined {
  return /^[1-9]\d{0,4}$/.test(text) && Number(text) <= 65_535 ? Number(text) : undefined;
}

/** Reads `host:port` or `[address]:port`. Without `defaultPort`, the port is required. */
export function parseTarget(authority: string, defaultPort?: number): Target | undefined {
  const [, hostText = "", portText] = AUTHORITY.exec(authority) ?? [];
  const host = parseHost(hostText);
  const port = portText === undefined ? defaultPort : parsePort(portText);
  return host === undefined || port === undefined ? undefined : { host, port, isAddress: isAddress(host) };
}

/** For a canonical host. */
export function isAddress(host: string): boolean {
  return host.includes(":") || ENDS_IN_NUMBER.test(host);
}

export function formatTarget({ host, port }: Pick<Target, "host" | "port">): string {
  return `${host.includes(":") ? `[${host}]` : host}:${port}`;
}

/** As in a URL or a Host header: without the scheme's default port. */
export function authorityOf(target: Target, isSecure: boolean): string {
  return formatTarget(target).replace(isSecure ? /:443$/ : /:80$/, "");
}

export function isLoopbackName(host: string): boolean {
  return host === "localhost" || host.endsWith(".localhost");
}

/** For a canonical name, address or range. */
export function isLoopback(host: string): boolean {
  return isLoopbackName(host) || host === "::1" || /^127\.[\d./]+$/.test(host);
}

/** Names that lead to the user's machine or to the gateway's own. Only an entry that spells one out allows it. */
export function isLocalName(host: string): boolean {
  return (
    isLoopbackName(host) || (host.endsWith(".internal") && /\.(?:docker|containers|lima|orb)\.internal$/.test(host))
  );
}

import type { IncomingMessage } from "node:http";

export type Header = [name: string, value: string];

/** These headers apply to one hop only, so the gateway writes its own. */
const HOP_BY_HOP = new Set([
  "connection",
  "expect",
  "http2-settings",
  "keep-alive",
  "proxy-authenticate",
  "proxy-authorization",
  "proxy-connection",
  "trailer",
  "transfer-encoding",
  "upgrade",
]);

export const WEBSOCKET_UPGRADE: Header[] = [
  ["Connection", "Upgrade"],
  ["Upgrade", "websocket"],
];

/** These headers make a server act on a method, path or host other than the one that was checked. */
const OVERRIDE =
  /^x.(http.method(.override)?|method.override|(original|rewrite).ur[il]|(forwarded.|original.)?host)$|^forwarded$/i;

/** These describe a body's exact bytes. */
const OF_THE_BYTES = /^(content-(encoding|md5|digest|range)|(repr-)?digest|etag|last-modified|accept-ranges)$/i;

/** Headers in their order and spelling. Names are matched in any case. */
export class HeaderList {
  list: Header[];

  constructor(list: Header[]) {
    this.list = list;
  }

  /** Repeated headers are joined with commas. */
  get(name: string): string | undefined {
    const found = this.list.filter(([other]) => other.toLowerCase() === name.toLowerCase());
    return found.length > 0 ? found.map(([, value]) => value).join(", ") : undefined;
  }

  set(name: string, value: string): void {
    this.delete(name);
    this.list.push([name, value]);
  }

  delete(name: string): void {
    this.list = this.list.filter(([other]) => other.toLowerCase() !== name.toLowerCase());
  }

  copy(): HeaderList {
    return new HeaderList([...this.list]);
  }

  get hasOverride(): boolean {
    return this.list.some(([name]) => OVERRIDE.test(name));
  }

  /** Drops the headers that describe a body, when another has taken its place. */
  forgetBody(): void {
    this.list = this.list.filter(([name]) => !OF_THE_BYTES.test(name));
  }
}

/** Node lists raw headers as name, value, name, value. */
export function pairsOf(raw: string[]): Header[] {
  const pairs: Header[] = [];
  for (let at = 0; at < raw.length; at += 2) pairs.push([raw[at], raw[at + 1]] as Header);
  return pairs;
}

/** The reverse of `pairsOf`. It runs for each request, and V8's `flat` is slow. */
export function rawOf(headers: Header[]): string[] {
  const raw: string[] = [];
  for (const [name, value] of headers) raw.push(name, value);
  return raw;
}

/** The headers that are meant for the far end, in their order and spelling. */
export function endToEnd(raw: string[], except: string[] = []): Header[] {
  const all = new HeaderList(pairsOf(raw));
  const dropped = new Set([...(all.get("connection") ?? "").toLowerCase().split(/\s*,\s*/), ...except]);
  return all.list.filter(([spelling]) => {
    const name = spelling.toLowerCase();
    return !HOP_BY_HOP.has(name) && !dropped.has(name) && !name.startsWith(":");
  });
}

/** Any other upgrade, such as h2c, would carry requests that nobody checks. */
export function isWebSocket({ headers }: IncomingMessage): boolean {
  return headers.upgrade?.toLowerCase() === "websocket";
}

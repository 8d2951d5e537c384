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
const USUALLY_WITHOUT_BODY = new Set(["GET", "HEAD", "DELETE", "OPTIONS"]);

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

  /** Makes the headers fit a body that has taken the place of theirs. */
  describe(body: Buffer): void {
    this.list = this.list.filter(([name]) => !OF_THE_BYTES.test(name));
    this.set("Content-Length", String(body.length));
  }
}

/** The headers that are meant for the far end, in their order and spelling. */
export function endToEnd({ rawHeaders, headers }: IncomingMessage, except: string[] = []): Header[] {
  const namedInConnection = (headers.connection ?? "").toLowerCase().split(/\s*,\s*/);
  const dropped = new Set([...namedInConnection, ...except]);
  const kept: Header[] = [];
  for (let index = 0; index < rawHeaders.length; index += 2) {
    const [name = "", value = ""] = rawHeaders.slice(index, index + 2);
    if (!HOP_BY_HOP.has(name.toLowerCase()) && !dropped.has(name.toLowerCase())) kept.push([name, value]);
  }
  return kept;
}

/** The framing headers that make the server read the body as our parser did, or nothing if that is ambiguous. */
export function framing({ headers, method = "", httpVersion }: IncomingMessage): Header[] | undefined {
  const { "transfer-encoding": encoding, "content-length": length } = headers;
  if (encoding !== undefined) {
    const isChunked = encoding.toLowerCase() === "chunked" && length === undefined && httpVersion === "1.1";
    return isChunked ? [["Transfer-Encoding", "chunked"]] : undefined;
  }
  if (length === undefined && USUALLY_WITHOUT_BODY.has(method)) return [];
  return [["Content-Length", String(BigInt(length ?? 0))]];
}

export function hasBody({ headers }: IncomingMessage): boolean {
  return headers["transfer-encoding"] !== undefined || Number(headers["content-length"]) > 0;
}

/** Any other upgrade, such as h2c, would carry requests that nobody checks. */
export function isWebSocket({ headers }: IncomingMessage): boolean {
  return headers.upgrade?.toLowerCase() === "websocket";
}

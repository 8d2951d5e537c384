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

/** Validates an HTTP request, finds its destination, and collects what the gate needs to decide on it. */
import type { IncomingMessage } from "node:http";
import { type Attempt, factsOf } from "../admission/connection.js";
import type { RefusalFacts } from "../admission/refusal.js";
import type { Context, Entrance } from "../context.js";
import { Body } from "../filters/body.js";
import type { HttpFilter } from "../filters/filter.js";
import { HTTP_PORT, parseTarget, type Reason, type Target, TLS_PORT } from "../policy/index.js";
import { needsServerName } from "../tunnel.js";
import { endToEnd, framing, type Header, HeaderList, hasBody, isWebSocket } from "./headers.js";

export interface Destination {
  target: Target;
  /** Whether the request goes upstream over verified TLS. */
  isSecure: boolean;
  /** The Host header. */
  authority: string;
  /** As the client wrote it, with its query. */
  path: string;
}

export interface OutgoingRequest extends Destination {
  method: string;
  headers: HeaderList;
  /** The Content-Length or Transfer-Encoding of the body as it came. */
  framing: Header[];
  body: Body;
  isWebSocket: boolean;
}

export interface CheckedRequest {
  attempt: Attempt;
  request: OutgoingRequest;
  /** Those that cover its target. */
  filters: HttpFilter[];
}

const ABSOLUTE_URL = /^(https?):\/\/([^/?#]*)(.*)$/i;
const VISIBLE_ASCII = /^[!-~]+$/;

export function checkRequest(
  { inspection }: Context,
  entrance: Entrance,
  request: IncomingMessage,
): CheckedRequest | RefusalFacts {
  const destination = destinationOf(request, entrance);
  if ("reason" in destination) return destination;
  const { target, path } = destination;
  const method = request.method ?? "";
  const attempt: Attempt = { via: entranceFacts(entrance).via, target };
  const refusal = (reason: Reason): RefusalFacts => factsOf(attempt, { reason });
  const bodyFraming = framing(request);
  // TRACE echoes the request, with any secret or proxy password that the gateway added.
  if (!bodyFraming || method === "TRACE") return refusal("malformed");
  const filters = inspection?.filtersFor(target) ?? [];
  if (filters.length > 0) {
    attempt.request = { method, path, details: {} };
    // A server that ignores such a body would read it as the next request.
    if (hasBody(request) && ["GET", "HEAD", "OPTIONS"].includes(method)) return refusal("malformed");
  }
  const outgoing: OutgoingRequest = {
    ...destination,
    method,
    headers: new HeaderList(endToEnd(request, ["host", "content-length"])),
    framing: bodyFraming,
    body: new Body(hasBody(request) ? request : undefined, request.headers["content-encoding"]),
    isWebSocket: isWebSocket(request) && method === "GET" && !hasBody(request),
  };
  return { attempt, request: outgoing, filters };
}

export function entranceFacts(entrance: Entrance): Omit<RefusalFacts, "reason"> {
  if (entrance.kind !== "tunnel") return { via: "http", host: "" };
  const { via, target } = entrance.tunnel.attempt;
  return { via, host: target.host, port: target.port };
}

/** A request names its host in up to three places: the tunnel, the URL and the Host header. They must agree. */
function destinationOf(request: IncomingMessage, entrance: Entrance): Destination | RefusalFacts {
  const { isHttps, urlAuthority, path } = splitUrl(request.url ?? "");
  const isSecure = entrance.kind === "tunnel" ? entrance.isSecure : isHttps;
  const hostHeaders = request.headersDistinct.host ?? [];
  const authority = hostHeaders[0] ?? urlAuthority ?? "";
  const inUrl = urlAuthority === undefined ? undefined : read(urlAuthority, isSecure ? TLS_PORT : HTTP_PORT);
  const target = entrance.kind === "tunnel" ? entrance.tunnel.attempt.target : (inUrl ?? read(authority, HTTP_PORT));

  const refusal = (reason: Reason): RefusalFacts => {
    const host = target?.host ?? urlAuthority ?? authority;
    return { via: entranceFacts(entrance).via, host, port: target?.port, reason };
  };
  const hasUsableUrl = urlAuthority === undefined ? entrance.kind !== "proxy" : inUrl !== undefined;
  if (!target || !hasUsableUrl || hostHeaders.length > 1 || !/^\/[^#]*$/.test(path)) return refusal("malformed");
  const names = [authority, urlAuthority ?? authority].map((text) => read(text, target.port));
  if (!names.every((name) => name?.host === target.host && name.port === target.port)) return refusal("host-mismatch");
  if (entrance.kind === "direct" && (isSecure || target.port !== HTTP_PORT)) return refusal("host-mismatch");
  if (!isSecure && target.port === TLS_PORT && needsServerName(target)) return refusal("sni-mismatch");
  return { target, isSecure, authority, path };
}

/** A URL parser would normalise the path, and request rules must see it as it was written. */
function splitUrl(url: string): { isHttps: boolean; urlAuthority: string | undefined; path: string } {
  const [, scheme, urlAuthority, rest = url] = ABSOLUTE_URL.exec(url) ?? [];
  const path = scheme && !rest.startsWith("/") ? `/${rest}` : rest;
  return { isHttps: scheme?.toLowerCase() === "https", urlAuthority, path };
}

function read(authority: string, defaultPort: number): Target | undefined {
  return VISIBLE_ASCII.test(authority) ? parseTarget(authority, defaultPort) : undefined;
}

/** Validates an HTTP request, finds its destination, and collects what the gate needs to decide on it. */
import type { Readable } from "node:stream";
import { type Attempt, factsOf } from "../admission/connection.js";
import type { RefusalFacts } from "../admission/refusal.js";
import type { Context, Entrance } from "../context.js";
import { Body } from "../filters/body.js";
import type { HttpFilter } from "../filters/filter.js";
import { HTTP_PORT, parseTarget, type Reason, type Target, TLS_PORT } from "../policy/index.js";
import { namesTarget, needsServerName } from "../tunnel.js";
import type { Header, HeaderList } from "./headers.js";

/** A request as it was parsed, from either version of HTTP. */
export interface RequestHead {
  method: string;
  url: string;
  /** Each Host header, and HTTP/2's `:authority`. */
  hosts: string[];
  /** Those for the far end, without Host and Content-Length. */
  headers: HeaderList;
  /** The Content-Length, or "unknown" for a body that runs until the client ends it. */
  length: string | undefined;
  /** False if it breaks a rule of its version of HTTP, so that a server might read it differently. */
  isSound: boolean;
  body: Readable | undefined;
  isWebSocket: boolean;
}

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

export const NEVER_WITH_BODY: readonly string[] = ["GET", "HEAD", "OPTIONS"];
const ABSOLUTE_URL = /^(https?):\/\/([^/?#]*)(.*)$/i;
const VISIBLE_ASCII = /^[!-~]+$/;

export function checkRequest(
  { inspection, heldBytes }: Context,
  entrance: Entrance,
  request: RequestHead,
): CheckedRequest | RefusalFacts {
  const destination = destinationOf(request, entrance);
  if ("reason" in destination) return destination;
  const { target, isSecure, authority, path } = destination;
  const { method, headers, isWebSocket } = request;
  const attempt: Attempt = { via: entranceFacts(entrance).via, target };
  const refusal = (reason: Reason): RefusalFacts => factsOf(attempt, { reason });
  // TRACE echoes the request, with any secret or proxy password that the gateway added.
  if (!request.isSound || method === "TRACE") return refusal("malformed");
  const filters = inspection?.filtersFor(target) ?? [];
  if (filters.length > 0) {
    attempt.request = { method, path, details: {} };
    // A server that ignores such a body would read it as the next request.
    if (request.body && NEVER_WITH_BODY.includes(method)) return refusal("malformed");
  }
  const body = new Body(heldBytes, request.body, headers.get("content-encoding"));
  const outgoing = {
    target,
    isSecure,
    authority,
    path,
    method,
    headers,
    framing: framingOf(request),
    body,
    isWebSocket,
  };
  return { attempt, request: outgoing, filters };
}

/** The headers that make a server read the body as our parser did. */
function framingOf({ method, length }: RequestHead): Header[] {
  if (length === "unknown") return [["Transfer-Encoding", "chunked"]];
  if (length === undefined && (NEVER_WITH_BODY.includes(method) || method === "DELETE")) return [];
  return [["Content-Length", String(BigInt(length ?? 0))]];
}

export function entranceFacts(entrance: Entrance): Omit<RefusalFacts, "reason"> {
  if (entrance.kind !== "tunnel") return { via: "http", host: "" };
  const { via, target } = entrance.tunnel.attempt;
  return { via, host: target.host, port: target.port };
}

/** A request names its host in up to three places: the tunnel, the URL and the Host header. They must agree. */
function destinationOf(request: RequestHead, entrance: Entrance): Destination | RefusalFacts {
  const { isHttps, urlAuthority, path } = splitUrl(request.url);
  const isSecure = entrance.kind === "tunnel" ? entrance.isSecure : isHttps;
  const hostHeaders = request.hosts;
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
  const asked = entrance.kind === "tunnel" ? entrance.tunnel.attempt : { target };
  const agrees = (name: Target | undefined): boolean => name?.port === target.port && namesTarget(name.host, asked);
  if (!names.every(agrees)) return refusal("host-mismatch");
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

/**
 * What a filter is given, and what it may do. A filter sees each HTTP request to the hosts that it covers, over TLS
 * or not, and cannot tell HTTP/1.1 from HTTP/2. If it throws, the request is refused. docs/gateway.md has the rules.
 */
import type { CustomAnswer } from "../admission/refusal.js";
import type { HeaderList } from "../http/headers.js";
import { parseRule, type Reason, type Target } from "../policy/index.js";
import { RuleIndex } from "../policy/policy.js";
import type { FilterEntry, RequestDetails } from "../protocol/records.js";
import type { Body } from "./body.js";

/** A hook returns a refusal, or nothing to let the message go on with any changes that it made. */
export type FilterResult = FilterRefusal | undefined;

export interface HttpFilter {
  covers(target: Target): boolean;
  /** Called before anything is dialled, and before placeholders are swapped for secrets. */
  request?(request: FilterRequest): FilterResult | Promise<FilterResult>;
  /** Called before the client sees the head. `request` is the object that `request()` got, so it can key a WeakMap. */
  response?(response: FilterResponse, request: FilterRequest): FilterResult | Promise<FilterResult>;
  /** Called as the gateway stops. It is the last chance to write a record: `onEnd` may come too late for that. */
  stop?(): void;
}

export interface FilterRequest {
  readonly target: Target;
  /** Whether it goes upstream over verified TLS. */
  readonly isSecure: boolean;
  /** Its response has status 101 and no body. The messages that follow are relayed unread. */
  readonly isWebSocket: boolean;
  method: string;
  /** As the client wrote it, with its query. `normalisePath` tells whether servers agree on how to read it. */
  path: string;
  /** Without the headers that the gateway writes itself: Host, Content-Length and those for one hop. */
  readonly headers: HeaderList;
  readonly body: Body;
  /** Adds fields to the request's `decision` record, whether it is allowed or refused. */
  note(details: RequestDetails): void;
  /** `listener` is called once, however the exchange ends, and after each observer of a body has ended. */
  onEnd(listener: (outcome: Outcome) => void): void;
  /** Cuts an exchange that is under way, and records the refusal. */
  cut(refusal: FilterRefusal): void;
}

export interface FilterResponse {
  status: number;
  /** Empty over HTTP/2. */
  phrase: string;
  readonly headers: HeaderList;
  readonly body: Body;
  /** `listener` may change the headers that follow the body, before the client sees them. */
  onTrailers(listener: (trailers: HeaderList) => void): void;
}

export interface Outcome {
  /** Whether any of the request may have reached the server. */
  wasSent: boolean;
  /** The server's status, if it answered. */
  status?: number;
  /** Absent if the whole response was passed on. */
  error?: unknown;
}

export interface FilterRefusal {
  reason: Reason;
  /** A clause, for the client, the record and the summary. By default, the reason's own in `policy/explain.ts`. */
  why?: string;
  /** Replaces the plain-text 403, for a client that shows only errors in its own format. */
  answer?: CustomAnswer;
}

export interface FilterServices {
  /** Writes a record of the filter's own. Resolves once it is in the log. If it cannot be, the gateway stops. */
  record(entry: FilterEntry): Promise<void>;
  /**
   * Makes a request of the gateway's own. It passes the gate, is recorded and gets secrets for its placeholders, but
   * no other filter sees it. Redirects are not followed. Rejects if it is refused, fails or is too large.
   */
  fetch(request: SideRequest): Promise<SideResponse>;
}

export interface SideRequest {
  target: Target;
  isSecure: boolean;
  /** GET by default. */
  method?: string;
  path: string;
  headers?: [string, string][];
  body?: Buffer;
  /** The cap on the response's body, once decompressed. */
  maxBytes: number;
}

export interface SideResponse {
  status: number;
  headers: HeaderList;
  body: Buffer;
}

/** A `covers` for canonical allowlist entries. */
export function covering(hosts: string[]): (target: Target) => boolean {
  const index = new RuleIndex(hosts.map((entry) => parseRule(entry)));
  return (target) => index.covers(target);
}

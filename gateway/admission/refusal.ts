/** Refusals, and how the sandbox is told of a refusal or a fault. */
import { describeFault, isTimeout } from "../outbound/faults.js";
import { explainRefusal, refusalMessage } from "../policy/index.js";
import type { DecisionEntry } from "../protocol/records.js";
import type { Wire } from "../streams/wire.js";

export type RefusalFacts = Omit<DecisionEntry, "type" | "id" | "decision">;

const MAX_TEXT = 300;
const MAX_WHY = 1000;

/** A response that a filter sends in place of the plain-text 403. */
export interface CustomAnswer {
  status: number;
  /** Replaces the status line's words over HTTP/1.1, for a client that shows nothing else. */
  phrase?: string;
  type: string;
  body: string | Buffer;
  headers?: [string, string][];
}

/** The gateway refused a connection or request, as opposed to failing to reach its host. */
export class Refusal extends Error {
  readonly facts: RefusalFacts;
  readonly answer: CustomAnswer | undefined;

  constructor(facts: RefusalFacts, answer?: CustomAnswer) {
    super(facts.reason);
    // A host that could not be parsed may hold a password before an @, or a query after a ?. Log neither.
    const host = facts.host.slice(facts.host.lastIndexOf("@") + 1).replace(/\?.*/s, "");
    this.facts = { ...facts, host: host.slice(0, MAX_TEXT) };
    // A filter's words may quote the sandbox, and are shown on the user's terminal.
    if (facts.why) this.facts.why = facts.why.replace(/[^ -~]/g, "?").slice(0, MAX_WHY);
    this.answer = answer;
  }
}

/** The protocol in which the client can be told of a refusal at this point. */
export type ClientProtocol = "http" | "tls" | "raw";

interface HttpAnswer {
  status: number;
  phrase: string;
  headers: [string, string][];
  body: string | Buffer;
}

const TEXT = "text/plain; charset=utf-8";
const TLS_ALERTS = { accessDenied: 49, internalError: 80 };

export function rejectClient(client: Wire, protocol: ClientProtocol, cause: unknown): void {
  if (protocol === "tls") client.write(tlsAlert(cause));
  if (protocol === "http") {
    const { status, phrase, headers, body } = httpAnswer(cause);
    client.write(Buffer.concat([responseHead(status, phrase, headers), Buffer.from(body)]));
  }
  client.close();
}

export function responseHead(status: number, phrase: string, headers: [string, string][]): Buffer {
  const lines = headers.map(([name, value]) => `${name}: ${value}\r\n`);
  return Buffer.from(`HTTP/1.1 ${status} ${phrase}\r\n${lines.join("")}\r\n`, "latin1");
}

/** Many clients show only the status line of a failed CONNECT, so the reason is there too. */
export function httpAnswer(cause: unknown): HttpAnswer {
  if (!(cause instanceof Refusal)) {
    const fault = describeFault(cause);
    const body = `harness could not reach the host: ${fault}\n`;
    const status = isTimeout(cause) ? 504 : 502;
    return answer(`Not reached by harness: ${fault}`, ["X-Harness-Error", fault], { status, type: TEXT, body });
  }
  const { reason } = cause.facts;
  const { why, entry } = explainRefusal(cause.facts);
  const fix = entry ? `The user can allow it with: --egress ${entry}\n` : "";
  const body = `${refusalMessage({ reason, why })}\n${fix}`;
  const plain = { status: reason === "overloaded" ? 503 : 403, type: TEXT, body };
  const phrase = cause.answer?.phrase?.replace(/[^ -~]/g, "?").slice(0, MAX_WHY) ?? `Refused by harness: ${reason}`;
  return answer(phrase, ["X-Harness-Reason", reason], cause.answer ?? plain);
}

function answer(phrase: string, cause: [string, string], content: CustomAnswer): HttpAnswer {
  const { status, type, body } = content;
  const headers: [string, string][] = [
    cause,
    ...(content.headers ?? []),
    ["Content-Type", type],
    ["Content-Length", String(Buffer.byteLength(body))],
    ["Connection", "close"],
  ];
  return { status, phrase, headers, body };
}

function tlsAlert(cause: unknown): Buffer {
  const fatalAlertRecord = [21, 3, 3, 0, 2, 2];
  return Buffer.from([
    ...fatalAlertRecord,
    cause instanceof Refusal ? TLS_ALERTS.accessDenied : TLS_ALERTS.internalError,
  ]);
}

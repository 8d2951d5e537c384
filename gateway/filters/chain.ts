/** Takes one request and its response through the filters that cover their host. */
import { type Attempt, factsOf } from "../admission/connection.js";
import type { Gate } from "../admission/gate.js";
import { Refusal } from "../admission/refusal.js";
import type { OutgoingRequest } from "../http/request.js";
import { DialError } from "../outbound/faults.js";
import { asRefusal, type Body, BodyError } from "./body.js";
import type { FilterRefusal, FilterRequest, FilterResponse, FilterResult, HttpFilter, Outcome } from "./filter.js";

export class FilterChain {
  readonly #gate: Gate;
  readonly #filters: HttpFilter[];
  readonly #attempt: Attempt;
  readonly #cut: (refusal: Refusal) => void;
  /** Each filter has its own copy of the request's head, so it never sees what a later one adds, such as a secret. */
  readonly #seen = new Map<HttpFilter, FilterRequest>();
  readonly #bodies: Body[] = [];
  readonly #endListeners: ((outcome: Outcome) => void)[] = [];

  constructor(gate: Gate, filters: HttpFilter[], attempt: Attempt, cut: (refusal: Refusal) => void) {
    this.#gate = gate;
    this.#filters = filters;
    this.#attempt = attempt;
    this.#cut = cut;
  }

  /** Returns the request to send. Rejects with a `Refusal` that is already recorded. */
  async request(original: OutgoingRequest): Promise<OutgoingRequest> {
    if (this.#filters.length === 0) return original;
    await this.#gate.screen(this.#attempt);
    this.#bodies.push(original.body);
    let request: OutgoingRequest & FilterRequest = {
      note: (details) => Object.assign(this.#attempt.request?.details ?? {}, details),
      onEnd: (listener) => this.#endListeners.push(listener),
      cut: (refusal) => this.#cut(this.#refusalFrom(refusal)),
      // Last, because V8 gives an object a new shape each time that keys follow a leading spread.
      ...original,
    };
    for (const filter of this.#filters) {
      request = { ...request, headers: request.headers.copy() };
      this.#seen.set(filter, request);
      const refusal = await resultOf(() => filter.request?.(request));
      if (refusal) throw await this.#gate.refuse(this.#refusalFrom(refusal));
    }
    return request;
  }

  /** Changes `response` in place. Returns a `Refusal`, which the caller must record, if a filter makes one. */
  async response(response: FilterResponse): Promise<Refusal | undefined> {
    this.#bodies.push(response.body);
    for (const [filter, request] of [...this.#seen].reverse()) {
      const refusal = await resultOf(() => filter.response?.(response, request));
      if (refusal) return this.#refusalFrom(refusal);
    }
    return undefined;
  }

  /** Tells the filters how the exchange ended. If one throws, the others are still told. */
  async end(outcome: Outcome): Promise<void> {
    await Promise.allSettled(this.#bodies.splice(0).map((body) => body.close(outcome.error)));
    await Promise.allSettled(this.#endListeners.splice(0).map(async (listener) => listener(outcome)));
  }

  #refusalFrom({ reason, why, answer }: FilterRefusal): Refusal {
    return new Refusal({ ...factsOf(this.#attempt, { reason }), rule: undefined, why }, answer);
  }
}

/** A filter that fails refuses. A fault of the network is passed on as it is, since the client may try again. */
async function resultOf(hook: () => FilterResult | Promise<FilterResult>): Promise<FilterResult> {
  try {
    return await hook();
  } catch (error) {
    if (error instanceof BodyError) return asRefusal(error);
    if (error instanceof Refusal) {
      const { host, reason } = error.facts;
      return { reason: "filter-failed", why: `checking it takes a request to ${host}, which was refused (${reason})` };
    }
    if (isNetworkFault(error)) throw error;
    return { reason: "filter-failed" };
  }
}

/** Node's sockets and TLS throw a plain `Error` with a code. A mistake in a filter is a `TypeError` or the like. */
function isNetworkFault(error: unknown): boolean {
  return error instanceof DialError || (error instanceof Error && error.name === "Error" && "code" in error);
}

/** The upstream half of an exchange. Every HTTP request that leaves the gateway is filtered, admitted and sent here. */
import { type AdmittedConnection, addressOf, type Clearance } from "../admission/connection.js";
import type { Gate } from "../admission/gate.js";
import { Refusal } from "../admission/refusal.js";
import type { Context } from "../context.js";
import { Body, type HeldBytes } from "../filters/body.js";
import { FilterChain } from "../filters/chain.js";
import type { FilterResponse } from "../filters/filter.js";
import type { Wire } from "../streams/wire.js";
import { type Header, HeaderList } from "./headers.js";
import type { ServerReply } from "./link.js";
import type { CheckedRequest, OutgoingRequest } from "./request.js";
import type { Upstream, UpstreamConnection } from "./upstream.js";

export interface Reply extends FilterResponse {
  /** Complete once the body has ended. */
  trailers(): Header[];
  /** After a 101 response, the connection to the server. */
  upgraded?: Wire;
}

export class Forwarding {
  readonly #gate: Gate;
  readonly #heldBytes: HeldBytes;
  readonly #upstream: Upstream;
  readonly #checked: CheckedRequest;
  readonly #chain: FilterChain;
  #admitted: AdmittedConnection | undefined;
  #connection: UpstreamConnection | undefined;
  #reply: Reply | undefined;
  #wasSent = false;
  #hasEnded = false;
  #cutBy: Error | undefined;
  #onCut: ((cause: Error) => void) | undefined;

  constructor({ gate, heldBytes }: Context, upstream: Upstream, checked: CheckedRequest) {
    this.#gate = gate;
    this.#heldBytes = heldBytes;
    this.#upstream = upstream;
    this.#checked = checked;
    this.#chain = new FilterChain(gate, checked.filters, checked.attempt, (refusal) => this.cut(refusal));
  }

  /** Why the exchange was cut. Report this, and not the stream errors that the cut then causes. */
  get cutBy(): Error | undefined {
    return this.#cutBy;
  }

  /** Resolves with the filtered response, once its head is there. `tunnel` is the clearance of the client's tunnel. */
  async send(tunnel?: Clearance): Promise<Reply> {
    const request = await this.#chain.request(this.#checked.request);
    if (this.#cutBy) throw this.#cutBy instanceof Refusal ? await this.#gate.refuse(this.#cutBy) : this.#cutBy;
    const { replacement } = request.body;
    if (replacement) {
      request.headers.forgetBody();
      request.framing = [["Content-Length", String(replacement.length)]];
    }
    const reply = replyFrom(await this.#forward(request, tunnel), this.#heldBytes);
    this.#reply = reply;
    if (this.#admitted && this.#checked.attempt.request) this.#admitted.status = reply.status;
    const refusal = await this.#chain.response(reply);
    if (refusal) this.cut(refusal);
    if (this.#cutBy) throw this.#cutBy;
    if (reply.body.replacement) {
      reply.headers.forgetBody();
      reply.headers.set("Content-Length", String(reply.body.replacement.length));
    }
    return reply;
  }

  /** Does nothing after the end, when the connection may be carrying another request. */
  cut(cause: Error): void {
    if (this.#hasEnded) return;
    if (cause instanceof Refusal) this.#admitted?.overturn(cause);
    this.#cutBy ??= cause;
    this.#admitted?.cut(cause, this.#isServersFault(cause));
  }

  /** `listener` must end the sandbox's side. */
  whenCut(listener: (cause: Error) => void): void {
    this.#onCut = listener;
  }

  /** Writes the `close` record, and tells the filters. */
  async end(error?: unknown): Promise<void> {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    this.#admitted?.close(error, this.#isServersFault(error));
    if (error) this.#connection?.link.destroy();
    else if (this.#connection) this.#upstream.release(this.#connection);
    await this.#chain.end({ wasSent: this.#wasSent, status: this.#reply?.status, error });
  }

  #isServersFault(error: unknown): boolean {
    return error !== undefined && error === this.#reply?.body.fault;
  }

  async #forward(request: OutgoingRequest, tunnel: Clearance | undefined): Promise<ServerReply> {
    const kept = this.#upstream.take(request);
    this.#connection = kept;
    const admitted = await this.#gate.admit(this.#checked.attempt, kept?.clearance ?? tunnel);
    this.#admitted = admitted;
    admitted.whenCut((cause) => {
      this.#cutBy = cause;
      this.#connection?.link.destroy(cause);
      this.#onCut?.(cause);
    });
    if (this.#cutBy) this.cut(this.#cutBy);
    if (this.#cutBy) throw this.#cutBy;

    if (kept?.link.isOpen && !request.isWebSocket && admitted.address === addressOf(kept.clearance)) {
      admitted.carry(kept.transport);
      this.#wasSent = true;
      const reply = await kept.link.send(request).catch((error: unknown) => {
        // The server may have closed the idle connection just then. Only a request that changes nothing is repeated.
        if (this.#cutBy || !["GET", "HEAD"].includes(request.method) || !request.body.isAbsent) throw error;
      });
      if (reply) return reply;
    }
    kept?.link.destroy();
    this.#connection = await this.#upstream.open(admitted, request);
    if (this.#hasEnded) this.#connection.link.destroy();
    if (this.#cutBy) throw this.#cutBy;
    this.#wasSent = true;
    return this.#connection.link.send(request);
  }
}

function replyFrom(reply: ServerReply, heldBytes: HeldBytes): Reply {
  const { status, phrase, body, trailers, upgraded } = reply;
  const headers = new HeaderList(reply.headers);
  const listeners: ((trailers: HeaderList) => void)[] = [];
  return {
    status,
    phrase,
    upgraded,
    headers,
    body: new Body(heldBytes, body, headers.get("content-encoding")),
    onTrailers: (listener) => listeners.push(listener),
    trailers() {
      const filtered = new HeaderList(trailers());
      for (const listener of listeners) listener(filtered);
      return filtered.list;
    },
  };
}

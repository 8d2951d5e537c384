/** The upstream half of an exchange. Every HTTP request that leaves the gateway is filtered, admitted and sent here. */
import type { IncomingMessage } from "node:http";
import { type AdmittedConnection, addressOf, type Clearance } from "../admission/connection.js";
import type { Gate } from "../admission/gate.js";
import { Refusal } from "../admission/refusal.js";
import { Body } from "../filters/body.js";
import { FilterChain } from "../filters/chain.js";
import type { FilterResponse } from "../filters/filter.js";
import { DialError } from "../outbound/faults.js";
import { describeParentStatus } from "../outbound/parent-proxy.js";
import { endToEnd, HeaderList, isWebSocket } from "./headers.js";
import type { CheckedRequest, OutgoingRequest } from "./request.js";
import { type Link, send, type Upstream } from "./upstream.js";

export interface Reply extends FilterResponse {
  link: Link;
  /** After a 101 response, the bytes that followed its head. */
  upgradeHead?: Buffer;
}

export class Forwarding {
  readonly #gate: Gate;
  readonly #upstream: Upstream;
  readonly #checked: CheckedRequest;
  readonly #chain: FilterChain;
  #admitted: AdmittedConnection | undefined;
  #link: Link | undefined;
  #message: IncomingMessage | undefined;
  #wasSent = false;
  #cutBy: Error | undefined;
  #onCut: (() => void) | undefined;

  constructor(gate: Gate, upstream: Upstream, checked: CheckedRequest) {
    this.#gate = gate;
    this.#upstream = upstream;
    this.#checked = checked;
    this.#chain = new FilterChain(gate, checked.filters, checked.attempt, (refusal) => this.cut(refusal));
  }

  /** Why the exchange was cut, which says more than the errors that follow from it. */
  get cutBy(): Error | undefined {
    return this.#cutBy;
  }

  /** Resolves with the filtered response, once its head is there. `tunnel` is the clearance of the client's tunnel. */
  async send(tunnel?: Clearance): Promise<Reply> {
    const request = await this.#chain.request(this.#checked.request);
    if (this.#cutBy) throw this.#cutBy instanceof Refusal ? await this.#gate.refuse(this.#cutBy) : this.#cutBy;
    const reply = await this.#forward(request, tunnel);
    const refusal = await this.#chain.response(reply);
    if (refusal) this.cut(refusal);
    if (this.#cutBy) throw this.#cutBy;
    if (reply.body.replacement) reply.headers.describe(reply.body.replacement);
    return reply;
  }

  cut(cause: Error): void {
    if (cause instanceof Refusal) this.#admitted?.overturn(cause);
    this.#cutBy ??= cause;
    this.#admitted?.cut(cause);
  }

  /** `listener` must end the sandbox's side. */
  whenCut(listener: () => void): void {
    this.#onCut = listener;
  }

  /** Writes the `close` record, and tells the filters. */
  end(error?: unknown): Promise<void> {
    this.#admitted?.close(error);
    if (error && this.#message?.statusCode === 101) this.#link?.wire.destroy();
    if (error || !this.#message?.readableEnded) this.#link?.stream.destroy();
    return this.#chain.end({ wasSent: this.#wasSent, status: this.#message?.statusCode, error });
  }

  async #forward(request: OutgoingRequest, tunnel: Clearance | undefined): Promise<Reply> {
    const kept = this.#upstream.take(request);
    this.#link = kept;
    const admitted = await this.#gate.admit(this.#checked.attempt, kept?.clearance ?? tunnel);
    this.#admitted = admitted;
    admitted.whenCut((cause) => {
      this.#cutBy = cause;
      this.#link?.stream.destroy(cause);
      this.#onCut?.();
    });
    if (this.#cutBy) this.cut(this.#cutBy);
    if (this.#cutBy) throw this.#cutBy;

    const isUsable = kept?.stream.writable && !request.isWebSocket && admitted.address === addressOf(kept.clearance);
    if (isUsable) {
      admitted.carry(kept.transport);
      const reply = await this.#sendOn(kept, request).catch((error: unknown) => {
        // The server may have closed the idle connection just then. Only a request that changes nothing is repeated.
        if (this.#cutBy || !["GET", "HEAD"].includes(request.method) || request.framing.length > 0) throw error;
      });
      if (reply) return reply;
    }
    kept?.stream.destroy();
    this.#link = await this.#upstream.open(admitted, request, request.isWebSocket);
    if (this.#cutBy) throw this.#cutBy;
    return this.#sendOn(this.#link, request);
  }

  async #sendOn(link: Link, request: OutgoingRequest): Promise<Reply> {
    this.#wasSent = true;
    const [message, upgradeHead] = await new Promise<[IncomingMessage, Buffer?]>((resolve, reject) => {
      const outgoing = send(link, request);
      outgoing.on("error", reject).on("close", () => reject(new DialError("the server closed the connection")));
      outgoing.on("response", (message) => resolve([message.on("error", () => {})]));
      outgoing.on("upgrade", (message, _socket, head) => {
        const isAsked = request.isWebSocket && isWebSocket(message);
        if (!isAsked) return reject(new DialError("the server switched protocols unasked"));
        link.stream.release(head);
        resolve([message, head]);
      });
    });
    this.#message = message;
    const { statusCode: status = 502, statusMessage: phrase = "", headers } = message;
    if (this.#admitted && this.#checked.attempt.request) this.#admitted.status = status;
    // Squid's own error pages may quote the request, with the proxy's password in it.
    if (link.forwarder && (status === 407 || headers["x-squid-error"])) {
      throw new DialError(`parent proxy: ${describeParentStatus(status)}`, status === 504);
    }
    const body = new Body(upgradeHead ? undefined : message, headers["content-encoding"]);
    return { status, phrase, headers: new HeaderList(endToEnd(message)), body, link, upgradeHead };
  }
}

import type { IncomingMessage, ServerResponse } from "node:http";
import { pipeline } from "node:stream/promises";
import { type AdmittedConnection, addressOf } from "../admission/connection.js";
import { httpAnswer, responseHead } from "../admission/refusal.js";
import type { Context, Entrance } from "../context.js";
import { DialError } from "../outbound/faults.js";
import { describeParentStatus } from "../outbound/parent-proxy.js";
import type { WireStream } from "../streams/adapters.js";
import { closeTogether, relay, type Wire } from "../streams/wire.js";
import { endToEnd, type Header, hasBody, isWebSocket, WEBSOCKET_UPGRADE } from "./headers.js";
import { type CheckedRequest, checkRequest } from "./request.js";
import { type Link, send, type Upstream } from "./upstream.js";

/** The sandbox's HTTP connection, on which a request arrived. */
export interface ClientConnection {
  readonly context: Context;
  readonly entrance: Entrance;
  readonly stream: WireStream;
  readonly upstream: Upstream;
  /** Stops parsing HTTP, and returns the raw connection. */
  takeOver(): Wire;
}

interface Reply {
  message: IncomingMessage;
  /** After a 101 response, the bytes that followed its head. */
  upgradeHead?: Buffer;
}

/** One request and its response. Every HTTP request that leaves the gateway is checked, admitted and sent from here. */
export class Exchange {
  readonly #connection: ClientConnection;
  readonly #request: IncomingMessage;
  readonly #response: ServerResponse;
  readonly #isUpgrade: boolean;
  #admitted: AdmittedConnection | undefined;
  #link: Link | undefined;
  #cutBy: Error | undefined;

  constructor(connection: ClientConnection, request: IncomingMessage, response: ServerResponse) {
    this.#connection = connection;
    this.#request = request;
    this.#response = response;
    this.#isUpgrade = isWebSocket(request) && request.method === "GET" && !hasBody(request);
  }

  /** Returns whether the connection may carry another request. */
  async run(): Promise<boolean> {
    const { context, entrance, stream } = this.#connection;
    const abandon = (): void => this.#admitted?.cut(new Error("the client hung up"));
    stream.on("close", abandon);
    try {
      const checked = checkRequest(context, entrance, this.#request);
      if ("reason" in checked) throw await context.gate.refuse(checked);
      const { admitted, link, reply } = await this.#forward(checked);
      admitted.status = checked.attempt.request && reply.message.statusCode;
      if (reply.upgradeHead) return this.#upgrade(admitted, link, reply, checked);
      await this.#respond(link, reply.message, checked);
      admitted.close();
      return this.#settle(link);
    } catch (error) {
      return this.#fail(this.#cutBy ?? error);
    } finally {
      stream.off("close", abandon);
    }
  }

  async #forward(checked: CheckedRequest): Promise<{ admitted: AdmittedConnection; link: Link; reply: Reply }> {
    const { context, entrance, upstream, stream } = this.#connection;
    const kept = upstream.take(checked.destination);
    this.#link = kept;
    const earlier = kept?.clearance ?? (entrance.kind === "tunnel" ? entrance.tunnel.clearance : undefined);
    const admitted = await context.gate.admit(checked.attempt, earlier);
    this.#admitted = admitted;
    admitted.whenCut((cause) => {
      this.#cutBy = cause;
      this.#link?.stream.destroy(cause);
    });
    if (stream.destroyed) admitted.cut(new Error("the client hung up"));
    if (this.#cutBy) throw this.#cutBy;

    const isUsable = kept?.stream.writable && !this.#isUpgrade && admitted.address === addressOf(kept.clearance);
    if (isUsable) {
      admitted.carry(kept.transport);
      const reply = await this.#send(kept, checked).catch((error: unknown) => {
        // The server may have closed the idle connection just then. Only a request that changes nothing is repeated.
        if (this.#cutBy || hasBody(this.#request) || !["GET", "HEAD"].includes(this.#request.method ?? "")) throw error;
      });
      if (reply) return { admitted, link: kept, reply };
    }
    kept?.stream.destroy();
    const link = await upstream.open(admitted, checked.destination, this.#isUpgrade);
    this.#link = link;
    if (this.#cutBy) throw this.#cutBy;
    return { admitted, link, reply: await this.#send(link, checked) };
  }

  #send(link: Link, checked: CheckedRequest): Promise<Reply> {
    return new Promise((resolve, reject) => {
      const outgoing = send(link, this.#request.method, checked, this.#isUpgrade);
      outgoing.on("error", reject).on("close", () => reject(new DialError("the server closed the connection")));
      outgoing.on("response", (message) => resolve({ message: message.on("error", () => {}) }));
      outgoing.on("upgrade", (message, _socket, upgradeHead) => {
        if (this.#isUpgrade && isWebSocket(message)) resolve({ message, upgradeHead });
        else reject(new DialError("the server switched protocols unasked"));
      });
      if (hasBody(this.#request)) this.#request.pipe(outgoing).flushHeaders();
      else outgoing.end();
    });
  }

  async #respond(link: Link, message: IncomingMessage, checked: CheckedRequest): Promise<void> {
    const status = message.statusCode ?? 502;
    // Squid's own error pages may quote the request, with the proxy's password in it.
    if (link.forwarder && (status === 407 || message.headers["x-squid-error"])) {
      throw new DialError(`parent proxy: ${describeParentStatus(status)}`, status === 504);
    }
    const { phrase, headers } = visibleHead(message, checked);
    this.#response.sendDate = false;
    this.#response.writeHead(status, phrase, headers.flat()).flushHeaders();
    await pipeline(message, this.#response);
  }

  /** Whether the connections can be reused: not if the server answered before it had read the whole request. */
  #settle(link: Link): boolean {
    if (this.#request.readableEnded || !hasBody(this.#request)) return true;
    link.stream.destroy();
    this.#connection.stream.destroySoon();
    return false;
  }

  #upgrade(admitted: AdmittedConnection, link: Link, { message, upgradeHead }: Reply, checked: CheckedRequest): false {
    const { phrase, headers } = visibleHead(message, checked);
    link.stream.release(upgradeHead);
    const client = this.#connection.takeOver();
    admitted.whenCut(() => client.destroy());
    closeTogether(client, link.wire, (error) => admitted.close(error));
    client.write(responseHead(101, phrase, [...headers, ...WEBSOCKET_UPGRADE]));
    relay(link.wire, client);
    relay(client, link.wire);
    return false;
  }

  #fail(cause: unknown): false {
    this.#admitted?.close(cause);
    this.#link?.stream.destroy();
    if (this.#response.headersSent) {
      this.#connection.stream.destroy();
    } else {
      const { status, phrase, headers, body } = httpAnswer(cause);
      this.#response.writeHead(status, phrase, headers.flat()).end(body);
    }
    return false;
  }
}

function visibleHead(message: IncomingMessage, { concealer }: CheckedRequest): { phrase: string; headers: Header[] } {
  const head = { phrase: message.statusMessage ?? "", headers: endToEnd(message) };
  return concealer ? { phrase: concealer.text(head.phrase), headers: concealer.headers(head.headers) } : head;
}

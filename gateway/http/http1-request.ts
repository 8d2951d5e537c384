/** A request that Node's HTTP/1.1 server has parsed, as the exchange sees it. */
import type { IncomingMessage, ServerResponse } from "node:http";
import { finished } from "node:stream/promises";
import { httpAnswer, responseHead } from "../admission/refusal.js";
import type { WireStream } from "../streams/adapters.js";
import { closeTogether, relay, type Wire } from "../streams/wire.js";
import type { ClientRequest } from "./exchange.js";
import type { Reply } from "./forwarding.js";
import { endToEnd, HeaderList, isWebSocket, rawOf, WEBSOCKET_UPGRADE } from "./headers.js";
import { writeBody } from "./link.js";
import type { RequestHead } from "./request.js";

export interface Http1Connection {
  readonly stream: WireStream;
  /** Stops parsing HTTP, and returns the raw connection. */
  takeOver(): Wire;
}

export class Http1Request implements ClientRequest {
  readonly head: RequestHead;
  readonly #connection: Http1Connection;
  readonly #response: ServerResponse;
  #upgraded: Wire | undefined;

  constructor(connection: Http1Connection, request: IncomingMessage, response: ServerResponse) {
    this.head = headOf(request);
    this.#connection = connection;
    this.#response = response;
  }

  isGone(): boolean {
    return this.#connection.stream.destroyed;
  }

  onHangUp(listener: () => void): () => void {
    const unlessUpgraded = (): void => (this.#upgraded ? undefined : listener());
    this.#connection.stream.on("close", unlessUpgraded);
    return () => this.#connection.stream.off("close", unlessUpgraded);
  }

  async respond(reply: Reply): Promise<void> {
    const { status, phrase, headers, body, trailers, upgraded } = reply;
    if (upgraded) return this.#upgrade(upgraded, reply);
    const response = this.#response;
    response.sendDate = false;
    response.writeHead(status, phrase, rawOf(headers.list));
    const source = body.stream();
    if (!source) return finished(response.end());
    source.once("end", () => response.addTrailers(trailers()));
    // An HTTP/1.0 body may have no stated length, so a plain close would pass for its end.
    source.once("error", () => this.#connection.stream.breakOff());
    writeBody(source, response);
    await Promise.all([finished(source), finished(response)]);
  }

  fail(cause: unknown): void {
    if (this.#upgraded) {
      this.#upgraded.breakOff();
    } else if (this.#response.headersSent) {
      this.#connection.stream.breakOff();
    } else {
      const { status, phrase, headers, body } = httpAnswer(cause);
      this.#response.writeHead(status, phrase, rawOf(headers)).end(body);
    }
  }

  #upgrade(server: Wire, { phrase, headers }: Reply): Promise<void> {
    const client = this.#connection.takeOver();
    this.#upgraded = client;
    return new Promise((resolve, reject) => {
      closeTogether(client, server, (error) => (error ? reject(error) : resolve()));
      client.write(responseHead(101, phrase, [...headers.list, ...WEBSOCKET_UPGRADE]));
      relay(server, client);
      relay(client, server);
    });
  }
}

function headOf(request: IncomingMessage): RequestHead {
  const { method = "", url = "", httpVersion } = request;
  const { "transfer-encoding": encoding, "content-length": length } = request.headers;
  const isChunked = encoding?.toLowerCase() === "chunked" && length === undefined && httpVersion === "1.1";
  const hasBody = encoding !== undefined || Number(length) > 0;
  return {
    method,
    url,
    hosts: request.headersDistinct.host ?? [],
    headers: new HeaderList(endToEnd(request.rawHeaders, ["host", "content-length"])),
    length: isChunked ? "unknown" : length,
    isSound: encoding === undefined || isChunked,
    body: hasBody ? request : undefined,
    isWebSocket: isWebSocket(request) && method === "GET" && !hasBody,
  };
}

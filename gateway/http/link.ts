/** A connection to a server, and how a request is sent on one that speaks HTTP/1.1. */
import { request as httpRequest, type IncomingMessage, type OutgoingMessage } from "node:http";
import type { Socket } from "node:net";
import type { Readable } from "node:stream";
import { DialError } from "../outbound/faults.js";
import { describeParentStatus, type ParentProxy } from "../outbound/parent-proxy.js";
import { formatTarget } from "../policy/index.js";
import { WireStream } from "../streams/adapters.js";
import type { Wire } from "../streams/wire.js";
import { endToEnd, type Header, isWebSocket, rawOf, WEBSOCKET_UPGRADE } from "./headers.js";
import type { OutgoingRequest } from "./request.js";

export const MAX_RESPONSE_HEAD_BYTES = 128 * 1024;

/** A link carries one request at a time, on HTTP/2 too, so that each request's bytes are counted and limited exactly. */
export interface Link {
  readonly isOpen: boolean;
  /** Streams the request, and resolves once the response's head has arrived. */
  send(request: OutgoingRequest): Promise<ServerReply>;
  /** Ends the exchange. `reuse` is called if the link can carry another; otherwise it is closed. */
  release(reuse: () => void): void;
  destroy(cause?: Error): void;
}

export interface ServerReply {
  status: number;
  phrase: string;
  headers: Header[];
  /** Absent if the head ended the response. It fails, and never just ends, if the body is cut short. */
  body?: Readable;
  /** Complete once the body has ended. */
  trailers(): Header[];
  /** After a 101 response, the connection itself. */
  upgraded?: Wire;
}

export class Http1Link implements Link {
  readonly #wire: Wire;
  readonly #stream: WireStream;
  readonly #forwarder: ParentProxy | undefined;
  #request: OutgoingMessage | undefined;
  #response: IncomingMessage | undefined;
  #isFree = false;
  #reuse: (() => void) | undefined;

  /** `forwarder` is given when the other end is a parent proxy that forwards the request. */
  constructor(wire: Wire, forwarder: ParentProxy | undefined) {
    this.#wire = wire;
    this.#forwarder = forwarder;
    this.#stream = new WireStream(wire, { allowHalfOpen: false });
    // Node's HTTP client says "free" when both the request and a response that allows reuse are complete.
    this.#stream.on("free", () => {
      this.#isFree = true;
      this.#stream.resume();
      this.#reuse?.();
    });
    this.#stream.on("data", () => this.#isFree && this.destroy());
  }

  get isOpen(): boolean {
    return this.#stream.writable;
  }

  send(request: OutgoingRequest): Promise<ServerReply> {
    const { target, method, path, authority, headers, framing } = request;
    this.#isFree = false;
    this.#reuse = undefined;
    const connection: Header[] = request.isWebSocket ? WEBSOCKET_UPGRADE : [["Connection", "keep-alive"]];
    const own = [...framing, ...connection, ...(this.#forwarder?.headers ?? [])];
    return new Promise((resolve, reject) => {
      const outgoing = httpRequest({
        method,
        path: this.#forwarder ? `http://${formatTarget(target)}${path}` : path,
        headers: rawOf([["Host", authority], ...headers.list, ...own]),
        createConnection: () => this.#stream as unknown as Socket,
        insecureHTTPParser: false,
        maxHeaderSize: MAX_RESPONSE_HEAD_BYTES,
      });
      outgoing.shouldKeepAlive = true;
      const onClose = (): void => reject(new DialError("the server closed the connection"));
      outgoing.on("error", reject).on("close", onClose);
      outgoing.on("response", (message) => {
        outgoing.off("close", onClose);
        this.#request = outgoing;
        this.#response = message;
        // Node would take a reset for the end of a body that has no stated length.
        outgoing.on("error", (error) => message.complete || message.destroy(error));
        const reply = replyOf(message);
        reply.body = message.on("error", () => {});
        // Squid's own error pages may quote the request, with the proxy's password in it.
        if (!this.#forwarder || (reply.status !== 407 && !message.headers["x-squid-error"])) return resolve(reply);
        reject(new DialError(`parent proxy: ${describeParentStatus(reply.status)}`, reply.status === 504));
      });
      outgoing.on("upgrade", (message, _socket, head) => {
        const isAsked = request.isWebSocket && isWebSocket(message);
        if (!isAsked) return reject(new DialError("the server switched protocols unasked"));
        this.#stream.release(head);
        resolve({ ...replyOf(message), upgraded: this.#wire });
      });
      const source = request.body.stream()?.on("error", (error) => outgoing.destroy(error));
      if (source) writeBody(source, outgoing);
      else outgoing.end();
    });
  }

  release(reuse: () => void): void {
    if (this.#isFree) reuse();
    else if (this.#request?.writableEnded && this.#response?.readableEnded) this.#reuse = reuse;
    else this.destroy();
  }

  destroy(cause?: Error): void {
    this.#stream.destroy(cause);
    this.#wire.close();
  }
}

/** Sends the head at once, in the same write as any of the body that is already there. */
export function writeBody(source: Readable, message: OutgoingMessage): void {
  // `flushHeaders` would encode the head as UTF-8, and so change its bytes above 127.
  if (source.readableLength === 0) message.write("", "latin1");
  source.pipe(message);
}

function replyOf(message: IncomingMessage): ServerReply {
  return {
    status: message.statusCode ?? 502,
    phrase: message.statusMessage ?? "",
    headers: endToEnd(message.rawHeaders),
    trailers: () => endToEnd(message.rawTrailers, ["content-length"]),
  };
}

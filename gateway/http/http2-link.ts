/** A connection to a server that chose HTTP/2. */
import { type ClientHttp2Session, type ClientHttp2Stream, connect, constants } from "node:http2";
import { DialError } from "../outbound/faults.js";
import { WireStream } from "../streams/adapters.js";
import type { Wire } from "../streams/wire.js";
import { endToEnd, type Header } from "./headers.js";
import { bodyOf, http2Headers, MAX_HEADER_PAIRS, writeBody } from "./http2-streams.js";
import { type Link, MAX_RESPONSE_HEAD_BYTES, type ServerReply } from "./link.js";
import type { OutgoingRequest } from "./request.js";

/** The most that is held for a client that reads slowly, and so also the most that arrives in one round trip. */
const WINDOW_BYTES = 2 * 1024 * 1024;

export class Http2Link implements Link {
  readonly #wire: Wire;
  readonly #session: ClientHttp2Session;
  #stream: ClientHttp2Stream | undefined;

  constructor(wire: Wire, authority: string) {
    this.#wire = wire;
    this.#session = connect(`https://${authority}`, {
      createConnection: () => new WireStream(wire, { allowHalfOpen: false }),
      settings: { enablePush: false, initialWindowSize: WINDOW_BYTES, maxHeaderListSize: MAX_RESPONSE_HEAD_BYTES },
      maxHeaderListPairs: MAX_HEADER_PAIRS,
    });
    // The stream that is under way gets the error too.
    this.#session.on("error", () => {});
    this.#session.once("connect", () => this.isOpen && this.#session.setLocalWindowSize(WINDOW_BYTES));
  }

  get isOpen(): boolean {
    return this.#wire.isOpen && !this.#session.closed && !this.#session.destroyed;
  }

  send({ method, path, authority, headers, framing, body }: OutgoingRequest): Promise<ServerReply> {
    return new Promise((resolve, reject) => {
      const source = body.stream();
      const length = framing.filter(([name]) => name === "Content-Length");
      const stream = this.#session.request(
        { ":method": method, ":path": path, ":authority": authority, ...http2Headers([...headers.list, ...length]) },
        // Node sends END_STREAM even when it resets a stream. With `waitForTrailers`, it is sent only after the whole body.
        { endStream: !source, waitForTrailers: source !== undefined },
      );
      this.#stream = stream;
      const received = bodyOf(stream);
      let trailers: Header[] = [];
      stream.on("error", reject).on("close", () => reject(new DialError("the server closed the stream")));
      stream.on("trailers", (_trailers: unknown, _flags: number, raw: string[]) => {
        trailers = endToEnd(raw, ["content-length"]);
      });
      stream.on("response", (head: { ":status"?: number }, flags: number, raw: string[]) => {
        const isAll = (flags & constants.NGHTTP2_FLAG_END_STREAM) !== 0;
        const reply = { status: head[":status"] ?? 502, phrase: "", headers: endToEnd(raw), trailers: () => trailers };
        resolve(isAll ? reply : { ...reply, body: received });
      });
      stream.on("wantTrailers", () => source?.readableEnded && !stream.closed && stream.sendTrailers({}));
      // A server may answer and close the stream before it has the whole request. So a failed write is no error.
      source?.on("error", (error) => stream.closed || this.destroy(error));
      if (source) writeBody(source, stream).catch(() => {});
    });
  }

  release(reuse: () => void): void {
    const isComplete = this.#stream?.closed;
    this.#stream?.destroy();
    if (isComplete) reuse();
    else this.destroy();
  }

  destroy(cause?: Error): void {
    this.#session.destroy(cause);
    this.#wire.close();
  }
}

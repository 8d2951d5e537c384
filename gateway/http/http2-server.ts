/**
 * HTTP/2 from the sandbox, inside opened TLS. Each stream is checked as a request of its own. It may go on as HTTP/1.1,
 * so nothing is accepted here that would mean something else there.
 */
import { METHODS } from "node:http";
import { constants, performServerHandshake, type ServerHttp2Stream } from "node:http2";
import type { Readable } from "node:stream";
import { finished } from "node:stream/promises";
import { httpAnswer, Refusal } from "../admission/refusal.js";
import type { Context, Entrance } from "../context.js";
import { MAX_HEAD_BYTES } from "../limits.js";
import { WireStream } from "../streams/adapters.js";
import type { Wire } from "../streams/wire.js";
import { type ClientConnection, type ClientRequest, exchange } from "./exchange.js";
import type { Reply } from "./forwarding.js";
import { endToEnd, type Header, HeaderList, pairsOf } from "./headers.js";
import { bodyOf, http2Headers, MAX_HEADER_PAIRS, writeBody } from "./http2-streams.js";
import { entranceFacts, NEVER_WITH_BODY, type RequestHead } from "./request.js";
import { Upstream } from "./upstream.js";

const STREAM_WINDOW_BYTES = 1024 * 1024;
const SESSION_WINDOW_BYTES = 4 * 1024 * 1024;
const SESSION_MEMORY_MB = 64;
/**
 * curl 7.88 resets every stream that it has finished, and Node would close its connection after 1,000 resets. The limit
 * on active streams below already bounds a flood of resets. Node 20 ignores these two settings.
 */
const RESET_LIMITS = { streamResetBurst: 10_000, streamResetRate: 10_000 };
const GRPC_STATUS = { permissionDenied: "7", unavailable: "14" };

export class Http2Server {
  readonly #context: Context;
  /** Exchanges under way, on all connections. */
  #active = 0;

  constructor(context: Context) {
    this.#context = context;
  }

  serve(client: Wire, entrance: Entrance): void {
    const { gate, limits } = this.#context;
    const upstream = new Upstream(this.#context, { maxIdle: limits.idleUpstreams, offersHttp2: true });
    const connection: ClientConnection = { context: this.#context, entrance, upstream };
    // After some protocol errors Node silently stops reading, and would never see the client hang up.
    const session = performServerHandshake(new WireStream(client, { closesAtEnd: true }), {
      settings: {
        maxConcurrentStreams: limits.streamsPerConnection,
        maxHeaderListSize: MAX_HEAD_BYTES,
        initialWindowSize: STREAM_WINDOW_BYTES,
      },
      maxHeaderListPairs: MAX_HEADER_PAIRS,
      maxSessionMemory: SESSION_MEMORY_MB,
      ...RESET_LIMITS,
    });
    session.setLocalWindowSize(SESSION_WINDOW_BYTES);
    const refuse = (reason: "malformed" | "overloaded"): Promise<Refusal> =>
      gate.refuse({ ...entranceFacts(entrance), reason });
    const close = (code?: number): void => {
      session.destroy(undefined, code);
      // One turn lets the GOAWAY frame out first.
      setImmediate(() => client.close());
    };
    let active = 0;
    const idle = setTimeout(() => active === 0 && close(), limits.keepAliveMs);
    session.on("error", ({ code }: NodeJS.ErrnoException) => code?.startsWith("ERR_HTTP2_") && refuse("malformed"));
    session.on("close", () => client.close());
    client.onClose(() => {
      clearTimeout(idle);
      session.destroy();
      upstream.close();
    });

    const answer = async (stream: ServerHttp2Stream, raw: string[]): Promise<void> => {
      if (this.#active > limits.streams) return reject(stream, raw, await refuse("overloaded"));
      await exchange(connection, await requestOf(stream, raw));
    };
    session.on("stream", (stream: ServerHttp2Stream, _head: unknown, _flags: number, raw: string[]) => {
      stream.on("error", () => {});
      if (stream.closed || session.destroyed) return;
      // A reset frees a stream at once, but not the work on it. Without this, resets would lift the limit on streams.
      if (active >= 2 * limits.streamsPerConnection) {
        refuse("overloaded");
        return close(constants.NGHTTP2_ENHANCE_YOUR_CALM);
      }
      active++;
      this.#active++;
      answer(stream, raw)
        .catch((error: Error) => stream.destroy(error))
        .finally(() => {
          this.#active--;
          if (--active === 0 && client.isOpen) idle.refresh();
        });
    });
  }
}

async function requestOf(stream: ServerHttp2Stream, raw: string[]): Promise<ClientRequest> {
  const head = await headOf(stream, raw);
  return {
    head,
    isGone: () => stream.closed,
    onHangUp(listener) {
      stream.on("close", listener);
      return () => stream.off("close", listener);
    },
    async respond(reply) {
      await respond(stream, reply);
      head.body?.destroy();
    },
    fail(cause) {
      head.body?.destroy();
      reject(stream, raw, cause);
    },
  };
}

/** Node's HTTP/2 library has checked names, values and pseudo-headers, and holds the body to its Content-Length. */
async function headOf(stream: ServerHttp2Stream, raw: string[]): Promise<RequestHead> {
  const all = new HeaderList(pairsOf(raw));
  const [method = "", url = "", length] = [":method", ":path", "content-length"].map((name) => all.get(name));
  const headers = new HeaderList(endToEnd(raw, ["host", "content-length"]));
  // HTTP/2 may split this one header into several.
  const cookies = headers.list.filter(([name]) => name === "cookie").map(([, value]) => value);
  if (cookies.length > 1) headers.set("cookie", cookies.join("; "));

  let body = stream.endAfterHeaders || Number(length) === 0 ? undefined : bodyOf(stream);
  // Some clients end even a GET with a separate, empty frame.
  if (body && length === undefined && NEVER_WITH_BODY.includes(method) && (await isEmpty(body))) body = undefined;
  const isSound = METHODS.includes(method) && all.get(":scheme") === "https" && /^\/[!-~]*$/.test(url);
  const hosts = all.list.filter(([name]) => name === ":authority" || name === "host").map(([, value]) => value);
  return {
    method,
    url,
    hosts: [...new Set(hosts)],
    headers,
    length: body ? (length ?? "unknown") : length,
    isSound,
    body,
    isWebSocket: false,
  };
}

function isEmpty(body: Readable): Promise<boolean> {
  return new Promise((resolve) => {
    body.once("readable", () => resolve(body.readableLength === 0));
    body.once("end", () => resolve(true)).once("close", () => resolve(false));
  });
}

async function respond(stream: ServerHttp2Stream, { status, headers, body, trailers }: Reply): Promise<void> {
  const source = body.stream();
  // To gRPC, a response that ends with its head differs from one with an empty body.
  const options = { endStream: !source, waitForTrailers: source !== undefined, sendDate: false };
  stream.respond({ ...http2Headers(headers.list), ":status": status }, options);
  if (!source) return;
  // Node has ended the stream already if the method or the status rules out a body.
  if (stream.writableEnded) return finished(source.resume());
  stream.on("wantTrailers", () => {
    try {
      if (source.readableEnded) stream.sendTrailers(http2Headers(trailers()));
    } catch (error) {
      stream.destroy(error as Error);
    }
  });
  await writeBody(source, stream);
}

/** Answers a stream with a refusal or a fault. The connection's other streams go on. */
function reject(stream: ServerHttp2Stream, raw: string[], cause: unknown): void {
  if (stream.closed) return;
  if (stream.headersSent) return void stream.destroy(new Error("the response was cut short"));
  const { status, headers, body } = httpAnswer(cause);
  const own = headers.filter(([name]) => name !== "Connection");
  stream.resume();
  if (/^application\/grpc($|[+;])/.test(new HeaderList(pairsOf(raw)).get("content-type") ?? "")) {
    // A gRPC client shows nothing of an HTTP error but its status.
    const head: Header[] = [
      ...own.filter(([name]) => name.startsWith("X-Harness-")),
      ["content-type", "application/grpc"],
      ["grpc-status", cause instanceof Refusal ? GRPC_STATUS.permissionDenied : GRPC_STATUS.unavailable],
      ["grpc-message", encodeURIComponent(String(body).trim())],
    ];
    stream.respond({ ...http2Headers(head), ":status": 200 }, { endStream: true });
  } else {
    stream.respond({ ...http2Headers(own), ":status": status });
    if (!stream.writableEnded) stream.end(body);
  }
}

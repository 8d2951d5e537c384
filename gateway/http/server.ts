import type { IncomingMessage, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { Server as ProxyServer } from "proxy-chain";
import { rejectClient } from "../admission/refusal.js";
import type { Context, Entrance } from "../context.js";
import type { SideRequest, SideResponse } from "../filters/filter.js";
import { MAX_HEAD_BYTES } from "../limits.js";
import type { Reason } from "../policy/spec.js";
import { WireStream } from "../streams/adapters.js";
import type { Wire } from "../streams/wire.js";
import { serveConnect } from "../tunnel.js";
import { type ClientConnection, exchange } from "./exchange.js";
import { type Http1Connection, Http1Request } from "./http1-request.js";
import type { Http2Server } from "./http2-server.js";
import { entranceFacts } from "./request.js";
import { sideRequest } from "./side-request.js";
import { Upstream } from "./upstream.js";

/**
 * The HTTP server behind every listener. It overrides proxy-chain's handlers, which parse leniently, forward any Host
 * header, drop upgrades, and cannot put a reason in the status line.
 */
export class HttpServer extends ProxyServer {
  readonly #context: Context;
  readonly #connections = new WeakMap<Duplex, HttpConnection>();
  readonly #forSideRequests: Upstream;
  #http2: Promise<Http2Server> | undefined;

  constructor(context: Context) {
    super();
    this.#context = context;
    this.#forSideRequests = new Upstream(context, { maxIdle: context.limits.idleUpstreams, offersHttp2: false });
    Object.assign(this.server, {
      insecureHTTPParser: false,
      maxHeaderSize: MAX_HEAD_BYTES,
      // Node silently drops headers beyond this count, even those that frame the body. Limit only their size.
      maxHeadersCount: 0,
      // The gateway itself refuses and records a missing Host, and closes idle connections.
      requireHostHeader: false,
      keepAliveTimeout: 0,
      httpAllowHalfOpen: true,
    });
  }

  async serve(client: Wire, entrance: Entrance): Promise<void> {
    if (!client.isOpen) return;
    if (entrance.kind === "tunnel" && entrance.isHttp2) {
      this.#http2 ??= import("./http2-server.js").then(({ Http2Server }) => new Http2Server(this.#context));
      return (await this.#http2).serve(client, entrance);
    }
    const connection = new HttpConnection(this.#context, client, entrance);
    this.#connections.set(connection.stream, connection);
    this.server.emit("connection", connection.stream);
  }

  fetch(request: SideRequest): Promise<SideResponse> {
    return sideRequest(this.#context, this.#forSideRequests, request);
  }

  /** proxy-chain's handler would drop a stream that has no remote address. */
  override onConnection(): void {}

  override async onRequest(request: IncomingMessage, response: ServerResponse): Promise<void> {
    this.#connections.get(request.socket)?.request(request, response);
  }

  override async onConnect(request: IncomingMessage, socket: Socket, head: Buffer): Promise<void> {
    this.#connections.get(socket)?.connect(request.url ?? "", head);
  }

  override onClientError(error: NodeJS.ErrnoException, socket: Socket): void {
    this.#connections.get(socket)?.fault(error);
  }
}

/** One HTTP/1.1 connection from the sandbox. Its requests are taken one at a time, and none after a refusal. */
class HttpConnection implements ClientConnection, Http1Connection {
  readonly stream: WireStream;
  readonly context: Context;
  readonly entrance: Entrance;
  readonly upstream: Upstream;
  readonly #client: Wire;
  #turn: Promise<void> = Promise.resolve();
  #waiting = 0;
  #latest: IncomingMessage | undefined;
  #timer: NodeJS.Timeout;
  #isOver = false;
  #hasFault = false;

  constructor(context: Context, client: Wire, entrance: Entrance) {
    this.context = context;
    this.entrance = entrance;
    this.upstream = new Upstream(context, { maxIdle: 1, offersHttp2: false });
    this.#client = client;
    this.#timer = setTimeout(() => this.#refuse("malformed"), context.limits.handshakeMs);
    this.stream = new WireStream(client).on("close", () => {
      this.#isOver = true;
      clearTimeout(this.#timer);
      this.upstream.close();
    });
    // HTTPS clients do not half-close, so an end means a hang-up. Pass it on, so that a model stops generating.
    if (entrance.kind === "tunnel" && entrance.isSecure) this.stream.on("end", () => this.stream.destroy());
  }

  request(request: IncomingMessage, response: ServerResponse): void {
    this.#latest = request;
    if (this.#waiting > this.context.limits.pipelinedRequests) this.#refuse("overloaded");
    else this.#inTurn(() => this.#answer(new Http1Request(this, request, response)));
  }

  async #answer(request: Http1Request): Promise<boolean> {
    if (!(await exchange(this, request))) return false;
    if (request.head.body?.readableEnded !== false) return true;
    // The server answered before it had read the whole request, so the unread rest blocks the next one.
    this.stream.destroySoon();
    return false;
  }

  /** Handles a CONNECT that follows other requests on the same connection. */
  connect(authority: string, head: Buffer): void {
    this.#inTurn(async () => {
      if (this.entrance.kind !== "proxy") return this.#refuse("malformed");
      const client = this.takeOver(head);
      await serveConnect(this.context, client, authority).catch((cause: unknown) =>
        rejectClient(client, "http", cause),
      );
      return false;
    });
  }

  fault({ code }: NodeJS.ErrnoException): void {
    if (this.#hasFault) return;
    this.#hasFault = true;
    const isInBody = this.#latest?.complete === false;
    const hasHungUp = !code?.startsWith("HPE_") || (code === "HPE_INVALID_EOF_STATE" && isInBody);
    if (hasHungUp) this.stream.destroy();
    else if (isInBody) this.#refuse("malformed");
    else this.#inTurn(() => this.#refuse("malformed"));
  }

  /** Ends HTTP on this connection, and returns it as a raw wire. */
  takeOver(unused?: Buffer): Wire {
    this.#isOver = true;
    this.stream.release(unused);
    return this.#client;
  }

  /** Runs `step` after the earlier requests are done. It returns whether the connection may carry another request. */
  #inTurn(step: () => Promise<boolean>): void {
    clearTimeout(this.#timer);
    this.#waiting++;
    this.#turn = this.#turn
      .then(async () => {
        if (this.#isOver || !(await step())) this.#isOver = true;
        if (--this.#waiting > 0 || this.#isOver) return;
        this.#timer = setTimeout(() => this.stream.destroy(), this.context.limits.keepAliveMs);
      })
      .catch(() => void this.stream.destroy());
  }

  async #refuse(reason: Reason): Promise<false> {
    if (this.#isOver) return false;
    const client = this.takeOver();
    rejectClient(client, "http", await this.context.gate.refuse({ ...entranceFacts(this.entrance), reason }));
    return false;
  }
}

import { type ClientRequest, request } from "node:http";
import type { Socket } from "node:net";
import type { AdmittedConnection, Clearance } from "../admission/connection.js";
import type { ParentProxy } from "../outbound/parent-proxy.js";
import type { StartTls } from "../outbound/verified-tls.js";
import { formatTarget } from "../policy/index.js";
import { WireStream } from "../streams/adapters.js";
import type { Wire } from "../streams/wire.js";
import { type Header, WEBSOCKET_UPGRADE } from "./headers.js";
import type { Destination, OutgoingRequest } from "./request.js";

const MAX_RESPONSE_HEAD_BYTES = 128 * 1024;

export interface Link {
  key: string;
  clearance: Clearance;
  /** The connection itself, where bytes are counted. */
  transport: Wire;
  /** `transport`, or the TLS session inside it. */
  wire: Wire;
  stream: WireStream;
  /** Set when the other end is a parent proxy that forwards the request. */
  forwarder: ParentProxy | undefined;
}

/** The upstream side of one client's connection. Its link is reused for the next request, never for another client. */
export class Upstream {
  readonly #parent: ParentProxy | undefined;
  readonly #startTls: StartTls;
  #idle: Link | undefined;
  #isClosed = false;

  constructor(parent: ParentProxy | undefined, startTls: StartTls) {
    this.#parent = parent;
    this.#startTls = startTls;
  }

  /** Takes the idle link if it leads to `destination`, and otherwise closes it. */
  take(destination: Destination): Link | undefined {
    const link = this.#idle;
    this.#idle = undefined;
    if (link?.key === keyOf(destination)) return link;
    link?.stream.destroy();
    return undefined;
  }

  async open(admitted: AdmittedConnection, destination: Destination, isUpgrade: boolean): Promise<Link> {
    const { isSecure, target } = destination;
    const stopAtParent =
      admitted.clearance.route.kind === "parent" && this.#parent?.speaksHttp && !isSecure && !isUpgrade;
    const transport = await admitted.dial(stopAtParent);
    const wire = isSecure ? await this.#startTls(transport, target.host) : transport;
    const stream = new WireStream(wire, { allowHalfOpen: false });
    const forwarder = stopAtParent ? this.#parent : undefined;
    const link = { key: keyOf(destination), clearance: admitted.clearance, transport, wire, stream, forwarder };
    // Node's HTTP client says "free" when both the request and a response that allows reuse are complete.
    stream.on("free", () => this.#keep(link));
    stream.on("data", () => this.#idle === link && stream.destroy());
    return link;
  }

  close(): void {
    this.#isClosed = true;
    this.#idle?.stream.destroy();
  }

  #keep(link: Link): void {
    this.#idle?.stream.destroy();
    this.#idle = link;
    link.stream.resume();
    if (this.#isClosed) link.stream.destroy();
  }
}

/** Writes the request, and streams its body. */
export function send(link: Link, { target, method, path, authority, ...message }: OutgoingRequest): ClientRequest {
  const { headers, body, framing, isWebSocket } = message;
  if (body.replacement) headers.describe(body.replacement);
  const own: Header[] = [
    ...(body.replacement ? [] : framing),
    ...(isWebSocket ? WEBSOCKET_UPGRADE : [["Connection", "keep-alive"] satisfies Header]),
    ...(link.forwarder?.headers ?? []),
  ];
  const outgoing = request({
    method,
    path: link.forwarder ? `http://${formatTarget(target)}${path}` : path,
    headers: [["Host", authority], ...headers.list, ...own].flat(),
    createConnection: () => link.stream as unknown as Socket,
    insecureHTTPParser: false,
    maxHeaderSize: MAX_RESPONSE_HEAD_BYTES,
  });
  outgoing.shouldKeepAlive = true;
  const source = body.stream()?.on("error", (error) => outgoing.destroy(error));
  if (source) source.pipe(outgoing).flushHeaders();
  else outgoing.end();
  return outgoing;
}

function keyOf({ target, isSecure }: Destination): string {
  return `${isSecure} ${formatTarget(target)}`;
}

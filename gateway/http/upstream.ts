import type { AdmittedConnection, Clearance } from "../admission/connection.js";
import type { Context } from "../context.js";
import { formatTarget } from "../policy/index.js";
import type { Wire } from "../streams/wire.js";
import { Http1Link, type Link } from "./link.js";
import type { Destination, OutgoingRequest } from "./request.js";

export interface UpstreamConnection {
  key: string;
  clearance: Clearance;
  /** The connection itself, beneath any TLS. Bytes are counted here. */
  transport: Wire;
  link: Link;
}

interface UpstreamOptions {
  /** How many idle connections are kept. */
  maxIdle: number;
  /** A server is offered HTTP/2 only if the client speaks it, as it would be without the gateway. */
  offersHttp2: boolean;
}

/** The upstream side of one client's connection. Its connections are reused for that client, never for another. */
export class Upstream {
  readonly #context: Context;
  readonly #options: UpstreamOptions;
  /** The longest idle first. */
  #idle: UpstreamConnection[] = [];
  #isClosed = false;

  constructor(context: Context, options: UpstreamOptions) {
    this.#context = context;
    this.#options = options;
  }

  /** Takes an idle connection that leads to `destination`, if there is one. */
  take(destination: Destination): UpstreamConnection | undefined {
    const wanted = keyOf(destination);
    const found = this.#idle.findLast(({ key, link }) => key === wanted && link.isOpen);
    this.#idle = this.#idle.filter((connection) => connection !== found && connection.link.isOpen);
    return found;
  }

  async open(admitted: AdmittedConnection, request: OutgoingRequest): Promise<UpstreamConnection> {
    const { parent, startTls } = this.#context;
    const { isSecure, isWebSocket, target } = request;
    const stopAtParent = admitted.clearance.route.kind === "parent" && parent?.speaksHttp && !isSecure && !isWebSocket;
    const transport = await admitted.dial(stopAtParent);
    const { wire, isHttp2 } = isSecure
      ? await startTls(transport, target.host, this.#options.offersHttp2)
      : { wire: transport, isHttp2: false };
    const link = isHttp2
      ? new (await import("./http2-link.js")).Http2Link(wire, formatTarget(target))
      : new Http1Link(wire, stopAtParent ? parent : undefined);
    return { key: keyOf(request), clearance: admitted.clearance, transport, link };
  }

  /** Takes back a connection whose exchange ended well. */
  release(connection: UpstreamConnection): void {
    connection.link.release(() => {
      this.#idle.push(connection);
      if (this.#isClosed || this.#idle.length > this.#options.maxIdle) this.#idle.shift()?.link.destroy();
    });
  }

  close(): void {
    this.#isClosed = true;
    for (const { link } of this.#idle.splice(0)) link.destroy();
  }
}

function keyOf({ target, isSecure }: Destination): string {
  return `${isSecure} ${formatTarget(target)}`;
}

import type { Socket as UdpSocket } from "node:dgram";
import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Server } from "node:net";
import type { Duplex } from "node:stream";
import { type ClientProtocol, rejectClient } from "../admission/refusal.js";
import type { Context } from "../context.js";
import type { Placement } from "../protocol/config.js";
import type { Via } from "../protocol/records.js";
import type { FastSockets } from "../streams/fast-sockets.js";
import type { Wire } from "../streams/wire.js";

/** Serves the connections to one TCP port. */
export interface Listener {
  via: Via;
  /** The protocol in which its clients are told of a refusal. */
  protocol: ClientProtocol;
  /** If this rejects, the client is sent the cause. */
  serve(client: Wire): Promise<void>;
}

/** Opens sockets in the sandbox's network, which may differ from the gateway's own. Calls are made concurrently. */
export interface Sockets {
  listenTcp(address: string, port: number): Promise<Server>;
  bindUdp(address: string, port: number): Promise<UdpSocket>;
  dialSandbox(port: number): Promise<Duplex>;
}

/** How many connections over the limit are kept open long enough to be sent the refusal. */
const OVERFLOW = 256;

/** The gateway's listening sockets. It also enforces the limit on open connections. */
export class Listeners {
  readonly #context: Context;
  readonly #sockets: Sockets;
  readonly #fast: FastSockets;
  readonly #placement: Placement;
  readonly #open: (Server | UdpSocket)[] = [];
  #clients = 0;
  #isClosed = false;

  constructor(context: Context, sockets: Sockets, fast: FastSockets, placement: Placement) {
    this.#context = context;
    this.#sockets = sockets;
    this.#fast = fast;
    this.#placement = placement;
  }

  /** Whether a peer is the sandbox. Any other peer gets no answer and no record. */
  admits(peer: { readonly remoteAddress?: string }): boolean {
    return this.#placement.clients?.includes(peer.remoteAddress ?? "") ?? true;
  }

  /** Returns the port, which the system chooses when given 0. */
  async listen(address: string, port: number, listener: Listener): Promise<number> {
    const server = this.#keep(await this.#sockets.listenTcp(address, port));
    this.#fast.accept(server, (client, peer) => {
      if (!this.admits(peer)) return client.destroy();
      this.#serve(client, listener).catch((cause: unknown) => rejectClient(client, listener.protocol, cause));
    });
    return port || (server.address() as AddressInfo).port;
  }

  async bind(address: string, port: number): Promise<UdpSocket> {
    return this.#keep(await this.#sockets.bindUdp(address, port));
  }

  close(): void {
    this.#isClosed = true;
    for (const socket of this.#open.splice(0)) socket.close();
  }

  #keep<T extends Server | UdpSocket>(socket: T): T {
    this.#open.push(socket);
    if (!this.#isClosed) return socket;
    this.close();
    throw new Error("the gateway has stopped");
  }

  async #serve(client: Wire, listener: Listener): Promise<void> {
    const { gate, limits } = this.#context;
    const excess = ++this.#clients - limits.connections;
    client.onClose(() => this.#clients--);
    if (excess <= 0) return listener.serve(client);
    if (excess > OVERFLOW) client.destroy();
    throw await gate.refuse({ via: listener.via, host: "", reason: "overloaded" });
  }
}

/** A sandbox may have no IPv6, not even on loopback. A listener on such an address is then left out. */
export async function unlessWithoutIpv6(address: string, listening: Promise<unknown>): Promise<void> {
  await listening.catch((error: NodeJS.ErrnoException) => {
    if (!address.includes(":") || !["EADDRNOTAVAIL", "EAFNOSUPPORT"].includes(error.code ?? "")) throw error;
  });
}

const BACKLOG = 4096;

export function ownSockets({ sandboxAddress }: Placement): Sockets {
  return {
    async listenTcp(host, port) {
      const server = createServer().listen({ host, port, backlog: BACKLOG });
      await once(server, "listening");
      return server;
    },
    async bindUdp(address, port) {
      const { createSocket } = await import("node:dgram");
      const socket = createSocket(address.includes(":") ? "udp6" : "udp4");
      const bound = once(socket, "listening");
      socket.bind(port, address);
      await bound;
      return socket;
    },
    async dialSandbox(port) {
      if (!sandboxAddress) throw new Error("the sandbox's address is not known");
      const socket = connect({ host: sandboxAddress, port, allowHalfOpen: true, noDelay: true });
      await once(socket, "connect");
      return socket;
    },
  };
}

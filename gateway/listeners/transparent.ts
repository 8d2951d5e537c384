/**
 * Serves programs that ignore the proxy. The gateway answers their DNS queries with its own addresses, and listens on
 * those.
 */
import type { Context } from "../context.js";
import { decide, parseHost, parseTarget, type Target } from "../policy/index.js";
import { MACHINE_HOST } from "../policy/spec.js";
import { HTTP_PORT, TLS_PORT } from "../policy/target.js";
import type { Placement } from "../protocol/config.js";
import { rawHosts } from "../protocol/raw-hosts.js";
import { parseHello } from "../streams/client-hello.js";
import type { Wire } from "../streams/wire.js";
import { openTunnel } from "../tunnel.js";
import { dnsListener, NameServer, serveDatagrams } from "./dns.js";
import type { Listener, Listeners } from "./listeners.js";

const DNS_PORT = 53;

export class TransparentRouting {
  readonly #context: Context;
  readonly #listeners: Listeners;
  readonly #address: string;
  readonly #book: AddressBook;

  constructor(context: Context, listeners: Listeners, placement: Placement) {
    this.#context = context;
    this.#listeners = listeners;
    this.#address = placement.address;
    this.#book = new AddressBook(placement);
  }

  async start(searchDomains: string[]): Promise<void> {
    const names = new NameServer(this.#context.gate, (host) => this.#book.addressFor(host), searchDomains);
    await Promise.all([
      this.#listeners.bind(this.#address, DNS_PORT).then((socket) => serveDatagrams(socket, names, this.#listeners)),
      this.#listeners.listen(this.#address, DNS_PORT, dnsListener(names, this.#context.limits)),
      this.#open(this.#book.sharedEndpoints),
      this.followPolicy(),
    ]);
  }

  /** Opens the raw ports that the policy now names. A revoked one stays open, so that its refusals are logged. */
  followPolicy(): Promise<void> {
    return this.#open(this.#book.assign(rawHosts(this.#context.gate.policy.rules)));
  }

  async #open(endpoints: Endpoint[]): Promise<void> {
    await Promise.all(
      endpoints.map((endpoint) => this.#listeners.listen(endpoint.address, endpoint.port, this.#listenerFor(endpoint))),
    );
  }

  #listenerFor({ port, target }: Endpoint): Listener {
    if (port === HTTP_PORT) return httpListener(this.#context);
    if (!target && port !== TLS_PORT) return sharedPortListener(this.#context, port, () => this.#book.lastSharedHost);
    // The user's machine may run anything on 443, with or without a server name.
    const isRaw = target && (port !== TLS_PORT || target.host === MACHINE_HOST);
    return isRaw ? tcpListener(this.#context, target) : tlsListener(this.#context);
  }
}

/** Plain HTTP from a program that ignores the proxy. Each request's Host says where it is going. */
function httpListener(context: Context): Listener {
  return { via: "http", protocol: "http", serve: (client) => context.serveHttp(client, { kind: "direct" }) };
}

/** TLS from a program that ignores the proxy. The server name says where it is going. */
function tlsListener(context: Context): Listener {
  const serve = async (client: Wire): Promise<void> => {
    const hello = await client.peek(parseHello, context.limits.handshakeMs);
    if (hello === "empty") return client.close();
    const isHello = typeof hello !== "string" && hello.kind === "tls";
    const name = (isHello && hello.serverName) || "";
    const target = parseHost(name) ? parseTarget(name, TLS_PORT) : undefined;
    if (!target) {
      const reason = isHello && !name ? "sni-mismatch" : "malformed";
      throw await context.gate.refuse({ via: "tls", host: name, port: TLS_PORT, reason });
    }
    await openTunnel(context, client, { via: "tls", target });
  };
  return { via: "tls", protocol: "tls", serve };
}

/** Raw TCP, on an address that DNS gives out for one host only. */
function tcpListener(context: Context, target: Target): Listener {
  return { via: "tcp", protocol: "raw", serve: (client) => openTunnel(context, client, { via: "tcp", target }) };
}

/**
 * Refuses raw TCP on the address that many hosts share. The host is guessed from the last DNS answer, for the record
 * only.
 */
function sharedPortListener({ gate }: Context, port: number, likelyHost: () => string): Listener {
  const serve = async (): Promise<void> => {
    const host = likelyHost();
    if (!host) throw await gate.refuse({ via: "tcp", host, port, reason: "malformed" });
    const { allowed, reason, rule } = decide(gate.policy, { host, port, isAddress: false });
    throw await gate.refuse({ via: "tcp", host, port, rule, reason: allowed ? "needs-exact-entry" : reason });
  };
  return { via: "tcp", protocol: "raw", serve };
}

/** An address and port to listen on. Without a target, each connection must name its own host. */
interface Endpoint {
  address: string;
  port: number;
  target?: Target;
}

/**
 * Maps names to the gateway's addresses. Most names share the main address, which carries no raw TCP. A host with a raw
 * port gets a spare address and keeps it for the whole run, since programs cache addresses.
 */
class AddressBook {
  readonly #placement: Placement;
  readonly #assigned = new Map<string, { address: string; ports: Set<number> }>();
  #lastSharedHost = "";

  constructor(placement: Placement) {
    this.#placement = placement;
  }

  get sharedEndpoints(): Endpoint[] {
    return this.#defaultPorts.map((port) => ({ address: this.#placement.address, port }));
  }

  /** The last host that DNS answered with the main address. */
  get lastSharedHost(): string {
    return this.#lastSharedHost;
  }

  get #defaultPorts(): number[] {
    return [TLS_PORT, HTTP_PORT, ...(this.#placement.watchedPorts ?? [])];
  }

  addressFor(host: string): string {
    const own = this.#assigned.get(host)?.address;
    if (!own) this.#lastSharedHost = host;
    return own ?? this.#placement.address;
  }

  /** Returns the endpoints that are new. When the spare addresses run out, further hosts get none. */
  assign(rawHosts: Map<string, Set<number>>): Endpoint[] {
    const endpoints: Endpoint[] = [];
    for (const [host, rawPorts] of rawHosts) {
      const address = this.#assigned.get(host)?.address ?? this.#placement.spareAddresses[this.#assigned.size];
      if (!address) continue;
      const before = this.#assigned.get(host)?.ports;
      const ports = new Set([...(before ?? this.#defaultPorts), ...rawPorts]);
      this.#assigned.set(host, { address, ports });
      for (const port of ports) {
        if (!before?.has(port)) endpoints.push({ address, port, target: { host, port, isAddress: false } });
      }
    }
    return endpoints;
  }
}

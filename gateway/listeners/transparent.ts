/** Serves programs that ignore the proxy, by answering their DNS queries with the gateway's own addresses. */
import type { Context } from "../context.js";
import { decide, HTTP_PORT, MACHINE_HOST, parseHost, parseTarget, TLS_PORT } from "../policy/index.js";
import type { Placement } from "../protocol/config.js";
import { rawHosts } from "../protocol/raw-hosts.js";
import { parseHello } from "../streams/client-hello.js";
import type { Wire } from "../streams/wire.js";
import { openTunnel } from "../tunnel.js";
import { nameServer, serveDns } from "./dns.js";
import type { Listener, Listeners } from "./listeners.js";

/**
 * Most names share the gateway's main address, which carries only TLS and HTTP. A host with a raw port gets a spare
 * address, and keeps it for the whole run because programs cache addresses.
 */
export class TransparentRouting {
  readonly #context: Context;
  readonly #listeners: Listeners;
  readonly #placement: Placement;
  /** The ports that are open on every address. */
  readonly #defaultPorts: number[];
  readonly #spares = new Map<string, { address: string; ports: Set<number> }>();
  /** The last host that DNS answered with the main address. */
  #lastSharedHost = "";

  constructor(context: Context, listeners: Listeners, placement: Placement) {
    this.#context = context;
    this.#listeners = listeners;
    this.#placement = placement;
    this.#defaultPorts = [TLS_PORT, HTTP_PORT, ...(placement.watchedPorts ?? [])];
  }

  async start(searchDomains: string[]): Promise<void> {
    const { address } = this.#placement;
    const answer = nameServer(this.#context.gate, (host) => this.#addressFor(host), searchDomains);
    await Promise.all([
      serveDns(this.#listeners, address, answer, this.#context.limits),
      ...this.#defaultPorts.map((port) => this.#listeners.listen(address, port, this.#listenerFor(port))),
      this.followPolicy(),
    ]);
  }

  /** Opens the raw ports that the policy now names. A revoked one stays open, so that its refusals are logged. */
  async followPolicy(): Promise<void> {
    const opening: Promise<number>[] = [];
    for (const [host, rawPorts] of rawHosts(this.#context.gate.policy.rules)) {
      const before = this.#spares.get(host);
      const address = before?.address ?? this.#placement.spareAddresses[this.#spares.size];
      // Once the spare addresses run out, further hosts are reachable only through the proxy.
      if (!address) continue;
      const ports = new Set([...(before?.ports ?? this.#defaultPorts), ...rawPorts]);
      this.#spares.set(host, { address, ports });
      for (const port of ports) {
        if (!before?.ports.has(port))
          opening.push(this.#listeners.listen(address, port, this.#listenerFor(port, host)));
      }
    }
    await Promise.all(opening);
  }

  #addressFor(host: string): string {
    const spare = this.#spares.get(host)?.address;
    if (!spare) this.#lastSharedHost = host;
    return spare ?? this.#placement.address;
  }

  /** `host` is the owner of a spare address. On the main address, each connection must name its own host. */
  #listenerFor(port: number, host?: string): Listener {
    const context = this.#context;
    if (port === HTTP_PORT) {
      return { via: "http", protocol: "http", serve: (client) => context.serveHttp(client, { kind: "direct" }) };
    }
    // The user's machine may run anything on 443, with or without a server name.
    if (port === TLS_PORT && host !== MACHINE_HOST) {
      return { via: "tls", protocol: "tls", serve: (client) => serveTls(context, client) };
    }
    const serve = (client: Wire): Promise<void> =>
      host
        ? openTunnel(context, client, { via: "tcp", target: { host, port, isAddress: false } })
        : this.#refuseRaw(port);
    return { via: "tcp", protocol: "raw", serve };
  }

  /** Refuses raw TCP on the main address. The host is guessed from the last DNS answer, for the record only. */
  async #refuseRaw(port: number): Promise<never> {
    const { gate } = this.#context;
    const host = this.#lastSharedHost;
    if (!host) throw await gate.refuse({ via: "tcp", host, port, reason: "malformed" });
    const { allowed, reason, rule } = decide(gate.policy, { host, port, isAddress: false });
    throw await gate.refuse({ via: "tcp", host, port, rule, reason: allowed ? "needs-exact-entry" : reason });
  }
}

/** TLS from a program that ignores the proxy. The server name says where it is going. */
async function serveTls(context: Context, client: Wire): Promise<void> {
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
}

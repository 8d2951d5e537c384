/** Serves programs that ignore the proxy: the gateway is their DNS server, and then the address it gave them. */
import type { Context } from "../context.js";
import { dnsListener, serveDatagrams } from "../listeners/dns.js";
import type { Doors } from "../listeners/doors.js";
import { httpListener } from "../listeners/http.js";
import type { Listener } from "../listeners/listener.js";
import { strayListener, tcpListener } from "../listeners/tcp.js";
import { tlsListener } from "../listeners/tls.js";
import { MACHINE_HOST } from "../policy/spec.js";
import { HTTP_PORT, TLS_PORT } from "../policy/target.js";
import type { Placement } from "../protocol/config.js";
import { rawHosts } from "../protocol/raw-hosts.js";
import { AddressBook, type Door } from "./address-book.js";
import { NameServer } from "./name-server.js";

const DNS_PORT = 53;

export class TransparentRouting {
  readonly #context: Context;
  readonly #doors: Doors;
  readonly #address: string;
  readonly #book: AddressBook;

  constructor(context: Context, doors: Doors, placement: Placement) {
    this.#context = context;
    this.#doors = doors;
    this.#address = placement.address;
    this.#book = new AddressBook(placement);
  }

  async start(searchDomains: string[]): Promise<void> {
    const names = new NameServer(this.#context.gate, this.#book, searchDomains);
    await Promise.all([
      this.#doors.bind(this.#address, DNS_PORT).then((socket) => serveDatagrams(socket, names, this.#doors)),
      this.#doors.listen(this.#address, DNS_PORT, dnsListener(names, this.#context.limits)),
      this.#open(this.#book.sharedDoors),
      this.followPolicy(),
    ]);
  }

  /** Opens the raw ports that the policy now names. A revoked one stays open, so that its refusals are logged. */
  followPolicy(): Promise<void> {
    return this.#open(this.#book.assign(rawHosts(this.#context.gate.policy.rules)));
  }

  async #open(doors: Door[]): Promise<void> {
    await Promise.all(doors.map((door) => this.#doors.listen(door.address, door.port, this.#listenerFor(door))));
  }

  #listenerFor({ port, target }: Door): Listener {
    if (port === HTTP_PORT) return httpListener(this.#context);
    if (!target && port !== TLS_PORT) return strayListener(this.#context, port, () => this.#book.lastSharer);
    // The user's machine may run anything on 443, with or without a server name.
    const isRaw = target && (port !== TLS_PORT || target.host === MACHINE_HOST);
    return isRaw ? tcpListener(this.#context, target) : tlsListener(this.#context);
  }
}

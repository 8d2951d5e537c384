import { TLSSocket } from "node:tls";
import type { FilterServices, HttpFilter } from "../filters/filter.js";
import { type Filters, loadFilters } from "../filters/index.js";
import type { SecuredWire } from "../outbound/verified-tls.js";
import { type Policy, parseRule, type Target } from "../policy/index.js";
import type { GatewayConfig } from "../protocol/config.js";
import { scopesOf } from "../protocol/filters.js";
import { DuplexWire, WireStream } from "../streams/adapters.js";
import type { Wire } from "../streams/wire.js";
import { Authority } from "./authority.js";

/** Opens the TLS of each target that a filter covers. Such a target never gets a raw tunnel. */
export class Inspection {
  readonly filters: Filters;
  readonly #authority: Authority;

  private constructor(filters: Filters, authority: Authority) {
    this.filters = filters;
    this.#authority = authority;
  }

  static async create(config: GatewayConfig, policy: () => Policy, services: FilterServices): Promise<Inspection> {
    const hosts = [
      ...[...config.secrets, ...scopesOf(config.filters)].flatMap(({ hosts }) =>
        hosts.map((entry) => parseRule(entry)),
      ),
      ...policy().requestRules.map(({ rule }) => rule),
    ];
    return new Inspection(...(await Promise.all([loadFilters(config, policy, services), Authority.create(hosts)])));
  }

  get caCertificate(): string {
    return this.#authority.certificate;
  }

  /** The one test of whether a target is inspected: it is if this finds a filter. */
  filtersFor(target: Target): HttpFilter[] {
    return this.filters.all.filter((filter) => filter.covers(target));
  }

  /** Terminates the client's TLS with a certificate for `target`, and waits for the first decrypted byte. */
  async openTls(client: Wire, target: Target, timeoutMs: number): Promise<SecuredWire | "timeout"> {
    const secureContext = await this.#authority.contextFor(target);
    const socket = new TLSSocket(new WireStream(client), {
      isServer: true,
      secureContext,
      ALPNProtocols: ["h2", "http/1.1"],
    });
    // Passing the error on puts it in the log, for example when the client does not trust the CA.
    socket.on("error", (error) => client.destroy(error));
    const wire = new DuplexWire(socket, client);
    if ((await wire.peek(() => true, timeoutMs)) === "timeout") return "timeout";
    return { wire, isHttp2: socket.alpnProtocol === "h2" };
  }
}

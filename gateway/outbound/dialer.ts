import { MACHINE_HOST, type Target } from "../policy/index.js";
import { DuplexWire } from "../streams/adapters.js";
import type { Wire } from "../streams/wire.js";
import { DialError, isTimeout, withDeadline } from "./faults.js";
import type { ParentProxy, ParentServices } from "./parent-proxy.js";
import type { NameCache } from "./resolver.js";

export interface Route {
  kind: "direct" | "machine" | "parent";
  /** What the target resolves to here. A direct route dials the first. */
  addresses: string[];
}

interface DialerServices extends ParentServices {
  names: NameCache;
  parent: ParentProxy | undefined;
}

/** After a local lookup times out, names go to the parent proxy without one for this long. */
const SKIP_LOOKUPS_MS = 60_000;

/** Finds the route to an allowed target, and dials it once the gate has checked its addresses. */
export class Dialer {
  readonly #services: DialerServices;
  #skipLookupsUntil = 0;

  constructor(services: DialerServices) {
    this.#services = services;
  }

  /** `recordLookup` is given for a name that the sandbox chose, as in `NameCache.lookUp`. */
  async route(target: Target, recordLookup?: () => Promise<void>): Promise<Route | "overloaded"> {
    const { names, parent } = this.#services;
    if (target.host === MACHINE_HOST) return { kind: "machine", addresses: [] };
    const kind = parent?.isBypassedFor(target) === false ? "parent" : "direct";
    const known = target.isAddress ? [target.host] : names.known(target.host);
    if (known) return { kind, addresses: known };
    if (kind === "parent" && performance.now() < this.#skipLookupsUntil) return { kind, addresses: [] };
    const lookup = names.lookUp(target.host, recordLookup);
    if (lookup === "overloaded") return lookup;
    return { kind, addresses: await (kind === "parent" ? this.#optionalLookup(lookup) : lookup) };
  }

  /** Dials a checked route, with no further lookup. `stopAtParent` connects to a parent proxy but opens no tunnel. */
  async dial(target: Target, route: Route, stopAtParent: boolean): Promise<Wire> {
    const { sockets, names, supervisor, parent, limits } = this.#services;
    if (route.kind === "machine") return new DuplexWire(await supervisor.dialMachine(target.port));
    if (route.kind === "parent" && parent) return parent.dial(stopAtParent ? undefined : target);
    const [address, next] = route.addresses;
    if (!address) throw new DialError("the name does not resolve");
    try {
      return await sockets.connect(address, target.port, next ? limits.dialNextMs : limits.dialMs);
    } catch (error) {
      names.demote(target.host, address);
      throw error;
    }
  }

  /** Behind a company proxy, outside names often get no answer at all. The parent resolves them anyway. */
  async #optionalLookup(lookup: Promise<string[]>): Promise<string[]> {
    try {
      return await withDeadline(lookup, this.#services.limits.optionalLookupMs);
    } catch (error) {
      if (!isTimeout(error)) throw error;
      this.#skipLookupsUntil = performance.now() + SKIP_LOOKUPS_MS;
      return [];
    }
  }
}

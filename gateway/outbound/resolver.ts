/** Name lookups. None applies a search domain: the name that was checked is the name that is asked for. */
import { execFile } from "node:child_process";
import { Resolver as DnsClient, lookup } from "node:dns/promises";
import { setMaxListeners } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { isIP } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

/** Returns a name's addresses. It rejects, or returns none, when there are none. */
export type Resolver = (host: string) => Promise<string[]>;

/** How long an IPv4 answer waits for the IPv6 one, which some networks never give. */
const SECOND_FAMILY_MS = 50;
/** Not looked up on PATH, which may lead into the workspace. */
const GETENT = "/usr/bin/getent";
const LOOKUP_MS = 30_000;

/**
 * On the user's machine, only the system's resolver knows about split DNS and VPNs. In a container, querying DNS
 * directly is equivalent and cheaper. `stopped` abandons the lookups that are under way.
 */
export function systemResolver(onMachine: boolean, stopped?: AbortSignal): Resolver {
  const query = onMachine ? askSystem(stopped) : askDns(new DnsClient({ timeout: 2000, tries: 3 }));
  return async (host) => {
    const listed = inHostsFile(host);
    return listed.length > 0 ? listed : query(host);
  };
}

/** The DNS search list. A sandbox inherits the same list as the gateway. */
export function searchDomains(): string[] {
  const line = fieldsOf("/etc/resolv.conf").findLast(([key]) => key === "search" || key === "domain");
  return (line ?? []).slice(1).map((domain) => domain.replace(/\.$/, ""));
}

/**
 * Node's own `lookup` runs two names at a time and cannot be cancelled, so a few that get no answer would hold up every
 * other name, and the process's exit. `getent` makes the same call in a process of its own.
 */
function askSystem(signal: AbortSignal | undefined): Resolver {
  if (!existsSync(GETENT))
    return async (host) => (await lookup(`${host}.`, { all: true })).map(({ address }) => address);
  if (signal) setMaxListeners(0, signal);
  return (host) =>
    new Promise((resolve) => {
      execFile(GETENT, ["ahosts", "--", `${host}.`], { signal, timeout: LOOKUP_MS, cwd: "/" }, (_error, output) => {
        resolve([...new Set(output.match(/^\S+/gm))].filter((address) => isIP(address)));
      });
    });
}

function askDns(client: DnsClient): Resolver {
  return async (host) => {
    const second = client.resolve6(host).catch(() => []);
    const first = await client.resolve4(host).catch(() => []);
    return [...first, ...(await (first.length > 0 ? Promise.race([second, sleep(SECOND_FAMILY_MS, [])]) : second))];
  };
}

/** Read here because the system skips /etc/hosts for a name with a final dot, which turns the search list off. */
function inHostsFile(host: string): string[] {
  return fieldsOf("/etc/hosts").flatMap(([address = "", ...names]) =>
    isIP(address) && names.includes(host) ? [address] : [],
  );
}

function fieldsOf(file: string): string[][] {
  try {
    const lines = readFileSync(file, "latin1").toLowerCase().split("\n");
    return lines.map((line) => line.replace(/#.*/, "").trim().split(/\s+/));
  } catch {
    return [];
  }
}

const FOUND_MS = 30_000;
const NOT_FOUND_MS = 2000;
const MAX_NAMES = 10_000;
const ADDRESSES_PER_FAMILY = 4;

/** Remembers lookups, and lets connections to one name share the lookup that is under way. */
export class NameCache {
  readonly #resolver: Resolver;
  readonly #maxLookups: number;
  readonly #known = new Map<string, { addresses: string[]; expiresAt: number }>();
  readonly #underWay = new Map<string, Promise<string[]>>();

  constructor(resolver: Resolver, maxLookups: number) {
    this.#resolver = resolver;
    this.#maxLookups = maxLookups;
  }

  known(host: string): string[] | undefined {
    const entry = this.#known.get(host);
    return entry && entry.expiresAt > performance.now() ? entry.addresses : undefined;
  }

  /**
   * Resolves to no addresses if the name does not resolve. `recordLookup` is given for a name that the sandbox chose,
   * and must succeed before the query is sent. Only such lookups count against the limit, since only they can come in
   * floods.
   */
  lookUp(host: string, recordLookup?: () => Promise<void>): Promise<string[]> | "overloaded" {
    const underWay = this.#underWay.get(host);
    if (underWay) return underWay;
    if (recordLookup && this.#underWay.size >= this.#maxLookups) return "overloaded";
    const lookup = Promise.resolve(recordLookup?.())
      .then(() => this.#query(host))
      .finally(() => this.#underWay.delete(host));
    this.#underWay.set(host, lookup);
    return lookup;
  }

  /** Later connections try the name's other addresses first. */
  demote(host: string, address: string): void {
    const entry = this.#known.get(host);
    if (entry?.addresses.includes(address)) {
      entry.addresses = [...entry.addresses.filter((other) => other !== address), address];
    }
  }

  async #query(host: string): Promise<string[]> {
    const found = [...new Set(await this.#resolver(host).catch(() => []))];
    const families = [found.filter((one) => !one.includes(":")), found.filter((one) => one.includes(":"))];
    const addresses = families.flatMap((family) => family.slice(0, ADDRESSES_PER_FAMILY));
    if (this.#known.size >= MAX_NAMES) this.#known.clear();
    const lifetime = addresses.length > 0 ? FOUND_MS : NOT_FOUND_MS;
    this.#known.set(host, { addresses, expiresAt: performance.now() + lifetime });
    return addresses;
  }
}

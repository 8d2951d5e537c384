/** Raw TCP does not say where it is going, so each host that is reached that way needs an address to itself. */
import { HTTP_PORT, parseRequestRule, parseRule, type Rule, TLS_PORT } from "../policy/index.js";
import type { GatewayConfig } from "./config.js";
import { policyWithFilters } from "./filters.js";

/** The raw ports of each host. The user's machine comes first, since programs never reach it through the proxy. */
export function rawHosts(rules: readonly Rule[]): Map<string, Set<number>> {
  const allowing = rules.filter(({ effect }) => effect === "allow");
  const machine = allowing.filter(({ kind }) => kind === "machine");
  const named = allowing.filter(({ kind, port }) => kind === "exact" && port !== TLS_PORT && port !== HTTP_PORT);
  const hosts = new Map<string, Set<number>>();
  for (const { host, port } of [...machine, ...named]) {
    if (port !== undefined) hosts.set(host, (hosts.get(host) ?? new Set<number>()).add(port));
  }
  return hosts;
}

/** As `rawHosts`, for the runtime that provides the addresses. For speed, it parses only entries with a port. */
export function rawHostsOf(config: GatewayConfig): Map<string, Set<number>> {
  const policy = policyWithFilters(config);
  const withPorts = [...policy.rules, ...(policy.granted ?? [])]
    .filter((text) => text.includes(":"))
    .map((text) => parseRule(text));
  return rawHosts([...withPorts, ...policy.requestRules.map((text) => parseRequestRule(text).rule)]);
}

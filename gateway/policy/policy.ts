import { bitsOf, parseAddress } from "./address.js";
import { parseRequestRule, type RequestRule } from "./request-rule.js";
import { parseRule, type Rule } from "./rule.js";
import type { PolicySpec } from "./spec.js";
import type { Target } from "./target.js";
import { fixedDomainOf, hostMatcher, pathMatcher } from "./wildcard.js";

/** A `PolicySpec` made ready for deciding. It never changes: new rules make a new policy. */
export interface Policy {
  readonly spec: PolicySpec;
  /** The entries, and the hosts that request rules and other filters allow. */
  readonly rules: Rule[];
  readonly allowed: RuleIndex;
  readonly denied: RuleIndex;
  /** The hosts that request rules or optional filters limit. */
  readonly inspected: RuleIndex;
  readonly requestRules: readonly (RequestRule & { matchesPath: (path: string) => boolean })[];
  /** The bits of the pool and of the machine's addresses. */
  readonly guarded: readonly string[];
  /** The ceiling, as an allowlist of its own. */
  readonly ceiling?: Policy;
}

/** Throws `EntryError` if a rule is malformed. */
export function compilePolicy(spec: PolicySpec): Policy {
  const requestRules = spec.requestRules
    .map(parseRequestRule)
    .map((request) => ({ ...request, matchesPath: pathMatcher(request.path) }));
  const ruled = requestRules.map((request) => request.rule);
  const inspected = [...ruled, ...(spec.filtered ?? []).map(parseRule)];
  const all = [...[...spec.rules, ...(spec.granted ?? [])].map(parseRule), ...ruled];
  const rules = [...new Map(all.map((rule) => [rule.text, rule])).values()];
  return {
    spec,
    rules,
    allowed: new RuleIndex(rules.filter((rule) => rule.effect === "allow")),
    denied: new RuleIndex(rules.filter((rule) => rule.effect === "deny")),
    inspected: new RuleIndex(inspected),
    requestRules,
    guarded: [...spec.pool, ...spec.machineAddresses.map((address) => parseAddress(address) ?? address)].map(bitsOf),
    ceiling: compileCeiling(spec),
  };
}

function compileCeiling({ ceiling, pool, machineAddresses }: PolicySpec): Policy | undefined {
  if (!ceiling) return undefined;
  const rules = [...(ceiling.allow ?? []), ...ceiling.deny];
  return compilePolicy({ mode: "enforce", rules, requestRules: [], pool, machineAddresses });
}

/** Finds the rules for a host with one map look-up per label or prefix length, however many rules there are. */
export class RuleIndex {
  readonly #exact = new Map<string, Rule[]>();
  readonly #suffixes = new Map<string, Rule[]>();
  readonly #globs = new Map<string, { rule: Rule; matches: (host: string) => boolean }[]>();
  readonly #ranges = new Map<string, Rule[]>();
  readonly #rangeLengths: number[];

  constructor(rules: readonly Rule[]) {
    for (const rule of rules) {
      if (rule.kind === "cidr") append(this.#ranges, bitsOf(rule.host), rule);
      else if (rule.kind === "suffix") append(this.#suffixes, rule.host, rule);
      else if (rule.kind !== "glob") append(this.#exact, rule.host, rule);
      else append(this.#globs, fixedDomainOf(rule.host), { rule, matches: hostMatcher(rule.host) });
    }
    this.#rangeLengths = [...new Set([...this.#ranges.keys()].map((bits) => bits.length))].sort((a, b) => b - a);
  }

  covers(target: Target): boolean {
    return onPort(this.forTarget(target), target.port) !== undefined;
  }

  /** The rules that match a target on any port. */
  forTarget({ host, isAddress }: Target): Rule[] {
    return isAddress ? this.forAddress(bitsOf(host)) : this.forName(host);
  }

  /** The rules that match a name on any port, the most specific first. */
  forName(host: string): Rule[] {
    const found = this.#exact.get(host)?.slice() ?? [];
    if (this.#suffixes.size === 0 && this.#globs.size === 0) return found;
    let start = 0;
    do {
      const domain = host.slice(start);
      for (const glob of this.#globs.get(domain) ?? []) if (glob.matches(host)) found.push(glob.rule);
      for (const rule of this.#suffixes.get(domain) ?? []) found.push(rule);
      start = host.indexOf(".", start) + 1;
    } while (start > 0);
    return found;
  }

  /** The rules whose range holds an address and has at least `shortest` bits, the narrowest first. */
  forAddress(bits: string, shortest = 0): Rule[] {
    return this.#rangeLengths
      .filter((length) => length >= shortest && length <= bits.length)
      .flatMap((length) => this.#ranges.get(bits.slice(0, length)) ?? []);
  }
}

export function onPort(rules: readonly Rule[], port: number): Rule | undefined {
  return rules.find((rule) => rule.port === undefined || rule.port === port);
}

function append<Value>(map: Map<string, Value[]>, key: string, value: Value): void {
  const values = map.get(key);
  if (values) values.push(value);
  else map.set(key, [value]);
}

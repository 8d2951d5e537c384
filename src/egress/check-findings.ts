/** What `harness check` says of settings that are valid, but may not do what their author expects. */
import { classifyAddress } from "../../gateway/policy/address-class.js";
import {
  decide,
  hasRequestRules,
  isLoopback,
  MACHINE_HOST,
  type Policy,
  type Rule,
} from "../../gateway/policy/index.js";
import type { BudgetConfig } from "../../gateway/protocol/filters.js";
import { describeBudget, NAME_THE_SERVER, NOTHING_METERED } from "./budget.js";
import { isWildcardAllow } from "./entries.js";

export interface Finding {
  /** A `warning` is about access; a `note` is about how an entry works. */
  level: "warning" | "note";
  entry?: string;
  message: string;
}

/** Entries with the same finding, beyond this many, are counted and not listed. */
const MAX_ALIKE = 10;

interface Lint {
  level: Finding["level"];
  applies(rule: Rule, policy: Policy): boolean;
  message: string;
}

const LINTS: readonly Lint[] = [
  {
    level: "warning",
    applies: ({ kind, host }) => kind === "exact" && !host.includes(".") && !isLoopback(host),
    message: "this is read as a host name. A preset starts with preset:, a file with @, and a comment with #.",
  },
  {
    level: "warning",
    applies: ({ kind, host }) => kind === "cidr" && /\/[0-7]$/.test(host),
    message: "this range holds strangers' hosts, and a ! entry for a name does not stop a connection by address.",
  },
  {
    level: "warning",
    applies: ({ text }) => text === MACHINE_HOST,
    message: `on Docker for Linux this opens every port of your machine, unlogged; elsewhere, only the model's. ${MACHINE_HOST}:PORT is exact.`,
  },
  {
    level: "warning",
    applies: ({ host }) => isLoopback(host),
    message: `in a run this is not your machine, which is ${MACHINE_HOST}:PORT.`,
  },
  {
    level: "warning",
    applies: (rule, policy) => !isLoopback(rule.host) && isReservedAddress(rule, policy),
    message: "this opens a reserved address, such as a metadata service, a sandbox network or your machine.",
  },
  {
    level: "warning",
    applies: isOverruled,
    message: "a ! entry refuses this host, so the entry has no effect.",
  },
  {
    level: "note",
    applies: isLimited,
    message: "only the requests that --allow-request names are allowed; this entry does not widen them.",
  },
  {
    level: "note",
    applies: (rule) => rule.kind === "cidr" || (isWildcardAllow(rule) && rule.port !== 443 && rule.port !== 80),
    message: "this works only through the proxy (CONNECT). For a program that ignores proxies, name the exact host.",
  },
];

export async function entryFindings(policy: Policy): Promise<Finding[]> {
  const allows = policy.rules.filter((rule) => rule.effect === "allow");
  const findings: Finding[] = [];
  for (const { level, applies, message } of [...(await wildcardLints(allows)), ...LINTS]) {
    const entries = allows.filter((rule) => applies(rule, policy)).map((rule) => rule.text);
    findings.push(...entries.slice(0, MAX_ALIKE).map((entry) => ({ level, entry, message })));
    const more = entries.length - MAX_ALIKE;
    if (more > 0) findings.push({ level, message: `The same holds for ${more} more.` });
  }
  return findings;
}

async function wildcardLints(allows: Rule[]): Promise<Lint[]> {
  if (!allows.some(isWildcardAllow)) return [];
  const { isSharedDomain } = await import("./public-suffix.js");
  const message = "strangers can own hosts under this domain. Name the hosts that you need.";
  return [{ level: "warning", applies: (rule) => isWildcardAllow(rule) && isSharedDomain(rule), message }];
}

function isReservedAddress({ kind, host }: Rule, policy: Policy): boolean {
  return kind === "cidr" && classifyAddress(host, policy.guarded).kind === "reserved";
}

function isOverruled({ kind, host, port }: Rule, policy: Policy): boolean {
  if (port === undefined || kind === "suffix" || kind === "glob" || host.includes("/")) return false;
  return decide(policy, { host, port, isAddress: kind === "cidr" }).reason === "denied-by-rule";
}

function isLimited({ kind, host, port, text }: Rule, policy: Policy): boolean {
  if (kind !== "exact" || port === undefined) return false;
  return hasRequestRules(policy, { host, port, isAddress: false }) && policy.spec.rules.includes(text);
}

export function budgetFindings(budget: BudgetConfig | undefined): Finding[] {
  if (!budget) return [];
  if (budget.hosts.length === 0) return [{ level: "warning", message: `${NOTHING_METERED} ${NAME_THE_SERVER}` }];
  return describeBudget(budget).map((line, index) => ({
    level: "note",
    message: `${index ? "" : "The limit is "}${line}.`,
  }));
}

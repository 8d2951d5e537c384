/** Judges targets as a gateway would, without the network: no name is resolved. */

import { classifyAddress } from "../../gateway/policy/address-class.js";
import {
  compilePolicy,
  decide,
  decideRequest,
  explainRefusal,
  hasRequestRules,
  MACHINE_HOST,
  type Policy,
  type PolicySpec,
  parseHost,
  parseTarget,
  type Reason,
  type Rule,
  type Target,
} from "../../gateway/policy/index.js";
import { SCHEME_PORTS } from "../../gateway/policy/rule.js";
import { isLoopback, TLS_PORT } from "../../gateway/policy/target.js";
import { type BudgetConfig, type FilterConfigs, policyWithFilters } from "../../gateway/protocol/filters.js";
import { type BudgetSpec, meteredHosts, readBudget } from "./budget.js";
import { budgetFindings, judgeBudget } from "./budget-check.js";
import {
  type CooldownRequest,
  type CooldownView,
  cooldownWarnings,
  describeCooldown,
  readCooldown,
  viewCooldown,
} from "./cooldown.js";
import { judgeCooldown } from "./cooldown-check.js";
import { isWildcardAllow, shown } from "./entries.js";
import { describeGitRules, gitWarnings, readGitRules } from "./git.js";
import { judgeGit } from "./git-check.js";
import { type ListContext, readEgress, readRequestRules } from "./list.js";
import { machineAddresses, refuseUnenforceableRequests } from "./machine.js";
import { subnetPool } from "./pool.js";
import { presetFinder } from "./presets.js";

export interface CheckRequest extends CooldownRequest, BudgetSpec {
  egress: string[];
  allowRequest: string[];
  git?: string[];
  /** From the company's policy. */
  ceiling?: PolicySpec["ceiling"];
  /** Each is a host, `host:port` or a URL, which may follow a method and a space. */
  targets: string[];
}

export interface TargetVerdict {
  host: string;
  port?: number;
  /** Present when request rules judged the target. */
  method?: string;
  path?: string;
  decision: "allow" | "deny";
  reason: Reason;
  rule?: string;
  why: string;
  /** What would allow it. */
  entry?: string;
  /** An entry such as `preset:npm` that would too. */
  preset?: string;
}

export interface CheckResult {
  rules: string[];
  requestRules: string[];
  git?: string[];
  cooldown?: CooldownView;
  /** `hosts` holds only the metered hosts that are allowed. */
  budget?: BudgetConfig;
  localOnly: boolean;
  findings: Finding[];
  targets: TargetVerdict[];
}

interface WrittenRequest {
  method?: string;
  scheme?: string;
  path: string;
}

const TARGET = /^(?:([a-z]+)\s+)?(?:([a-z]+):\/\/(?:[^/?#@\\]*@)?)?([^/?#]*)([^#]*)/i;

export async function checkEgress(request: CheckRequest, context: ListContext): Promise<CheckResult> {
  const { rules, localOnly, warnings } = await readEgress(request.egress, context);
  const requestRules = await readRequestRules(request.allowRequest);
  refuseUnenforceableRequests({ rules, localOnly }, requestRules);
  const git = readGitRules(request.git ?? [], { rules, localOnly });
  const spec: PolicySpec = {
    mode: "enforce",
    rules: localOnly ? [...rules, MACHINE_HOST] : rules,
    requestRules,
    ceiling: request.ceiling,
    pool: subnetPool(context.env).ranges,
    machineAddresses: machineAddresses(),
  };
  const metered = readBudget(request, context.variables ?? {}, rules);
  const filters = { git, cooldown: readCooldown(request, context, git?.hosts).config, budget: metered };
  const cooldown = viewCooldown(filters.cooldown, spec);
  const policy = compilePolicy(policyWithFilters({ policy: spec, filters }));
  const budget = metered && { ...metered, hosts: meteredHosts(metered, policy.spec) };
  const findings: Finding[] = [
    ...[...warnings, ...gitWarnings(git, rules), ...cooldownWarnings(filters.cooldown, spec)].map(
      (message): Finding => ({ level: "warning", message }),
    ),
    ...describeGitRules(git?.rules).map((message): Finding => ({ level: "note", message: `${message}.` })),
    ...budgetFindings(budget),
    ...describeCooldown(cooldown).map((line): Finding => ({ level: "note", message: `--cooldown: ${line}` })),
    ...(await reviewPolicy(policy)),
  ];
  const targets = withPresets(request.targets.map((text) => judge(policy, text, filters)));
  return { rules, requestRules, git: git?.rules, cooldown, budget, localOnly, findings, targets };
}

function judge(policy: Policy, text: string, { git, cooldown, budget }: FilterConfigs): TargetVerdict {
  const [, method, scheme, authority = "", path = ""] = TARGET.exec(text.trim()) ?? [];
  const target = readTarget(authority, scheme ? SCHEME_PORTS.get(scheme.toLowerCase()) : TLS_PORT);
  if (!target) return refusal({ host: shown(text), reason: "malformed" });
  let verdict = judgeTarget(policy, target, { method, scheme, path });
  // No entry helps a host that --git keeps shut, so its refusal takes the place of `not-listed`.
  const mayPass = verdict.decision === "allow" || verdict.reason === "not-listed";
  const byGit = git && mayPass && judgeGit(git, target, method, path);
  if (byGit) verdict = { ...verdict, ...byGit, entry: undefined };
  if (verdict.decision === "allow" && budget) verdict = { ...verdict, ...judgeBudget(budget, target, method, path) };
  if (verdict.decision === "deny" || !cooldown) return verdict;
  return { ...verdict, ...judgeCooldown(cooldown, { target, isSecure: !/^http$/i.test(scheme ?? ""), method, path }) };
}

function judgeTarget(policy: Policy, target: Target, written: WrittenRequest): TargetVerdict {
  const { method, scheme, path } = written;
  const { host, port } = target;
  const isLimited = hasRequestRules(policy, target);
  if (isLimited && (method || scheme || path)) {
    const verb = method?.toUpperCase() ?? "GET";
    const { allowed, ...verdict } = decideRequest(policy, target, verb, path.startsWith("/") ? path : `/${path}`);
    return (allowed ? allowance : refusal)({ host, port, method: verb, ...verdict });
  }
  const { allowed, ...verdict } = decide(policy, target);
  if (!allowed) return refusal({ host, port, ...verdict });
  const result = allowance({ host, port, ...verdict });
  return isLimited ? { ...result, why: "only for the requests that --allow-request names" } : result;
}

/** People also write an IPv6 address without brackets. */
function readTarget(authority: string, port: number | undefined): Target | undefined {
  return parseTarget(authority, port) ?? (parseHost(authority) ? parseTarget(`[${authority}]`, port) : undefined);
}

type Facts = Omit<TargetVerdict, "decision" | "why">;

function allowance(facts: Facts): TargetVerdict {
  return { ...facts, decision: "allow", why: `the entry ${facts.rule} allows it` };
}

function refusal(facts: Facts): TargetVerdict {
  return { ...facts, decision: "deny", ...explainRefusal(facts) };
}

function withPresets(verdicts: TargetVerdict[]): TargetVerdict[] {
  if (!verdicts.some(({ entry }) => entry)) return verdicts;
  const presetFor = presetFinder();
  return verdicts.map((verdict) => {
    const name = verdict.entry && presetFor(verdict.host, verdict.port);
    return name ? { ...verdict, preset: `preset:${name}` } : verdict;
  });
}

/** What `check` says about entries that are valid, but may not do what their author expects. */

export interface Finding {
  /** A `warning` is about access; a `note` is about how an entry works. */
  level: "warning" | "note";
  entry?: string;
  message: string;
}

/** Entries with the same finding, beyond this many, are counted and not listed. */
const MAX_ALIKE = 10;

interface Review {
  level: Finding["level"];
  applies(rule: Rule, policy: Policy): boolean;
  message: string;
}

const REVIEWS: readonly Review[] = [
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

async function reviewPolicy(policy: Policy): Promise<Finding[]> {
  const allows = policy.rules.filter((rule) => rule.effect === "allow");
  const findings: Finding[] = [];
  for (const { level, applies, message } of [...(await wildcardReviews(allows)), ...REVIEWS]) {
    const entries = allows.filter((rule) => applies(rule, policy)).map((rule) => rule.text);
    findings.push(...entries.slice(0, MAX_ALIKE).map((entry) => ({ level, entry, message })));
    const more = entries.length - MAX_ALIKE;
    if (more > 0) findings.push({ level, message: `The same holds for ${more} more.` });
  }
  return findings;
}

async function wildcardReviews(allows: Rule[]): Promise<Review[]> {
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

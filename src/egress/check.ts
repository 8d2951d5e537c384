/** Judges targets as a gateway would, without the network: no name is resolved. */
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
  type Target,
} from "../../gateway/policy/index.js";
import { SCHEME_PORTS } from "../../gateway/policy/rule.js";
import { TLS_PORT } from "../../gateway/policy/target.js";
import { type BudgetConfig, type FilterConfigs, policyWithFilters } from "../../gateway/protocol/filters.js";
import { type BudgetSpec, meteredHosts, readBudget } from "./budget.js";
import { judgeBudget, judgeCooldown, judgeGit } from "./check-filters.js";
import { budgetFindings, entryFindings, type Finding } from "./check-findings.js";
import {
  type CooldownRequest,
  type CooldownView,
  cooldownWarnings,
  describeCooldown,
  readCooldown,
  viewCooldown,
} from "./cooldown.js";
import { shown } from "./entries.js";
import { describeGitRules, gitWarnings, readGitRules } from "./git.js";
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
    ...(await entryFindings(policy)),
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

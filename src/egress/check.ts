/** Judges targets as a gateway would, without the network: no name is resolved. */
import {
  compilePolicy,
  decide,
  decideRequest,
  explainRefusal,
  hasRequestRules,
  MACHINE_HOST,
  type Policy,
  parseHost,
  parseTarget,
  type Reason,
  type Target,
} from "../../gateway/policy/index.js";
import { SCHEME_PORTS } from "../../gateway/policy/rule.js";
import { TLS_PORT } from "../../gateway/policy/target.js";
import { shown } from "./entries.js";
import { type Finding, reviewPolicy } from "./findings.js";
import { type ListContext, readEgress, readRequestRules } from "./list.js";
import { machineAddresses } from "./machine.js";
import { subnetPool } from "./pool.js";
import { presetFinder } from "./presets.js";
import { refuseUnenforceableRequests } from "./unenforceable.js";

export interface CheckRequest {
  egress: string[];
  allowRequest: string[];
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
  localOnly: boolean;
  findings: Finding[];
  targets: TargetVerdict[];
}

const TARGET = /^(?:([a-z]+)\s+)?(?:([a-z]+):\/\/(?:[^/?#@\\]*@)?)?([^/?#]*)([^#]*)/i;

export async function checkEgress(request: CheckRequest, context: ListContext): Promise<CheckResult> {
  const { rules, localOnly, warnings } = await readEgress(request.egress, context);
  const requestRules = await readRequestRules(request.allowRequest);
  refuseUnenforceableRequests({ rules, localOnly }, requestRules);
  const policy = compilePolicy({
    mode: "enforce",
    rules: localOnly ? [...rules, MACHINE_HOST] : rules,
    requestRules,
    pool: subnetPool(context.env).ranges,
    machineAddresses: machineAddresses(),
  });
  const findings: Finding[] = [
    ...warnings.map((message): Finding => ({ level: "warning", message })),
    ...(await reviewPolicy(policy)),
  ];
  const targets = withPresets(request.targets.map((text) => judge(policy, text)));
  return { rules, requestRules, localOnly, findings, targets };
}

function judge(policy: Policy, text: string): TargetVerdict {
  const [, method, scheme, authority = "", path = ""] = TARGET.exec(text.trim()) ?? [];
  const target = readTarget(authority, scheme ? SCHEME_PORTS.get(scheme.toLowerCase()) : TLS_PORT);
  if (!target) return refusal({ host: shown(text), reason: "malformed" });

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

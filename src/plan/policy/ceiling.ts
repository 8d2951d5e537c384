/** Hands the policy's ceiling to a gateway, which asks it before each verdict, and finds entries that lie beyond it. */

import {
  compilePolicy,
  decide,
  decideName,
  MACHINE_HOST,
  type PolicySpec,
  parseRequestRule,
  parseRule,
} from "../../../gateway/policy/index.js";
import type { Rule } from "../../../gateway/policy/rule.js";
import type { Ceiling } from "../../../gateway/policy/spec.js";
import { fixedDomainOf } from "../../../gateway/policy/wildcard.js";
import type { GatewayConfig } from "../../../gateway/protocol/config.js";
import { policyWithFilters } from "../../../gateway/protocol/filters.js";
import { type CompanyPolicy, policySays } from "./policy.js";

const MAX_NAMED = 5;

/** `probePort` is that of the doctor's own server. */
export function underCeiling(config: GatewayConfig, policy?: CompanyPolicy, probePort?: number): GatewayConfig {
  if (!policy) return config;
  const probe = probePort === undefined ? undefined : { allow: [`${MACHINE_HOST}:${probePort}`], deny: [] };
  return {
    ...config,
    policy: { ...config.policy, ceiling: probe ?? policy.ceiling },
    upstreamProxy: config.upstreamProxy && { url: config.upstreamProxy.url, noProxy: policy.noProxy ?? [] },
  };
}

/** The allow entries of which the ceiling leaves nothing. This is for messages: only the gateway's verdict counts. */
export function entriesBeyond(ceiling: Ceiling, entries: string[]): string[] {
  const spec: PolicySpec = { mode: "enforce", rules: [], requestRules: [], pool: [], machineAddresses: [], ceiling };
  const policy = compilePolicy(spec);
  const isBeyond = ({ kind, host, port }: Rule): boolean => {
    if (kind === "suffix" || kind === "glob") {
      const allowed = ceiling.allow && policy.ceiling?.rules.filter((rule) => rule.effect === "allow");
      return allowed?.every((rule) => rule.port !== port || !shareDomain(rule.host, host)) ?? false;
    }
    if (host.includes("/")) return false;
    const verdict =
      port === undefined ? decideName(policy, host) : decide(policy, { host, port, isAddress: kind === "cidr" });
    return verdict.reason === "denied-by-policy";
  };
  return entries.filter((entry) => !entry.startsWith("!") && isBeyond(parseRule(entry)));
}

/** Completes "The policy FILE ...". */
export function doesNotAllow(entries: string[]): string {
  const more = entries.length > MAX_NAMED ? ` and ${entries.length - MAX_NAMED} more` : "";
  return `does not allow ${entries.slice(0, MAX_NAMED).join(", ")}${more}`;
}

/** A preset often names more than a policy does, so such entries do not stop a run. */
export function ceilingNotices(config: GatewayConfig, setupRules: string[] = []): string[] {
  const { ceiling, rules, requestRules, granted = [] } = policyWithFilters(config);
  if (!ceiling) return [];
  const requested = requestRules.map((text) => parseRequestRule(text).rule.text);
  const beyond = entriesBeyond(ceiling, [...new Set([...rules, ...requested, ...granted, ...setupRules])]);
  return beyond.length > 0 ? [policySays(`${doesNotAllow(beyond)}, which this run lists`)] : [];
}

function shareDomain(one: string, other: string): boolean {
  const [first = "", second = ""] = [one, other].map((host) => `.${fixedDomainOf(host.replace(/^\./, ""))}`);
  return first.endsWith(second) || second.endsWith(first);
}

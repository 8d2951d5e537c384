/** Every verdict on a connection or request. The order is always: the ceiling, then `!` entries, then allow entries, then the mode. */
import { parseAddress } from "./address.js";
import { type ClassifiedAddress, classifyAddress } from "./address-class.js";
import { onPort, type Policy } from "./policy.js";
import { folderOfEncodedSlash, normalisePath } from "./request-rule.js";
import type { Rule } from "./rule.js";
import type { Reason } from "./spec.js";
import { isLocalName, isLoopbackName, type Target } from "./target.js";

export interface Verdict {
  allowed: boolean;
  reason: Reason;
  /** The canonical text of the entry that decided, if one did. */
  rule?: string;
}

/** For an address, the final verdict. For a name, whether it may be resolved, after which `decideAddress` applies. */
export function decide(policy: Policy, target: Target): Verdict {
  const barred = policy.ceiling && refusalByCeiling(policy, decide(policy.ceiling, target));
  if (barred) return barred;
  return target.isAddress ? decideLiteral(policy, target) : decideNamed(policy, target);
}

/** Whether `target` may be dialled at an address that its name resolved to. */
export function decideAddress(policy: Policy, target: Target, resolved: string): Verdict {
  const canonical = parseAddress(resolved);
  if (canonical === undefined) return refused("malformed");
  const barred = policy.ceiling && refusalByCeiling(policy, decideAddress(policy.ceiling, target, canonical));
  if (barred) return barred;
  const address = classifyAddress(canonical, policy.guarded);
  const denial = denialOf(policy, address, target.port);
  if (denial) return refused("denied-by-rule", denial);

  const verdict = decide(policy, target);
  const mayBeAsked = mayAsk(policy, verdict);
  if (!verdict.allowed && !mayBeAsked) return verdict;
  if (address.kind !== "public" && !(verdict.reason === "listed" && mayLeadTo(policy, target, canonical, address))) {
    return refused(`${address.kind}-address`);
  }
  return mayBeAsked ? { allowed: true, reason: "approved" } : verdict;
}

/** For DNS: whether a name is allowed on any port. */
export function decideName(policy: Policy, host: string): Verdict {
  const barred = policy.ceiling && refusalByCeiling(policy, decideName(policy.ceiling, host));
  if (barred) return barred;
  const denials = policy.denied.forName(host);
  const everywhere = denials.find((rule) => rule.port === undefined);
  if (everywhere) return refused("denied-by-rule", everywhere);
  const rules = allowsOf(policy, host);
  const rule = rules.find(({ port }) => port === undefined || !onPort(denials, port));
  if (rule) return listed(rule);
  if (rules.length > 0 && policy.spec.mode === "enforce") return refused("denied-by-rule", denials[0]);
  return unlisted(policy, false, isLocalName(host) ? "reserved-address" : undefined);
}

/** Whether each request to `target` must be put to `decideRequest`, whatever else allows the host. */
export function hasRequestRules(policy: Policy, target: Target): boolean {
  return requestRuleHosts(policy, target).length > 0;
}

/** The verdict on one request. Without request rules for `target`, it is the verdict on the target. */
export function decideRequest(
  policy: Policy,
  target: Target,
  method: string,
  rawUrlPath: string,
): Verdict & { path: string } {
  const [rawPath = ""] = rawUrlPath.split("?", 1);
  const verdict = decide(policy, target);
  const hosts = requestRuleHosts(policy, target);
  if (!verdict.allowed || hosts.length === 0) return { ...verdict, path: rawPath };
  const rules = policy.requestRules.filter(
    ({ rule, methods }) => hosts.includes(rule) && (methods[0] === "*" || methods.includes(method)),
  );
  const path = normalisePath(rawPath);
  if (path !== undefined) {
    const match = rules.find(({ matchesPath }) => matchesPath(path));
    return { ...(match ? listed(match) : refused("request-not-listed")), path };
  }
  // Whether or not a server takes %2f for a slash, the path stays in this folder. A rule on all of it covers both.
  const folder = folderOfEncodedSlash(rawPath);
  const match = folder && rules.find(({ path, matchesPath }) => path.endsWith("/**") && matchesPath(folder));
  return { ...(match ? listed(match) : refused("ambiguous-path")), path: rawPath };
}

/** Whether the user may be asked to overrule this refusal. */
export function mayAsk({ spec }: Policy, { reason }: Verdict): boolean {
  return spec.mode === "ask" && (reason === "not-listed" || reason === "port-not-listed");
}

/** `verdict` is the ceiling's own. One without an allowlist refuses only what its `!` entries name. */
function refusalByCeiling({ spec }: Policy, { allowed, reason, rule }: Verdict): Verdict | undefined {
  if (allowed || (!spec.ceiling?.allow && reason !== "denied-by-rule")) return undefined;
  return refused("denied-by-policy", rule === undefined ? undefined : { text: rule });
}

function decideNamed(policy: Policy, { host, port }: Target): Verdict {
  const denial = onPort(policy.denied.forName(host), port);
  if (denial) return refused("denied-by-rule", denial);
  const rules = allowsOf(policy, host);
  const rule = onPort(rules, port);
  // No wildcard or mode opens the user's machine, so a filter on one of its ports says nothing of the others.
  const isOnlyExact = isLocalName(host) && !policy.requestRules.some((request) => request.rule.host === host);
  if (!isOnlyExact && isWidening(policy.inspected.forName(host), rule, port)) return refused("request-not-listed");
  if (rule) return listed(rule);
  return unlisted(policy, rules.length > 0, isLocalName(host) ? "reserved-address" : undefined);
}

function decideLiteral(policy: Policy, { host, port }: Target): Verdict {
  const address = classifyAddress(host, policy.guarded);
  const denial = denialOf(policy, address, port);
  if (denial) return refused("denied-by-rule", denial);
  const rules = policy.allowed.forAddress(address.bits, address.namedFrom);
  const rule = onPort(rules, port);
  if (isWidening(policy.inspected.forAddress(address.bits), rule, port)) return refused("request-not-listed");
  if (rule) return listed(rule);
  if (address.kind === "reserved" && rules.length === 0) return refused("reserved-address");
  return unlisted(policy, rules.length > 0, address.kind === "public" ? undefined : `${address.kind}-address`);
}

/** The verdict on a target that no entry allows. `hardRefusal` is given if no mode may allow it either. */
function unlisted(policy: Policy, onOtherPorts: boolean, hardRefusal: Reason | undefined): Verdict {
  const { mode } = policy.spec;
  if (mode !== "enforce" && hardRefusal) return refused(hardRefusal);
  if (mode === "learn") return { allowed: true, reason: "learned" };
  if (mode === "open") return { allowed: true, reason: "open" };
  return refused(onOtherPorts ? "port-not-listed" : "not-listed");
}

function allowsOf(policy: Policy, host: string): Rule[] {
  const rules = policy.allowed.forName(host);
  return isLocalName(host) ? rules.filter(namesOneHost) : rules;
}

function denialOf(policy: Policy, { bits, carried }: ClassifiedAddress, port: number): Rule | undefined {
  const direct = onPort(policy.denied.forAddress(bits), port);
  return direct ?? (carried === undefined ? undefined : onPort(policy.denied.forAddress(carried), port));
}

/** Another port may serve the same API and so bypass a host's filters. Only an exact entry allows one. */
function isWidening(inspected: Rule[], rule: Rule | undefined, port: number): boolean {
  return inspected.length > 0 && !onPort(inspected, port) && !(rule && namesOneHost(rule));
}

function namesOneHost({ kind, host }: Rule): boolean {
  return kind === "exact" || kind === "machine" || (kind === "cidr" && !host.includes("/"));
}

/** Whether a listed target may lead to an address that is not public. */
function mayLeadTo(policy: Policy, { host, port }: Target, canonical: string, address: ClassifiedAddress): boolean {
  if (onPort(policy.allowed.forAddress(address.bits, address.namedFrom), port)) return true;
  if (address.kind === "reserved") return isLoopbackName(host) && (canonical === "127.0.0.1" || canonical === "::1");
  return onPort(allowsOf(policy, host), port)?.kind === "exact";
}

function requestRuleHosts({ inspected, requestRules }: Policy, target: Target): Rule[] {
  if (requestRules.length === 0) return [];
  const rules = inspected.forTarget(target).filter(({ port }) => port === target.port);
  return rules.filter((rule) => requestRules.some((request) => request.rule === rule));
}

function listed(rule: { text: string }): Verdict {
  return { allowed: true, reason: "listed", rule: rule.text };
}

export function refused(reason: Reason, rule?: { text: string }): Verdict {
  return rule ? { allowed: false, reason, rule: rule.text } : { allowed: false, reason };
}

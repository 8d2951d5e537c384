/** Brings what a run asks for under the policy. A limit is lowered to the policy's, and anything else that differs is refused. */
import { join } from "node:path";
import { CooldownRule, ECOSYSTEMS, parseException } from "../../../gateway/policy/cooldown-rule.js";
import { type Ceiling, MACHINE_HOST } from "../../../gateway/policy/spec.js";
import { parseCollectorUrl } from "../../audit/otlp.js";
import { formatDuration } from "../../audit/wording.js";
import { serverEntry } from "../../egress/budget.js";
import { asInputError } from "../../egress/entries.js";
import type { Environment } from "../../host/environment.js";
import { locatorFor } from "../../host/paths.js";
import { isLocked, OPTIONS } from "../../spec/options.js";
import { formatMemory, memoryBytes, parseCooldown } from "../../spec/quantities.js";
import { nameOf } from "../../spec/row.js";
import type { LoadedSpec, RunSpec } from "../../spec/spec.js";
import { runsInCluster } from "../choose-runtime.js";
import { readUpstreamProxy, withoutCredentials } from "../input/egress.js";
import { entriesBeyond } from "./ceiling.js";
import { type CompanyPolicy, deniedByPolicy, policySays } from "./policy.js";

export interface PolicyCaller {
  runId: string;
  cwd: string;
  env: Environment;
}

/** What the policy changes in one run. */
export interface Imposed {
  /** They replace the spec's own. */
  settings: RunSpec;
  notices: string[];
}

const LIMITS = {
  memory: formatMemory,
  cpus: String,
  maxProcesses: String,
  timeoutMs: formatDuration,
  maxTokens: String,
  budgetUsd: String,
};

export function imposeOnRun(policy: CompanyPolicy, spec: LoadedSpec, caller: PolicyCaller): Imposed {
  const inCluster = runsInCluster(spec, caller.env);
  const shared = imposeOnTraffic(policy, spec, inCluster ? { ...caller, env: {} } : caller);
  const { limits, lowered } = limitsOf(policy, spec);
  const settings = { ...listOf(policy, spec, inCluster), ...cooldownOf(policy, spec), ...draftOf(policy, spec) };
  const changes = [
    settings.egress && (settings.egress.length > 0 ? "its own allowlist" : "an empty allowlist, as the run has none"),
    settings.draft && "--draft",
    settings.cooldown && `--cooldown ${settings.cooldown}`,
    ...lowered,
  ].filter(Boolean);
  return {
    settings: { ...shared.settings, ...settings, ...limits, ...pricesOf(policy, spec) },
    notices: [...(changes.length > 0 ? [policySays(`sets ${changes.join(", ")}`)] : []), ...shared.notices],
  };
}

/** A gateway alone opens no TLS, since its clients do not trust it. */
export function imposeOnGateway(policy: CompanyPolicy, spec: RunSpec, caller: PolicyCaller): Imposed {
  const needsTls = policy.cooldown ? "a cooldown" : (policy.maxTokens ?? policy.budgetUsd) && "a budget";
  if (needsTls) throw deniedByPolicy(`requires ${needsTls}, which a gateway alone cannot keep`, "Use `harness run`.");
  return imposeOnTraffic(policy, spec, caller);
}

/** What holds with or without a sandbox: the way that traffic takes, and where its records go. */
function imposeOnTraffic(policy: CompanyPolicy, spec: RunSpec, caller: PolicyCaller): Imposed {
  if (spec.network !== undefined) {
    throw deniedByPolicy("lets no run use --network, which has no gateway", "Leave it out.");
  }
  if (spec.gatewayNetwork !== undefined && !policy.allowGatewayNetwork) {
    throw deniedByPolicy("does not allow --gateway-network", "Leave it out. It needs spec.egress.allowGatewayNetwork.");
  }
  if (spec.egressMode === "learn" && !policy.ceiling.allow) {
    throw deniedByPolicy("has no allowlist, so learn mode would be an open network", "Use --egress-mode ask.");
  }
  if (spec.otlp !== undefined && !policy.otlp) checkCollector(policy.ceiling, spec.otlp);
  const { upstreamProxy, notices } = proxyOf(policy, spec, caller.env);
  const maxUpload = policy.maxUpload && { maxUpload: [...(spec.maxUpload ?? []), ...policy.maxUpload] };
  return { settings: { upstreamProxy, ...maxUpload, ...logsOf(policy, spec, caller) }, notices };
}

/** Records hold text that the sandbox chose, such as refused names, so sending them to a host is a way out to it. */
function checkCollector(ceiling: Ceiling, url: string): void {
  const entry = serverEntry(parseCollectorUrl(url, "--otlp"));
  if (entry && entriesBeyond(ceiling, [entry]).length === 0) return;
  throw deniedByPolicy(`does not allow ${entry ?? "the host"}, which --otlp names`, "Name a collector that it allows.");
}

/** A proxy of the user's choice could carry allowed traffic anywhere. The user may only add a login to the policy's. */
function proxyOf(policy: CompanyPolicy, spec: RunSpec, env: Environment): { upstreamProxy: string; notices: string[] } {
  const [own, required] = [readUpstreamProxy(spec.upstreamProxy, env), readUpstreamProxy(policy.upstreamProxy, {})];
  const [ownAddress, address] = [own, required].map((proxy) => proxy && withoutCredentials(proxy));
  const upstreamProxy = required?.url ?? "none";
  if (ownAddress === address) return { upstreamProxy: own?.url.includes("@") ? own.url : upstreamProxy, notices: [] };
  const clause = address ? `sends traffic through ${address}` : "names no parent proxy";
  if (spec.upstreamProxy !== undefined) throw deniedByPolicy(clause, "Leave --upstream-proxy out.");
  return { upstreamProxy, notices: own ? [policySays(`${clause}, so HTTPS_PROXY is not used`)] : [] };
}

function logsOf({ logFolder, otlp, signKey }: CompanyPolicy, spec: RunSpec, caller: PolicyCaller): RunSpec {
  const locate = locatorFor(caller);
  const own = { auditLog: spec.auditLog, otlp: spec.otlp, signKey: spec.signKey && locate(spec.signKey) };
  const required = { auditLog: logFolder && join(logFolder, `${caller.runId}.jsonl`), otlp, signKey };
  const settings: RunSpec = {};
  for (const key of ["auditLog", "otlp", "signKey"] as const) {
    if (required[key] === undefined) continue;
    const flag = nameOf(OPTIONS[key]);
    if ((own[key] ?? required[key]) !== required[key]) throw deniedByPolicy(`sets ${flag}`, `Leave your ${flag} out.`);
    settings[key] = required[key];
  }
  return settings;
}

/** A run that would have an open network gets all that the policy allows, short of the user's whole machine. */
function listOf({ ceiling }: CompanyPolicy, spec: RunSpec, inCluster: boolean): RunSpec {
  if (isLocked(spec)) return {};
  const isLeftOut = (entry: string): boolean =>
    entry === MACHINE_HOST || (inCluster && entry.startsWith(`${MACHINE_HOST}:`));
  return { egress: (ceiling.allow ?? []).filter((entry) => !isLeftOut(entry)) };
}

function cooldownOf(policy: CompanyPolicy, spec: RunSpec): RunSpec {
  const [least, own] = [parseCooldown(policy.cooldown), parseCooldown(spec.cooldown)];
  if (!least) return {};
  const rule = new CooldownRule({ ...least, except: policy.cooldownExcept ?? [] });
  const refused = spec.cooldownExcept?.find((text) => !isExcepted(rule, text));
  if (refused) throw deniedByPolicy(`does not except ${refused} from its cooldown`, "Use an older release of it.");
  if (own && own.minimumAgeMs >= least.minimumAgeMs) return {};
  return { cooldown: least.duration, cooldownExcept: spec.cooldownExcept ?? policy.cooldownExcept };
}

/** Whether the rule excepts all that a run's own exception would. */
function isExcepted(rule: CooldownRule, text: string): boolean {
  try {
    const { ecosystem, name, version } = parseException(text);
    return (ecosystem ? [ecosystem] : ECOSYSTEMS).every((each) => rule.excepts({ ecosystem: each, name, version }));
  } catch (error) {
    throw asInputError(error, { text, line: 1 }, "--cooldown-except value");
  }
}

/** A workflow's clone is a copy already. `checkPlan` refuses whatever else the sandbox could write to. */
function draftOf(policy: CompanyPolicy, { draft, file, seed }: LoadedSpec): RunSpec {
  if (!policy.draft || draft || seed) return {};
  if (draft === false) throw deniedByPolicy("requires a draft", "Leave out --no-draft, or draft: false.");
  if (file !== undefined) throw deniedByPolicy("requires a draft, which -f cannot have", "Run in the file's folder.");
  return { draft: true };
}

function limitsOf(policy: CompanyPolicy, spec: RunSpec): { limits: RunSpec; lowered: string[] } {
  const [limits, lowered]: [RunSpec, string[]] = [{}, []];
  for (const key of Object.keys(LIMITS) as (keyof typeof LIMITS)[]) {
    // Only memory can be text.
    const [most, own] = [policy[key], spec[key]].map((limit) => (limit === undefined ? limit : memoryBytes(limit)));
    if (most === undefined || (own !== undefined && own <= most)) continue;
    limits[key] = most;
    lowered.push(`${nameOf(OPTIONS[key])} ${LIMITS[key](most)}`);
  }
  return { limits, lowered };
}

/** A price of the user's own could make every call free. */
function pricesOf({ budgetUsd, maxTokens, prices = [], meter = [] }: CompanyPolicy, spec: RunSpec): RunSpec {
  if (budgetUsd === undefined && maxTokens === undefined) return {};
  if (budgetUsd !== undefined && spec.prices?.length) {
    throw deniedByPolicy("has a budget, so it sets the prices", "Leave --price out.");
  }
  return { prices: [...(spec.prices ?? []), ...prices], meter: [...(spec.meter ?? []), ...meter] };
}

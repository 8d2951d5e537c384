/** Decides who keeps a run's limits on tokens and cost: the gateway in a locked run, and otherwise the agent. */
import { entryFor } from "../../gateway/policy/index.js";
import type { GatewayConfig } from "../../gateway/protocol/config.js";
import { type BudgetConfig, policyWithFilters } from "../../gateway/protocol/filters.js";
import type { UsageLimits } from "../../gateway/protocol/usage.js";
import type { AgentPlan } from "../agents/plan.js";
import { meteredHosts, NAME_THE_SERVER, NOTHING_METERED, readBudget } from "../egress/budget.js";
import type { Service } from "../egress/providers.js";
import { invalidInput } from "../errors.js";
import type { Environment } from "../host/environment.js";
import { isLocked } from "../spec/options.js";
import type { RunSpec } from "../spec/spec.js";

/** A limit may be given for the run and for its agent. Then the smaller holds. */
export function limitsOf(spec: RunSpec): UsageLimits {
  const smaller = (key: keyof UsageLimits): number | undefined => {
    const given = [spec[key], spec.agent?.[key]].filter((limit) => limit !== undefined);
    return given.length > 0 ? Math.min(...given) : undefined;
  };
  return { maxTokens: smaller("maxTokens"), budgetUsd: smaller("budgetUsd") };
}

/** The settings of the gateway's filter, if the run is locked and has a limit. */
export function budgetOf(
  spec: RunSpec,
  variables: Environment,
  rules: string[],
  service?: Service,
): BudgetConfig | undefined {
  const budget = readBudget({ ...spec, ...limitsOf(spec) }, variables, rules);
  if (budget && service) budget.hosts = [...new Set([...budget.hosts, ...service.apiHosts])];
  if (!budget || isLocked(spec)) return budget;
  const [flag] =
    Object.entries({
      "--meter": spec.meter?.length,
      "--price": spec.prices?.length,
      "--max-tokens": !spec.agent && budget.maxTokens,
      "--budget": !spec.agent && budget.budgetUsd,
    }).find(([, isGiven]) => isGiven) ?? [];
  if (flag) throw invalidInput(`${flag} needs a gateway.`, "Add --egress LIST, or --egress-mode learn.");
  return undefined;
}

/** An agent's own model server is always counted. */
export function withModelMetered(gateway: GatewayConfig, model: AgentPlan["model"]): GatewayConfig {
  const budget = gateway.filters?.budget;
  if (!budget || !model) return gateway;
  const hosts = [...new Set([...budget.hosts, entryFor(model.host, model.port)])];
  return { ...gateway, filters: { ...gateway.filters, budget: { ...budget, hosts } } };
}

/** Refuses a limit that nothing would keep. Returns notices. */
export function checkMetered(gateway: GatewayConfig, agent: AgentPlan | undefined, imposed?: UsageLimits): string[] {
  const budget = gateway.filters?.budget;
  // A policy's budget also holds for runs that call no model. The built-in agent's own gateway counts its calls.
  if (!budget || agent?.loop || imposed?.maxTokens || imposed?.budgetUsd) return [];
  if (gateway.policy.mode !== "enforce") {
    return ["Only known model servers, and those that --meter names, count towards the limit."];
  }
  if (meteredHosts(budget, policyWithFilters(gateway)).length > 0) return [];
  if (Object.values(agent?.limits ?? {}).some(Boolean))
    return [`${NOTHING_METERED} The limit rests on the agent's word.`];
  throw invalidInput(NOTHING_METERED, NAME_THE_SERVER);
}

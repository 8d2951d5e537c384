/** What `harness check` says of a budget, and of a target that it meters. */
import { explainRefusal, parseRule, type Reason, type Target } from "../../gateway/policy/index.js";
import { routeModelRequest } from "../../gateway/policy/model-request.js";
import { onPort, RuleIndex } from "../../gateway/policy/policy.js";
import type { BudgetConfig } from "../../gateway/protocol/filters.js";
import { describeBudget, NAME_THE_SERVER, NOTHING_METERED } from "./budget.js";

interface BudgetVerdict {
  method?: string;
  path?: string;
  decision?: "deny";
  reason?: Reason;
  why: string;
}

const COUNTED = "counted towards the budget, and refused once that is spent";

export function budgetFindings(budget: BudgetConfig | undefined): { level: "warning" | "note"; message: string }[] {
  if (!budget) return [];
  if (budget.hosts.length === 0) return [{ level: "warning", message: `${NOTHING_METERED} ${NAME_THE_SERVER}` }];
  return describeBudget(budget).map((line, index) => ({
    level: "note",
    message: `${index ? "" : "The limit is "}${line}.`,
  }));
}

/** Nothing, unless the target is metered. */
export function judgeBudget(
  { hosts }: BudgetConfig,
  target: Target,
  method = "",
  path = "",
): BudgetVerdict | undefined {
  if (!onPort(new RuleIndex(hosts.map((entry) => parseRule(entry))).forTarget(target), target.port)) return undefined;
  if (!method) return { why: `its model calls are ${COUNTED}` };
  const route = routeModelRequest(method.toUpperCase(), path || "/");
  const shown = { method: method.toUpperCase(), path: path.replace(/\?.*/s, "") || "/" };
  if (route.kind !== "refused")
    return { ...shown, why: route.kind === "free" ? "it costs nothing" : `it is ${COUNTED}` };
  return { ...shown, decision: "deny", reason: route.reason, why: explainRefusal({ ...target, ...route }).why };
}

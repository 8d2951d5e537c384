/** Adds up the `usage` records by model, and formats the sums. */
import type { UsageEntry } from "../../gateway/protocol/records.js";
import { addUsage, NO_USAGE, tokensIn, type Usage, type UsageLimits } from "../../gateway/protocol/usage.js";
import { formatCount, plural } from "./wording.js";

export interface ModelUsage extends Usage {
  model: string;
  requests: number;
  /** How many of the requests were cut off or reported nothing, so that their counts are estimates. */
  estimatedRequests: number;
}

/** The sandbox can name any number of models. Those beyond the cap share one row. */
const MAX_MODELS = 100;
const OTHER_MODELS = "(other models)";

export class UsageTally {
  total: Usage = NO_USAGE;
  /** Whether the run had a budget. Usage is counted only then. */
  isMetered = false;
  readonly #models = new Map<string, ModelUsage>();

  /** Most tokens first. */
  get byModel(): ModelUsage[] {
    return [...this.#models.values()].sort((one, other) => tokensIn(other) - tokensIn(one));
  }

  add(entry: UsageEntry): void {
    const model = this.#models.has(entry.model) || this.#models.size < MAX_MODELS ? entry.model : OTHER_MODELS;
    const before = this.#models.get(model) ?? { ...NO_USAGE, requests: 0, estimatedRequests: 0 };
    this.#models.set(model, {
      model,
      requests: before.requests + 1,
      estimatedRequests: before.estimatedRequests + Number(entry.estimated === true),
      ...addUsage(before, entry),
    });
    this.total = addUsage(this.total, entry);
  }
}

export function formatCost(usd: number): string {
  return `$${usd >= 1 ? usd.toFixed(2) : Number(usd.toFixed(6))}`;
}

export function formatUsage(usage: Usage): string {
  const { inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens, costUsd } = usage;
  const parts = [
    `${formatCount(inputTokens)} in`,
    `${formatCount(outputTokens)} out`,
    cacheReadTokens > 0 && `${formatCount(cacheReadTokens)} cache read`,
    cacheWriteTokens > 0 && `${formatCount(cacheWriteTokens)} cache write`,
  ];
  const cost = costUsd === undefined ? "" : `, ${formatCost(costUsd)}`;
  return `${plural(tokensIn(usage), "token")} (${parts.filter(Boolean).join(", ")})${cost}`;
}

export function formatModelUsage(usage: ModelUsage): string {
  const estimated = usage.estimatedRequests > 0 ? ` (${formatCount(usage.estimatedRequests)} estimated)` : "";
  return `${usage.model}: ${plural(usage.requests, "request")}${estimated}, ${formatUsage(usage)}`;
}

export function formatLimits({ maxTokens, budgetUsd }: UsageLimits = {}): string[] {
  return [...(maxTokens ? [plural(maxTokens, "token")] : []), ...(budgetUsd ? [`$${budgetUsd}`] : [])];
}

/** The events of `--json`, which are the same for every agent, and helpers for translating an agent's own. */
import type { Decision } from "../audit/records.js";

/** One line of `--json`. The first is always `start`, and the last `result`. */
export type AgentEvent = StartEvent | WorkEvent | Decision | ResultEvent;

export interface StartEvent {
  type: "start";
  agent: string;
  /** What to give `--resume`. Absent when the conversation is not kept. */
  conversation?: string;
}

export type WorkEvent =
  | { type: "text"; text: string }
  | { type: "tool-call"; id: string; name: string; input: unknown }
  | { type: "tool-result"; id: string; output: string; isError: boolean }
  /** What was used since the last such event. */
  | ({ type: "usage" } & Usage);

export interface ResultEvent {
  type: "result";
  exitCode: number;
  /** The agent's last text, which is its answer if all went well. */
  text: string;
  error?: string;
  /** The sum of the `usage` events. */
  usage: Usage;
  conversation?: string;
}

/** Success or failure, as the agent reports it. A later outcome replaces an earlier one, since agents retry. */
export interface Outcome {
  type: "outcome";
  error?: string;
  overBudget?: boolean;
}

/** Translates one of an agent's own events. */
export type Reader = (event: unknown) => (WorkEvent | Outcome)[];

export interface ReaderContext {
  local: boolean;
  /** What the conversation's earlier runs used. */
  usedBefore: Usage;
}

/** The four counts do not overlap. */
export interface Usage {
  inputTokens: number;
  outputTokens: number;
  cacheReadTokens: number;
  cacheWriteTokens: number;
  costUsd?: number;
}

type Count = Exclude<keyof Usage, "costUsd">;

export const NO_USAGE: Readonly<Usage> = usageFrom(() => 0);

export function usageFrom(count: (name: Count) => number): Usage {
  return {
    inputTokens: count("inputTokens"),
    outputTokens: count("outputTokens"),
    cacheReadTokens: count("cacheReadTokens"),
    cacheWriteTokens: count("cacheWriteTokens"),
  };
}

export function addUsage(one: Usage, other: Usage): Usage {
  const tokens = usageFrom((name) => one[name] + other[name]);
  if (one.costUsd === undefined && other.costUsd === undefined) return tokens;
  return { ...tokens, costUsd: Number(((one.costUsd ?? 0) + (other.costUsd ?? 0)).toFixed(9)) };
}

export function usageSince(earlier: Usage, now: Usage): Usage {
  return usageFrom((name) => Math.max(0, now[name] - earlier[name]));
}

export function tokensIn(usage: Usage): number {
  return usage.inputTokens + usage.outputTokens + usage.cacheReadTokens + usage.cacheWriteTokens;
}

// An agent's events come from the sandbox and may have any shape. These helpers read a dotted path and never throw.

export function valueAt(value: unknown, path: string): unknown {
  return path.split(".").reduce((found, key) => (found as Record<string, unknown> | undefined)?.[key], value);
}

export function textAt(value: unknown, path: string): string {
  const found = valueAt(value, path);
  return typeof found === "string" ? found : "";
}

/** Never negative, so that no event can win back part of a budget. */
export function amountAt(value: unknown, path: string): number {
  const found = valueAt(value, path);
  return typeof found === "number" && Number.isFinite(found) && found > 0 ? found : 0;
}

export function listAt(value: unknown, path: string): unknown[] {
  const found = valueAt(value, path);
  return Array.isArray(found) ? found : [];
}

/** The text of a message's content, which is either a string or a list of blocks. */
export function contentAt(value: unknown, path: string): string {
  const texts = listAt(value, path).map((block) => textAt(block, "text"));
  return textAt(value, path) || texts.filter(Boolean).join("\n");
}

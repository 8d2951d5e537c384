/** The events of `--json`, which are the same for every agent, and helpers for translating an agent's own. */
import { listAt, textAt } from "../../gateway/protocol/json-paths.js";
import { type Usage, usageFrom } from "../../gateway/protocol/usage.js";
import type { Decision } from "../audit/records.js";

/** One line of `--json`. The first is always `start`, and the last `result`. */
export type AgentEvent = StartEvent | WorkEvent | Decision | ResultEvent;

export interface StartEvent {
  type: "start";
  agent: string;
  /** What to give `--resume`. Absent when the conversation is not kept. */
  conversation?: string;
  /** The tools that the built-in agent's model is offered, and those that were asked for but are not. */
  tools?: string[];
  withheld?: { name: string; reason: string }[];
}

export type WorkEvent =
  | { type: "text"; text: string }
  | { type: "tool-call"; id: string; name: string; input: unknown }
  /** From the built-in agent. `reason` is given if nobody was asked. */
  | { type: "approval"; id: string; approved: boolean; reason?: string }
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

export function usageSince(earlier: Usage, now: Usage): Usage {
  return usageFrom((name) => Math.max(0, now[name] - earlier[name]));
}

/** The text of a message's content, which is either a string or a list of blocks. */
export function contentAt(value: unknown, path: string): string {
  const texts = listAt(value, path).map((block) => textAt(block, "text"));
  return textAt(value, path) || texts.filter(Boolean).join("\n");
}

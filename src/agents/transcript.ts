import type { UsageLimits } from "../../gateway/protocol/usage.js";
import { addUsage, NO_USAGE, tokensIn, type Usage } from "../../gateway/protocol/usage.js";
import { EXIT_FAILURE, EXIT_LIMIT } from "../errors.js";
import type { Outcome, Reader, WorkEvent } from "./events.js";

/** Deeper JSON could overflow the stack when it is serialised again, and no tool's input needs it. */
const MAX_DEPTH = 100;

/** Why a run must end, and with which code. */
export interface AgentStop {
  exitCode: number;
  /** Absent when the agent has done its work, and only fails to exit. */
  message?: string;
}

interface TranscriptListener {
  event(event: WorkEvent): void;
  /** A line that is not an event, such as the agent's own help text. */
  stray(line: string): void;
  stop(stop: AgentStop): void;
}

/** Follows one run of an agent, line by line: what it said last, what it used, and whether it failed. */
export class Transcript {
  lastText = "";
  usage: Usage = NO_USAGE;
  error: string | undefined;
  /** Whether the gateway counts the model calls, so that the limits hold even if the agent reports nothing. */
  isMetered = false;
  #hasCalledTool = false;
  readonly #read: Reader | undefined;
  readonly #limits: UsageLimits;
  readonly #listener: TranscriptListener;

  constructor(read: Reader | undefined, limits: UsageLimits, listener: TranscriptListener) {
    this.#read = read;
    this.#limits = limits;
    this.#listener = listener;
  }

  add(line: string): void {
    const event = this.#read && parseObject(line);
    if (!this.#read) this.#report({ type: "text", text: line });
    else if (event) this.take(this.#read(event));
    else if (line.trim()) this.#listener.stray(line);
  }

  take(items: (WorkEvent | Outcome)[]): void {
    for (const item of items) this.#take(item);
  }

  #take(item: WorkEvent | Outcome): void {
    if (item.type === "outcome") this.#takeOutcome(item);
    else if (item.type === "usage") this.#takeUsage(item);
    else if (item.type === "tool-call") {
      this.#hasCalledTool = true;
      this.#report({ ...item, input: isShallow(item.input) ? (item.input ?? null) : null });
    } else if (item.type !== "text" || item.text !== "") this.#report(item);
  }

  #report(event: WorkEvent): void {
    if (event.type === "text") this.lastText = event.text;
    this.#listener.event(event);
  }

  #takeOutcome({ error, overBudget }: Outcome): void {
    if (overBudget) this.#stop(EXIT_LIMIT, `The agent has spent its --budget ${this.#limits.budgetUsd}.`);
    else this.error = error === "" ? "no cause was given" : error;
  }

  #takeUsage(event: WorkEvent & Usage): void {
    const { maxTokens, budgetUsd } = this.#limits;
    const used = tokensIn(this.usage) + tokensIn(event);
    // A failed request has no usage either, but a tool call shows that one has succeeded.
    if (used === 0 && this.#hasCalledTool && !this.isMetered && (maxTokens ?? budgetUsd) !== undefined) {
      const flag = maxTokens === undefined ? "--budget" : "--max-tokens";
      this.#stop(EXIT_FAILURE, `The model's server reports no usage, so ${flag} cannot be kept. Use --timeout.`);
    }
    if (tokensIn(event) === 0 && !event.costUsd) return;
    this.#report(event);
    this.usage = addUsage(this.usage, event);
    const { costUsd } = this.usage;
    if (maxTokens !== undefined && used > maxTokens) {
      this.#stop(EXIT_LIMIT, `The agent has used ${used} tokens, over --max-tokens ${maxTokens}.`);
    } else if (budgetUsd !== undefined && costUsd === 0 && used > 0 && !this.isMetered) {
      this.#stop(
        EXIT_FAILURE,
        "The agent knows no price for this model, so --budget cannot be kept. Use --max-tokens.",
      );
    } else if (budgetUsd !== undefined && costUsd !== undefined && costUsd > budgetUsd) {
      this.#stop(EXIT_LIMIT, `The agent has spent $${costUsd}, over --budget ${budgetUsd}.`);
    }
  }

  #stop(exitCode: number, message: string): void {
    this.#listener.stop({ exitCode, message });
  }
}

function parseObject(line: string): object | undefined {
  try {
    return line.startsWith("{") ? JSON.parse(line) : undefined;
  } catch {
    return undefined;
  }
}

function isShallow(value: unknown, depth = 0): boolean {
  if (typeof value !== "object" || value === null) return true;
  return depth < MAX_DEPTH && Object.values(value).every((inner) => isShallow(inner, depth + 1));
}

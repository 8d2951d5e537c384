import { EXIT_FAILURE, EXIT_LIMIT } from "../errors.js";
import { addUsage, NO_USAGE, type Outcome, type Reader, tokensIn, type Usage, type WorkEvent } from "./events.js";

/** Deeper JSON could overflow the stack when it is serialised again, and no tool's input needs it. */
const MAX_DEPTH = 100;

export interface UsageLimits {
  maxTokens?: number;
  budgetUsd?: number;
}

/** Why a run must end, and with which code. */
export interface AgentStop {
  exitCode: number;
  message: string;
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
    else if (event) for (const item of this.#read(event)) this.#take(item);
    else if (line.trim()) this.#listener.stray(line);
  }

  #take(item: WorkEvent | Outcome): void {
    this.#hasCalledTool ||= item.type === "tool-call";
    // A failed request has no usage either, but a tool call shows that one has succeeded.
    const stop = item.type === "usage" && this.#hasCalledTool ? this.#requireUsage(item) : undefined;
    if (stop) this.#listener.stop(stop);
    if (!saysSomething(item)) return;
    if (item.type === "tool-call")
      this.#report({ ...item, input: isShallow(item.input) ? (item.input ?? null) : null });
    else if (item.type !== "outcome") this.#report(item);
    else if (!item.overBudget) this.error = item.error === "" ? "no cause was given" : item.error;
    else
      this.#listener.stop({
        exitCode: EXIT_LIMIT,
        message: `The agent has spent its --budget ${this.#limits.budgetUsd}.`,
      });
  }

  #report(event: WorkEvent): void {
    if (event.type === "text") this.lastText = event.text;
    this.#listener.event(event);
    if (event.type !== "usage") return;
    this.usage = addUsage(this.usage, event);
    const stop = this.#tokenStop() ?? this.#costStop();
    if (stop) this.#listener.stop(stop);
  }

  /** Stops a run that has a limit if the model's server reports no usage. Call it only once the model has answered. */
  #requireUsage(latest: Usage): AgentStop | undefined {
    const { maxTokens, budgetUsd } = this.#limits;
    if ((maxTokens ?? budgetUsd) === undefined || tokensIn(this.usage) + tokensIn(latest) > 0) return undefined;
    const flag = maxTokens === undefined ? "--budget" : "--max-tokens";
    const message = `The model's server reports no usage, so ${flag} cannot be kept. Use --timeout.`;
    return { exitCode: EXIT_FAILURE, message };
  }

  #tokenStop(): AgentStop | undefined {
    const { maxTokens } = this.#limits;
    const used = tokensIn(this.usage);
    if (maxTokens === undefined || used <= maxTokens) return undefined;
    return { exitCode: EXIT_LIMIT, message: `The agent has used ${used} tokens, over --max-tokens ${maxTokens}.` };
  }

  #costStop(): AgentStop | undefined {
    const { budgetUsd } = this.#limits;
    const { costUsd } = this.usage;
    if (budgetUsd === undefined || costUsd === undefined) return undefined;
    if (costUsd === 0 && tokensIn(this.usage) > 0) {
      const message = "The agent knows no price for this model, so --budget cannot be kept. Use --max-tokens.";
      return { exitCode: EXIT_FAILURE, message };
    }
    if (costUsd <= budgetUsd) return undefined;
    return { exitCode: EXIT_LIMIT, message: `The agent has spent $${costUsd}, over --budget ${budgetUsd}.` };
  }
}

function parseObject(line: string): object | undefined {
  try {
    return line.startsWith("{") ? JSON.parse(line) : undefined;
  } catch {
    return undefined;
  }
}

function saysSomething(item: WorkEvent | Outcome): boolean {
  if (item.type === "usage") return tokensIn(item) > 0 || !!item.costUsd;
  return item.type !== "text" || item.text !== "";
}

function isShallow(value: unknown, depth = 0): boolean {
  if (typeof value !== "object" || value === null) return true;
  return depth < MAX_DEPTH && Object.values(value).every((inner) => isShallow(inner, depth + 1));
}

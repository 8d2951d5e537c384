import { EXIT_LIMIT } from "../../errors.js";
import { type Limits, Meter, type Stop } from "./meter.js";
import type { Outcome, Reader, WorkEvent } from "./types.js";
import { tokensIn, type Usage } from "./usage.js";

/** Deeper JSON cannot be written out again, and no tool's input needs it. */
const MAX_DEPTH = 100;

export interface TranscriptListener {
  event(event: WorkEvent): void;
  /** A line that is no event, such as the agent's own usage message. */
  stray(line: string): void;
  stop(stop: Stop): void;
}

/** Follows one run of an agent, line by line: what it said last, what it used, and whether it failed. */
export class Transcript {
  lastText = "";
  error: string | undefined;
  #hasCalledTool = false;
  readonly #read: Reader | undefined;
  readonly #limits: Limits;
  readonly #meter: Meter;
  readonly #listener: TranscriptListener;

  constructor(read: Reader | undefined, limits: Limits, listener: TranscriptListener) {
    this.#read = read;
    this.#limits = limits;
    this.#meter = new Meter(limits);
    this.#listener = listener;
  }

  get usage(): Usage {
    return this.#meter.total;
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
    const stop = item.type === "usage" && this.#hasCalledTool ? this.#meter.requireUsage(item) : undefined;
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
    const stop = event.type === "usage" ? this.#meter.add(event) : undefined;
    if (stop) this.#listener.stop(stop);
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

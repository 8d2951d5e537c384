/** The agent loop: asks the model, runs the tools that it calls, and repeats. It knows nothing of sandboxes. */
import { addUsage, limitReached, NO_USAGE, type Usage, type UsageLimits } from "../../gateway/protocol/usage.js";
import type { WorkEvent } from "../agents/events.js";
import { isAbove, type Level } from "../agents/request.js";
import { messageOf } from "../errors.js";
import { unlessAborted } from "../host/async.js";
import { type Arguments, faultIn, parseArguments } from "./arguments.js";
import { askModel } from "./model.js";
import type { Message, Model, ModelReply, ToolCall, ToolDefinition, ToolResult } from "./types.js";

const DEFAULT_MAX_TURNS = 200;
export const MAX_OUTPUT_CHARACTERS = 30_000;
const NO_COST = "The model reports no cost, so budgetUsd cannot be kept. Use maxTokens.";
const CANCELLED = "It was cancelled.";
const CUT_OFF = "The answer was cut off at the model's limit on output, or at the end of its context window.";

export interface Tool extends ToolDefinition {
  level: Level;
  /** Why it is not offered. The model is not shown it, and a call is denied. */
  withheld?: string;
  /** What it throws is the model's to read. */
  run(input: Arguments, signal?: AbortSignal): Promise<string>;
}

export interface ApprovalRequest {
  id: string;
  name: string;
  level: Level;
  input: Arguments;
}

/** Only `true` approves. `signal` aborts when the answer is no longer wanted. */
export type Approver = (request: ApprovalRequest, signal?: AbortSignal) => Promise<boolean> | boolean;

export type LoopEvent = WorkEvent | { type: "text-delta"; text: string } | { type: "notice"; message: string };

export interface LoopOptions extends UsageLimits {
  model: Model;
  prompt: string;
  tools?: readonly Tool[];
  system?: string;
  /** The conversation so far. The loop adds to it, and leaves it fit to continue however it ends. */
  messages?: Message[];
  /** A call above this level needs approval. The default is `read`. */
  askAbove?: Level;
  /** The default denies. */
  approve?: Approver;
  /** The most answers of the model to this prompt. The default is 200. */
  maxTurns?: number;
  signal?: AbortSignal;
  /** A call's `tool-call` and `approval` events are awaited before it runs. If this throws, so does the loop. */
  onEvent?(event: LoopEvent): unknown;
}

export interface LoopResult {
  ending: "done" | "limit" | "cancelled" | "failed";
  /** Why it ended at a limit, or failed. */
  error?: string;
  /** The model's last text. */
  text: string;
  messages: Message[];
  usage: Usage;
}

export async function runLoop(options: LoopOptions): Promise<LoopResult> {
  const { model, tools = [], system = "", messages = [], signal, onEvent } = options;
  const offered = tools.filter(({ withheld }) => !withheld);
  const definitions = offered.map(({ name, description, parameters }) => ({ name, description, parameters }));
  const onText = (text: string): unknown => text && onEvent?.({ type: "text-delta", text });
  const notify = (message: string): unknown => onEvent?.({ type: "notice", message });
  let [text, usage] = ["", NO_USAGE];
  const end = (ending: LoopResult["ending"], error?: string): LoopResult => ({ ending, error, text, messages, usage });

  messages.push({ role: "user", text: options.prompt });
  for (let turn = 0; !signal?.aborted; turn++) {
    const reached = limitAt(turn, usage, options);
    if (reached) return end("limit", `The agent has ${reached}.`);
    let reply: ModelReply;
    try {
      reply = await askModel(model, { system, messages, tools: definitions, signal, onText }, notify);
    } catch (error) {
      // A prompt that the model could not take would otherwise fail every later one too.
      if (turn === 0) messages.pop();
      return signal?.aborted ? end("cancelled") : end("failed", messageOf(error).trim());
    }
    [text, usage] = [reply.text || text, addUsage(usage, reply.usage)];
    if (options.budgetUsd !== undefined && usage.costUsd === undefined) return end("failed", NO_COST);
    await actOn(reply, messages, options);
    if (reply.calls.length === 0) return reply.isCutOff ? end("failed", CUT_OFF) : end("done");
  }
  return end("cancelled");
}

function limitAt(turn: number, usage: Usage, limits: LoopOptions): string | undefined {
  const { maxTurns = DEFAULT_MAX_TURNS } = limits;
  return turn >= maxTurns ? `reached --max-turns ${maxTurns}` : limitReached(usage, limits);
}

async function actOn(reply: ModelReply, messages: Message[], options: LoopOptions): Promise<void> {
  const { text, calls, native, usage, isCutOff } = reply;
  const { signal, onEvent } = options;
  // A server rejects a conversation in which a call has no result, so each has one from the start.
  const results = calls.map(({ id }) => ({ role: "tool" as const, id, output: CANCELLED, isError: true }));
  messages.push({ role: "assistant", text, calls, native }, ...results);
  if (text) await onEvent?.({ type: "text", text });
  await onEvent?.({ type: "usage", ...usage });
  for (const [index, call] of calls.entries()) {
    if (signal?.aborted) return;
    const result = await carryOut(call, isCutOff === true && index === calls.length - 1, options);
    Object.assign(results[index] as Message, result);
    await onEvent?.({ type: "tool-result", id: call.id, ...result });
  }
}

async function carryOut(call: ToolCall, isCutOff: boolean, options: LoopOptions): Promise<ToolResult> {
  const { tools = [], askAbove = "read", approve, signal, onEvent } = options;
  const { id, name } = call;
  const failure = (output: string) => ({ output: capped(output), isError: true });
  const input = parseArguments(call.arguments);
  await onEvent?.({ type: "tool-call", id, name, input: input ?? call.arguments });
  const tool = tools.find((candidate) => candidate.name === name);
  if (!tool) return failure(`There is no tool named "${name}" in this run.`);
  // Even arguments that parse may be incomplete, as when none had been written yet.
  if (isCutOff) return failure(`${CUT_OFF} Nothing was done. Send less in one call.`);
  if (!input) return failure("The arguments are not a whole JSON object, so nothing was done.");
  const fault = faultIn(input, tool.parameters);
  if (fault) return failure(`${fault} Nothing was done.`);
  if (tool.withheld || isAbove(tool.level, askAbove)) {
    const asking = async (): Promise<unknown> =>
      approve?.({ id, name, level: tool.level, input: structuredClone(input) }, signal);
    const approved = !tool.withheld && (await unlessAborted(asking(), signal).catch(() => false)) === true;
    await onEvent?.({ type: "approval", id, approved, reason: tool.withheld });
    if (!approved)
      return failure(`This call was denied, and nothing was done: ${tool.withheld ?? "the user did not approve it"}.`);
  }
  try {
    signal?.throwIfAborted();
    return { output: capped(await tool.run(input, signal)) || "(no output)", isError: false };
  } catch (error) {
    return failure(signal?.aborted ? CANCELLED : messageOf(error));
  }
}

/** Keeps both ends, since a command's verdict usually comes last. */
function capped(output: string): string {
  const [excess, half] = [output.length - MAX_OUTPUT_CHARACTERS, MAX_OUTPUT_CHARACTERS / 2];
  if (excess <= 0) return output;
  // Through a buffer, which mends a character that was cut in two. The APIs reject half of one.
  return String(Buffer.from(`${output.slice(0, half)}\n[${excess} characters are left out]\n${output.slice(-half)}`));
}

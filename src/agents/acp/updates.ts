/** Translates what an ACP agent reports into the common events. The agent is not trusted to follow the schema. */
import { amountAt, listAt, textAt, valueAt } from "../../../gateway/protocol/json-paths.js";
import type { Usage } from "../../../gateway/protocol/usage.js";
import type { WorkEvent } from "../events.js";

const MAX_TEXT_LENGTH = 16_000_000;
const MAX_OPEN_CALLS = 1000;

/** A tool call's fields so far. Each update replaces those that it names. */
interface OpenCall {
  fields: Record<string, unknown>;
  isReported: boolean;
}

export class UpdateReader {
  /** The chunks of the message under way. */
  #text = "";
  readonly #calls = new Map<string, OpenCall>();

  read(update: unknown): WorkEvent[] {
    switch (textAt(update, "sessionUpdate")) {
      case "agent_message_chunk":
        if (this.#text.length < MAX_TEXT_LENGTH) this.#text += textAt(update, "content.text");
        return [];
      case "tool_call":
      case "tool_call_update":
        return this.readCall(update);
      default:
        return [];
    }
  }

  /** A call may be announced before its input is whole, so it is reported once it has input, or at its end. */
  readCall(update: unknown): WorkEvent[] {
    const id = textAt(update, "toolCallId");
    if (!id) return [];
    const call = this.#calls.get(id) ?? { fields: {}, isReported: false };
    const given = Object.entries(update as object).filter(([, value]) => value !== null);
    call.fields = { ...call.fields, ...Object.fromEntries(given) };
    const { fields } = call;
    const hasEnded = fields.status === "completed" || fields.status === "failed";
    const events: WorkEvent[] = [];
    if (!call.isReported && (hasEnded || Object.keys(fields.rawInput ?? {}).length > 0)) {
      call.isReported = true;
      const name = textAt(fields, "name") || textAt(fields, "kind") || "other";
      events.push(this.endMessage(), {
        type: "tool-call",
        id,
        name,
        input: fields.rawInput ?? { title: fields.title },
      });
    }
    if (!hasEnded && this.#calls.size < MAX_OPEN_CALLS) this.#calls.set(id, call);
    if (!hasEnded) return events;
    this.#calls.delete(id);
    return [...events, { type: "tool-result", id, output: outputOf(fields), isError: fields.status === "failed" }];
  }

  endMessage(): WorkEvent & { type: "text" } {
    const text = this.#text;
    this.#text = "";
    return { type: "text", text };
  }
}

function outputOf(call: unknown): string {
  const texts = listAt(call, "content").map((part) => textAt(part, "content.text"));
  return texts.filter(Boolean).join("\n") || textAt(call, "rawOutput");
}

/** Reads the usage in a prompt's response. Agents differ on whether input includes the cache, and the total settles it. */
export function usageOf(response: unknown): Usage {
  const usage = valueAt(response, "usage");
  const cacheReadTokens = amountAt(usage, "cachedReadTokens");
  const cacheWriteTokens = amountAt(usage, "cachedWriteTokens");
  const [input, outputTokens] = [amountAt(usage, "inputTokens"), amountAt(usage, "outputTokens")];
  const cached = cacheReadTokens + cacheWriteTokens;
  const includesCache = amountAt(usage, "totalTokens") < input + outputTokens + cached;
  return {
    inputTokens: includesCache ? Math.max(0, input - cached) : input,
    outputTokens,
    cacheReadTokens,
    cacheWriteTokens,
  };
}

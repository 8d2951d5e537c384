/** Translates what an ACP agent reports into the common events. The agent is not trusted to follow the schema. */
import { amountAt, listAt, textAt, valueAt } from "../../../gateway/protocol/json-paths.js";
import type { Usage } from "../../../gateway/protocol/usage.js";
import type { WorkEvent } from "../events.js";

const MAX_TEXT_LENGTH = 16_000_000;
const MAX_OPEN_CALLS = 1000;

/** What is kept of a tool call until it ends. Each update replaces the fields that it names. */
interface OpenCall {
  name: string;
  kind: string;
  title: string;
  content: string;
  rawOutput: string;
  isReported: boolean;
}

const NEW_CALL: OpenCall = { name: "", kind: "", title: "", content: "", rawOutput: "", isReported: false };

export class UpdateReader {
  /** The chunks of the message under way. */
  #text = "";
  #lastChunk = "";
  readonly #calls = new Map<string, OpenCall>();

  read(update: unknown): WorkEvent[] {
    switch (textAt(update, "sessionUpdate")) {
      case "agent_message_chunk":
        this.#lastChunk = textAt(update, "content.text");
        if (this.#text.length < MAX_TEXT_LENGTH) this.#text += this.#lastChunk;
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
    const known = this.#calls.get(id) ?? NEW_CALL;
    const latest = (field: "name" | "kind" | "title" | "rawOutput"): string => textAt(update, field) || known[field];
    const [status, input] = [textAt(update, "status"), valueAt(update, "rawInput")];
    const hasEnded = status === "completed" || status === "failed";
    const call: OpenCall = {
      name: latest("name"),
      kind: latest("kind"),
      title: latest("title"),
      content: valueAt(update, "content") ? contentOf(update) : known.content,
      rawOutput: latest("rawOutput"),
      isReported: known.isReported || hasEnded || isFilled(input),
    };
    const events: WorkEvent[] = [];
    if (call.isReported && !known.isReported) {
      const name = call.name || call.kind || "other";
      events.push(this.endMessage(), { type: "tool-call", id, name, input: input ?? { title: call.title } });
    }
    this.#calls.delete(id);
    if (hasEnded)
      events.push({ type: "tool-result", id, output: call.content || call.rawOutput, isError: status === "failed" });
    else if (this.#hasRoomFor(id, call)) this.#calls.set(id, call);
    return events;
  }

  /** An agent that never ends its calls must not fill this process's memory. */
  #hasRoomFor(id: string, call: OpenCall): boolean {
    const lengthOf = ([key, { name, kind, title, content, rawOutput }]: [string, OpenCall]): number =>
      key.length + name.length + kind.length + title.length + content.length + rawOutput.length;
    const length = [...this.#calls].reduce((sum, open) => sum + lengthOf(open), lengthOf([id, call]));
    return this.#calls.size < MAX_OPEN_CALLS && length <= MAX_TEXT_LENGTH;
  }

  /** The rest of the message under way, or else of its last chunk, if that starts with `prefix`. */
  textAfter(prefix: string): string | undefined {
    return [this.#text, this.#lastChunk].find((text) => text.startsWith(prefix))?.slice(prefix.length);
  }

  endMessage(): WorkEvent & { type: "text" } {
    const text = this.#text;
    this.#text = "";
    this.#lastChunk = "";
    return { type: "text", text };
  }
}

function isFilled(input: unknown): boolean {
  return typeof input === "string" ? input !== "" : Object.keys(input ?? {}).length > 0;
}

function contentOf(update: unknown): string {
  const texts = listAt(update, "content").map((part) => textAt(part, "content.text"));
  return texts.filter(Boolean).join("\n");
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

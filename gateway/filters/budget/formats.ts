/** Where each model API reports its usage. A message is a whole JSON response, or one event of a stream. */
import type { ModelFormat } from "../../policy/model-request.js";
import { amountAt, listAt, textAt, valueAt } from "../../protocol/json-paths.js";
import type { Usage } from "../../protocol/usage.js";

/** Usage, and what else changes its price. */
export interface BilledUsage extends Usage {
  /** The part of `cacheWriteTokens` that is kept for an hour. */
  longCacheWriteTokens?: number;
  webSearches?: number;
}

export interface Reading {
  model: string;
  /** Totals so far, and not an increase. All zeros if the message reports none. */
  usage: BilledUsage;
  /** Whether the server will report nothing further. */
  isLast: boolean;
  /** The part that holds what the model generated, for an estimate. */
  generated: unknown;
}

/** Beyond any real count, and small enough that sums stay exact. */
const MAX_COUNT = 1e10;

export const FORMATS: Record<ModelFormat, (message: unknown) => Reading> = {
  messages(event) {
    const message = valueAt(event, "message") ?? event;
    const usage = valueAt(message, "usage");
    // The top-level counts leave out steps that the server adds, such as compaction.
    const total = (path: string): number =>
      Math.max(
        count(usage, path),
        listAt(usage, "iterations").reduce((sum: number, step) => sum + count(step, path), 0),
      );
    return {
      model: textAt(message, "model"),
      usage: {
        inputTokens: total("input_tokens"),
        outputTokens: total("output_tokens"),
        cacheReadTokens: total("cache_read_input_tokens"),
        cacheWriteTokens: total("cache_creation_input_tokens"),
        longCacheWriteTokens: total("cache_creation.ephemeral_1h_input_tokens"),
        webSearches: count(usage, "server_tool_use.web_search_requests"),
      },
      isLast: textAt(event, "type") === "message_delta" && usage !== undefined,
      generated: valueAt(event, "delta") ?? valueAt(event, "content"),
    };
  },

  chat(chunk) {
    const usage = valueAt(chunk, "usage") ?? valueAt(chunk, "x_groq.usage");
    const choices = listAt(chunk, "choices");
    return {
      model: textAt(chunk, "model"),
      usage: openAiUsage(usage, "prompt_tokens", "completion_tokens"),
      isLast: Boolean(usage) && choices.every((choice) => textAt(choice, "finish_reason")),
      generated: choices,
    };
  },

  responses(event) {
    const response = valueAt(event, "response") ?? event;
    const usage = openAiUsage(valueAt(response, "usage"), "input_tokens", "output_tokens");
    const output = listAt(response, "output");
    return {
      model: textAt(response, "model"),
      usage: { ...usage, webSearches: output.filter((item) => textAt(item, "type") === "web_search_call").length },
      isLast: /^response\.(completed|incomplete|failed)$/.test(textAt(event, "type")),
      generated: valueAt(event, "delta") ?? valueAt(event, "output"),
    };
  },

  gemini(chunk) {
    const usage = valueAt(chunk, "usageMetadata");
    const candidates = listAt(chunk, "candidates");
    const cached = count(usage, "cachedContentTokenCount");
    return {
      model: textAt(chunk, "modelVersion"),
      usage: {
        inputTokens: Math.max(0, count(usage, "promptTokenCount") - cached) + count(usage, "toolUsePromptTokenCount"),
        outputTokens: count(usage, "candidatesTokenCount") + count(usage, "thoughtsTokenCount"),
        cacheReadTokens: cached,
        cacheWriteTokens: 0,
      },
      isLast: Boolean(usage) && candidates.every((candidate) => textAt(candidate, "finishReason")),
      generated: candidates,
    };
  },
};

/** Cached tokens are part of the input here. Some servers count reasoning only in the total. */
function openAiUsage(usage: unknown, input: string, output: string): Usage {
  const cacheReadTokens = count(usage, `${input}_details.cached_tokens`);
  const cacheWriteTokens = count(usage, `${input}_details.cache_write_tokens`);
  return {
    inputTokens: Math.max(0, count(usage, input) - cacheReadTokens - cacheWriteTokens),
    outputTokens: Math.max(count(usage, output), count(usage, "total_tokens") - count(usage, input)),
    cacheReadTokens,
    cacheWriteTokens,
  };
}

function count(value: unknown, path: string): number {
  return Math.min(Math.ceil(amountAt(value, path)), MAX_COUNT);
}

/** Counts one model call from its response, as that passes. What the server does not report is estimated. */
import { createParser } from "eventsource-parser";
import { parseJson } from "../../protocol/json-paths.js";
import { NO_USAGE, tokensIn } from "../../protocol/usage.js";
import { BodyError, type BodyObserver } from "../body.js";
import type { Outcome } from "../filter.js";
import { type BilledUsage, FORMATS } from "./formats.js";
import { MAX_MESSAGE_BYTES, type ModelCall, modelName, mostUsageOf } from "./model-call.js";

/** Prose and code have three to four bytes to a token, so an estimate errs on the high side. */
const BYTES_PER_TOKEN = 2;
/** A model may think without sending anything, so a stream that is cut off is charged at least this. */
const TOKENS_PER_SECOND = 100;
const MAX_DEPTH = 16;

export interface Measurement {
  /** As the server named it, if it did. */
  model: string | undefined;
  usage: BilledUsage;
  isEstimate: boolean;
}

export class Meter implements BodyObserver {
  readonly #call: ModelCall;
  readonly #startedAt = performance.now();
  readonly #decoder = new TextDecoder();
  readonly #events = createParser({
    maxBufferSize: MAX_MESSAGE_BYTES,
    onEvent: ({ data }) => this.#readEvent(data),
    onError({ type }) {
      if (type === "max-buffer-size-exceeded") throw tooLarge();
    },
  });
  /** Decided by the first character. The Content-Type of a stream is not reliable. */
  #syntax: "json" | "events" | undefined;
  #json = "";
  #model: string | undefined;
  #reported: BilledUsage = NO_USAGE;
  #isComplete = false;
  #generatedTokens = 0;

  constructor(call: ModelCall) {
    this.#call = call;
  }

  data(chunk: Buffer): void {
    let text = this.#decoder.decode(chunk, { stream: true });
    if (!this.#syntax) text = text.trimStart();
    if (text === "") return;
    this.#syntax ??= /^[[{]/.test(text) ? "json" : "events";
    if (this.#syntax === "events") this.#events.feed(text);
    else this.#json += text;
    if (this.#json.length > MAX_MESSAGE_BYTES) throw tooLarge();
  }

  end(error?: unknown): void {
    // The last event may lack its blank line.
    if (this.#syntax === "events" && !error) this.#events.feed("\n\n");
  }

  #readJson(): void {
    const parsed = parseJson(this.#json);
    // Without alt=sse, Gemini streams one array.
    if (parsed !== undefined) for (const message of [parsed].flat()) this.#read(message);
    else this.#generatedTokens = Math.ceil(Buffer.byteLength(this.#json) / BYTES_PER_TOKEN);
    this.#isComplete = parsed !== undefined;
  }

  /** Nothing, if the call cost nothing: it never left, or the server turned it down. */
  measure({ wasSent, status = 200, error }: Outcome): Measurement | undefined {
    if (this.#syntax === "json") this.#readJson();
    const [model, reported] = [this.#model, this.#reported];
    const hasReport = tokensIn(reported) > 0;
    if (hasReport && this.#isComplete) return { model, usage: reported, isEstimate: false };
    if (!wasSent || (status >= 300 && !hasReport)) return undefined;
    const hasInput = tokensIn(reported) > reported.outputTokens;
    const inputTokens = hasInput ? reported.inputTokens : Math.ceil(this.#call.bytes / BYTES_PER_TOKEN);
    const outputTokens = Math.max(reported.outputTokens, this.#estimateOutput(Boolean(error)));
    return { model, usage: { ...reported, inputTokens, outputTokens }, isEstimate: true };
  }

  #estimateOutput(wasCut: boolean): number {
    const most = mostUsageOf(this.#call).outputTokens;
    if (!wasCut) return this.#generatedTokens;
    // A server finishes and bills a call that is not streamed, even after the client has hung up.
    if (!this.#call.isStream) return most;
    const byTime = Math.ceil(((performance.now() - this.#startedAt) / 1000) * TOKENS_PER_SECOND);
    return Math.max(this.#generatedTokens, Math.min(most, byTime));
  }

  #readEvent(data: string): void {
    if (data === "[DONE]" && this.#call.format === "chat") this.#isComplete = true;
    else this.#read(parseJson(data) ?? { delta: data });
  }

  #read(message: unknown): void {
    const { model, usage, isLast, generated } = FORMATS[this.#call.format](message);
    this.#model ??= modelName(model);
    this.#generatedTokens += Math.ceil(textBytesIn(generated) / BYTES_PER_TOKEN);
    if (tokensIn(usage) === 0) return;
    this.#reported = merged(this.#reported, usage);
    this.#isComplete = isLast;
  }
}

/** Reports are running totals, and a later one may leave a count out. It may also move input to the cache's counts. */
function merged(earlier: BilledUsage, later: BilledUsage): BilledUsage {
  const largest = (name: keyof BilledUsage): number => Math.max(earlier[name] ?? 0, later[name] ?? 0);
  const allInput = Math.max(...[earlier, later].map((usage) => tokensIn(usage) - usage.outputTokens));
  const [cacheReadTokens, cacheWriteTokens] = [largest("cacheReadTokens"), largest("cacheWriteTokens")];
  return {
    inputTokens: Math.max(later.inputTokens, allInput - cacheReadTokens - cacheWriteTokens),
    outputTokens: largest("outputTokens"),
    cacheReadTokens,
    cacheWriteTokens,
    longCacheWriteTokens: largest("longCacheWriteTokens"),
    webSearches: largest("webSearches"),
  };
}

function textBytesIn(value: unknown, depth = 0): number {
  if (typeof value === "string") return Buffer.byteLength(value);
  if (typeof value !== "object" || value === null || depth === MAX_DEPTH) return 0;
  let bytes = 0;
  for (const [key, inner] of Object.entries(value)) if (key !== "type") bytes += textBytesIn(inner, depth + 1);
  return bytes;
}

function tooLarge(): BodyError {
  return new BodyError("body-too-large", `the gateway meters model responses of up to ${MAX_MESSAGE_BYTES} bytes`);
}

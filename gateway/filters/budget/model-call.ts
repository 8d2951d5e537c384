/** Reads from a request what it may cost, and makes sure that its response will report usage. */
import { type ModelFormat, type ModelRoute, notMeterable } from "../../policy/model-request.js";
import { amountAt, type Fields, fieldsOf, textAt } from "../../protocol/json-paths.js";
import { NO_USAGE, type Usage } from "../../protocol/usage.js";
import type { FilterRefusal, FilterRequest } from "../filter.js";
import { parseFields, sendFields } from "../json-body.js";

export interface ModelCall {
  format: ModelFormat;
  /** Absent if the request gives no name, or none that is fit for the log. */
  model: string | undefined;
  /** The size of the request's body, decompressed. */
  bytes: number;
  isStream: boolean;
  /** The most output that it asks for, in all its choices. Absent if it sets no cap. */
  maxOutput: number | undefined;
}

/** The cap on a request, on one event of a stream, and on a response that is not streamed. */
export const MAX_MESSAGE_BYTES = 32 * 2 ** 20;

/** Stands for the output cap of a request that sets none. */
const LONGEST_OUTPUT = 128_000;
/** The keys that cap the output. Another format's key does not count, since the server may ignore it. */
const OUTPUT_CAPS: Record<ModelFormat, string[]> = {
  messages: ["max_tokens"],
  chat: ["max_tokens", "max_completion_tokens"],
  responses: ["max_output_tokens"],
  gemini: ["generationConfig.maxOutputTokens", "generation_config.max_output_tokens"],
};
const CHOICES = ["n", "best_of", "generationConfig.candidateCount", "generation_config.candidate_count"];
/** This host always reports usage, and rejects a request that asks for it. */
const MISTRAL = "api.mistral.ai";

export async function readModelCall(
  request: FilterRequest,
  { format, model }: ModelRoute & { kind: "metered" },
): Promise<ModelCall | FilterRefusal> {
  const body = await request.body.read(MAX_MESSAGE_BYTES);
  const fields = parseFields(body);
  if (fields.background || fields.deferred) return notMeterable("a response that is made in the background");
  const isStream =
    format === "gemini" ? /^[^?]*streamGenerateContent(\?|$)/.test(request.path) : Boolean(fields.stream);
  if (format === "chat" && isStream && request.target.host !== MISTRAL) askForUsage(request, fields);
  const largest = (paths: string[]): number => Math.ceil(Math.max(...paths.map((path) => amountAt(fields, path))));
  // llama.cpp's own key beats the others there, and may mean no cap at all.
  const cap = "n_predict" in fields ? 0 : largest(OUTPUT_CAPS[format]);
  const choices = largest(CHOICES) || 1;
  const maxOutput = cap > 0 || choices > 1 ? Math.min((cap || LONGEST_OUTPUT) * choices, 1e9) : undefined;
  return { format, model: modelName(model ?? textAt(fields, "model")), bytes: body.length, isStream, maxOutput };
}

/** A token is at least a byte, so this bounds a call whose whole input is in its body. */
export function mostUsageOf({ bytes, maxOutput = LONGEST_OUTPUT }: ModelCall): Usage {
  return { ...NO_USAGE, inputTokens: bytes, outputTokens: maxOutput };
}

/** The name is logged, so it must not be able to carry a prompt. */
export function modelName(text: string): string | undefined {
  return /^[\w.:/@+~[\]-]{1,128}$/.test(text) ? text : undefined;
}

function askForUsage(request: FilterRequest, fields: Fields): void {
  const options = fieldsOf(fields.stream_options);
  if (options.include_usage === true) return;
  sendFields(request, { ...fields, stream_options: { ...options, include_usage: true } });
}

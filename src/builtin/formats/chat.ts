/** Chat completions, as local servers and most other providers speak them. */
import { OpenAI } from "openai";
import { parseArguments } from "../arguments.js";
import type { Message, Model, ModelSettings } from "../types.js";
import { clientOptions, STREAM_ENDED, withCached } from "./client.js";

type WireCall = OpenAI.ChatCompletionMessageFunctionToolCall;

export function connect(settings: ModelSettings): Model {
  const { name: model, effort, url } = settings;
  const client = new OpenAI({ ...clientOptions(settings), organization: null, project: null });
  return async ({ system, messages, tools, signal, onText }) => {
    const body: OpenAI.ChatCompletionCreateParamsStreaming = {
      model,
      stream: true,
      // Mistral always reports usage, and rejects a request that asks for it.
      stream_options: new URL(url).host === "api.mistral.ai" ? undefined : { include_usage: true },
      reasoning_effort: effort as OpenAI.ReasoningEffort | undefined,
      tools: tools.length > 0 ? tools.map((tool) => ({ type: "function", function: tool })) : undefined,
      messages: [{ role: "system", content: system }, ...messages.map(toParam)],
    };
    const calls: WireCall[] = [];
    let [text, finish] = ["", ""];
    let usage: OpenAI.CompletionUsage | undefined;
    for await (const chunk of await client.chat.completions.create(body, { signal })) {
      const { delta, finish_reason } = chunk.choices?.[0] ?? {};
      usage = chunk.usage ?? usage;
      finish = finish_reason ?? finish;
      if (typeof delta?.content === "string") {
        text += delta.content;
        onText(delta.content);
      }
      for (const piece of delta?.tool_calls ?? []) addPiece(calls, piece, `call_${messages.length}`);
    }
    if (!finish) throw new Error(STREAM_ENDED);
    const items = calls.filter(Boolean);
    return {
      text,
      calls: items.map(({ id, function: call }) => ({ id, ...call })),
      native: { items },
      isCutOff: finish === "length",
      usage: withCached(usage?.prompt_tokens, usage?.completion_tokens, usage?.prompt_tokens_details?.cached_tokens),
    };
  };
}

/** Gemini gives no index, and signs each call in a further field that must be sent back. */
function addPiece(calls: WireCall[], piece: OpenAI.ChatCompletionChunk.Choice.Delta.ToolCall, idPrefix: string): void {
  const { index = calls.length, id, function: part, ...rest } = piece;
  calls[index] ??= {
    ...rest,
    id: id || `${idPrefix}_${index}`,
    type: "function",
    function: { name: "", arguments: "" },
  };
  calls[index].function.name ||= part?.name ?? "";
  calls[index].function.arguments += part?.arguments ?? "";
}

function toParam(message: Message): OpenAI.ChatCompletionMessageParam {
  if (message.role === "user") return { role: "user", content: message.text };
  if (message.role === "tool") return { role: "tool", tool_call_id: message.id, content: message.output };
  const native = message.native?.items as WireCall[] | undefined;
  const calls = message.calls.map(({ id, name, arguments: written }, index) => ({
    ...native?.[index],
    id,
    type: "function" as const,
    // A local server parses these for its template, and would fail every later request over broken JSON.
    function: { name, arguments: JSON.stringify(parseArguments(written) ?? {}) },
  }));
  return { role: "assistant", content: message.text, tool_calls: calls.length > 0 ? calls : undefined };
}

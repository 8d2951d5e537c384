/** OpenAI Responses. Nothing is stored at the provider, so reasoning travels in the conversation, encrypted. */
import { OpenAI } from "openai";
import type { Message, Model, ModelSettings } from "../types.js";
import { clientOptions, STREAM_ENDED, withCached } from "./client.js";

const FINISHED: readonly unknown[] = ["completed", "incomplete"];

export function connect(settings: ModelSettings): Model {
  const { name: model, effort } = settings;
  const client = new OpenAI({ ...clientOptions(settings), organization: null, project: null });
  return async ({ system, messages, tools, signal, onText }) => {
    const body: OpenAI.Responses.ResponseCreateParamsStreaming = {
      model,
      stream: true,
      store: false,
      include: /^gpt-[34]/.test(model) ? undefined : ["reasoning.encrypted_content"],
      instructions: system,
      reasoning: effort ? ({ effort } as OpenAI.Reasoning) : undefined,
      tools: tools.map((tool) => ({ type: "function", ...tool, strict: false })),
      input: messages.flatMap(toItems),
    };
    let response: OpenAI.Responses.Response | undefined;
    for await (const event of await client.responses.create(body, { signal })) {
      if (event.type === "response.output_text.delta") onText(event.delta);
      if (event.type === "error") throw new Error(event.message);
      if ("response" in event) response = event.response;
    }
    if (!response || !FINISHED.includes(response.status)) throw new Error(response?.error?.message ?? STREAM_ENDED);
    const { output, usage, status } = response;
    const parts = output.flatMap((item) => (item.type === "message" ? item.content : []));
    return {
      text: parts.map((part) => (part.type === "output_text" ? part.text : part.refusal)).join(""),
      calls: output.flatMap((item) =>
        item.type === "function_call" ? { id: item.call_id, name: item.name, arguments: item.arguments } : [],
      ),
      native: { items: output },
      isCutOff: status === "incomplete",
      usage: withCached(usage?.input_tokens, usage?.output_tokens, usage?.input_tokens_details?.cached_tokens),
    };
  };
}

function toItems(message: Message): OpenAI.Responses.ResponseInputItem[] {
  if (message.role === "user") return [{ role: "user", content: message.text }];
  if (message.role === "tool") return [{ type: "function_call_output", call_id: message.id, output: message.output }];
  return (
    (message.native?.items as OpenAI.Responses.ResponseInputItem[] | undefined) ?? [
      ...(message.text ? [{ role: "assistant" as const, content: message.text }] : []),
      ...message.calls.map(({ id, ...call }) => ({ type: "function_call" as const, call_id: id, ...call })),
    ]
  );
}

/** Anthropic Messages. */
import { Anthropic } from "@anthropic-ai/sdk";
import { parseArguments } from "../arguments.js";
import type { Message, Model, ModelSettings } from "../types.js";
import { clientOptions, STREAM_ENDED } from "./client.js";

/** The API demands a cap. Every current model allows this one. */
const MAX_OUTPUT_TOKENS = 32_000;
const CUT_OFF: readonly unknown[] = ["max_tokens", "model_context_window_exceeded"];

export function connect(settings: ModelSettings): Model {
  const { name: model, effort } = settings;
  const client = new Anthropic({ ...clientOptions(settings), authToken: null, streamIdleTimeout: null });
  return async ({ system, messages, tools, signal, onText }) => {
    const body: Anthropic.MessageStreamParams = {
      model,
      max_tokens: MAX_OUTPUT_TOKENS,
      system: system || undefined,
      cache_control: { type: "ephemeral" },
      output_config: effort ? ({ effort } as Anthropic.OutputConfig) : undefined,
      tools: tools.map(({ name, description, parameters }) => ({ name, description, input_schema: parameters })),
      messages: messages.map(toParam).filter(({ content }) => content.length > 0),
    };
    // The library completes broken JSON by guessing, and a guessed call must not run.
    const written: string[] = [];
    const stream = client.messages.stream(body, { signal }).on("text", onText);
    stream.on("streamEvent", (event) => {
      if (event.type === "content_block_delta" && event.delta.type === "input_json_delta")
        written[event.index] = (written[event.index] ?? "") + event.delta.partial_json;
    });
    const { content, usage, stop_reason } = await stream.finalMessage();
    if (!stop_reason) throw new Error(STREAM_ENDED);
    if (stop_reason === "refusal") throw Object.assign(new Error("The model declined to answer."), { status: 400 });
    return {
      text: content.map((block) => (block.type === "text" ? block.text : "")).join(""),
      calls: content.flatMap((block, index) =>
        block.type === "tool_use"
          ? { id: block.id, name: block.name, arguments: written[index] || JSON.stringify(block.input) }
          : [],
      ),
      native: { items: content.filter((block) => block.type !== "text" || block.text !== "") },
      isCutOff: CUT_OFF.includes(stop_reason),
      usage: {
        inputTokens: usage.input_tokens,
        outputTokens: usage.output_tokens,
        cacheReadTokens: usage.cache_read_input_tokens ?? 0,
        cacheWriteTokens: usage.cache_creation_input_tokens ?? 0,
      },
    };
  };
}

/** The API joins consecutive messages of one role, so each result can be a message of its own. */
function toParam(message: Message): Anthropic.MessageParam {
  if (message.role === "user") return { role: "user", content: message.text };
  if (message.role === "tool") {
    const { id: tool_use_id, output: content, isError: is_error } = message;
    return { role: "user", content: [{ type: "tool_result", tool_use_id, content, is_error }] };
  }
  const content = (message.native?.items as Anthropic.ContentBlockParam[] | undefined) ?? [
    ...(message.text ? [{ type: "text" as const, text: message.text }] : []),
    ...message.calls.map(({ id, name, arguments: written }) => ({
      type: "tool_use" as const,
      id,
      name,
      input: parseArguments(written) ?? {},
    })),
  ];
  return { role: "assistant", content };
}

// One step of the scripted model, as the stream of events that each API would send.
import { randomUUID } from "node:crypto";

const USAGE = { input: 100, output: 20 };
const id = (prefix) => `${prefix}_${randomUUID().replaceAll("-", "")}`;
const halves = (text) => [text.slice(0, text.length >> 1), text.slice(text.length >> 1)];

function chat({ model }, { text, tool, json }) {
  const base = { id: id("chatcmpl"), object: "chat.completion.chunk", created: Math.floor(Date.now() / 1000), model };
  const chunk = (delta, finish_reason = null) => ({ ...base, choices: [{ index: 0, delta, finish_reason }] });
  const call = (fields) => chunk({ tool_calls: [{ index: 0, ...fields }] });
  const usage = {
    prompt_tokens: USAGE.input,
    completion_tokens: USAGE.output,
    total_tokens: USAGE.input + USAGE.output,
  };
  // Mistral's API sends a call whole, and its client takes no other form.
  const [first, ...rest] = !tool || /^mistral/.test(model) ? [json] : ["", ...halves(json)];
  return [
    chunk({ role: "assistant" }),
    ...(tool
      ? [
          call({ id: id("call"), type: "function", function: { name: tool, arguments: first } }),
          ...rest.map((part) => call({ function: { arguments: part } })),
        ]
      : halves(text).map((content) => chunk({ content }))),
    chunk({}, tool ? "tool_calls" : "stop"),
    { ...base, choices: [], usage },
    "[DONE]",
  ];
}

function responses({ model }, { text, tool, namespace, json }) {
  const response = { id: id("resp"), object: "response", created_at: Math.floor(Date.now() / 1000), model };
  const part = { type: "output_text", text, annotations: [] };
  const item = tool
    ? {
        type: "function_call",
        id: id("fc"),
        call_id: id("call"),
        name: tool,
        namespace,
        arguments: json,
        status: "completed",
      }
    : { type: "message", id: id("msg"), role: "assistant", content: [part], status: "completed" };
  const at = { item_id: item.id, output_index: 0 };
  const usage = {
    input_tokens: USAGE.input,
    input_tokens_details: { cached_tokens: 0 },
    output_tokens: USAGE.output,
    output_tokens_details: { reasoning_tokens: 0 },
    total_tokens: USAGE.input + USAGE.output,
  };
  return [
    { type: "response.created", response: { ...response, status: "in_progress", output: [] } },
    {
      type: "response.output_item.added",
      output_index: 0,
      item: { ...item, status: "in_progress", ...(tool ? { arguments: "" } : { content: [] }) },
    },
    ...(tool
      ? [
          ...halves(json).map((delta) => ({ type: "response.function_call_arguments.delta", ...at, delta })),
          { type: "response.function_call_arguments.done", ...at, arguments: json },
        ]
      : [
          { type: "response.content_part.added", ...at, content_index: 0, part: { ...part, text: "" } },
          ...halves(text).map((delta) => ({ type: "response.output_text.delta", ...at, content_index: 0, delta })),
          { type: "response.output_text.done", ...at, content_index: 0, text },
        ]),
    { type: "response.output_item.done", output_index: 0, item },
    { type: "response.completed", response: { ...response, status: "completed", output: [item], usage } },
  ].map((event, sequence_number) => ({ ...event, sequence_number }));
}

function messages({ model }, { text, tool, json }) {
  const message = { id: id("msg"), type: "message", role: "assistant", model, content: [], stop_reason: null };
  const deltas = tool
    ? halves(json).map((partial_json) => ({ type: "input_json_delta", partial_json }))
    : halves(text).map((part) => ({ type: "text_delta", text: part }));
  return [
    { type: "message_start", message: { ...message, usage: { input_tokens: USAGE.input, output_tokens: 1 } } },
    {
      type: "content_block_start",
      index: 0,
      content_block: tool ? { type: "tool_use", id: id("toolu"), name: tool, input: {} } : { type: "text", text: "" },
    },
    ...deltas.map((delta) => ({ type: "content_block_delta", index: 0, delta })),
    { type: "content_block_stop", index: 0 },
    {
      type: "message_delta",
      delta: { stop_reason: tool ? "tool_use" : "end_turn", stop_sequence: null },
      usage: { output_tokens: USAGE.output },
    },
    { type: "message_stop" },
  ];
}

function gemini({ model }, { text, tool, json }) {
  const parts = tool
    ? [{ functionCall: { name: tool, args: JSON.parse(json) } }]
    : halves(text).map((text) => ({ text }));
  const usageMetadata = {
    promptTokenCount: USAGE.input,
    candidatesTokenCount: USAGE.output,
    totalTokenCount: USAGE.input + USAGE.output,
  };
  return parts.map((part, index) => {
    const isLast = index === parts.length - 1;
    const candidate = { index: 0, content: { role: "model", parts: [part] }, ...(isLast && { finishReason: "STOP" }) };
    return { candidates: [candidate], modelVersion: model, ...(isLast && { usageMetadata }) };
  });
}

const STREAMS = { "/v1/chat/completions": chat, "/v1/responses": responses, "/v1/messages": messages };

/** The function that makes the events for a request's path, if the path is a model's. */
export const streamFor = (path) => (/^\/v1beta\/models\/.+:streamGenerateContent$/.test(path) ? gemini : STREAMS[path]);

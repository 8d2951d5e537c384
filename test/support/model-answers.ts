// What each model API answers, whole or as a stream, for a call that used `used`.
export const FORMATS = ["messages", "chat", "responses", "gemini"] as const;
export type Format = (typeof FORMATS)[number];

export interface Used {
  inputTokens: number;
  outputTokens: number;
  cacheReadTokens: number;
  cacheWriteTokens: number;
}

export const MODELS = { messages: "claude-sonnet-4-5", chat: "gpt-4o", responses: "gpt-5", gemini: "gemini-2.5-pro" };

export function pathOf(format: Format, isStream: boolean): string {
  const gemini = `/v1beta/models/${MODELS.gemini}:${isStream ? "streamGenerateContent?alt=sse" : "generateContent"}`;
  return { messages: "/v1/messages?beta=true", chat: "/v1/chat/completions", responses: "/v1/responses", gemini }[
    format
  ];
}

/** Only Anthropic's API has cache writes. */
export const usedIn = (format: Format, used: Used): Used =>
  format === "messages" ? used : { ...used, cacheWriteTokens: 0 };

export function answerOf(format: Format, used: Used, pieces: string[]): { whole: object; events: unknown[] } {
  const { inputTokens, outputTokens, cacheReadTokens: cached, cacheWriteTokens } = used;
  const [model, text, input, thinking] = [MODELS[format], pieces.join(""), inputTokens + cached, outputTokens >> 1];
  if (format === "messages") {
    const usage = {
      input_tokens: inputTokens,
      cache_read_input_tokens: cached,
      cache_creation_input_tokens: cacheWriteTokens,
    };
    return {
      whole: {
        type: "message",
        model,
        content: [{ type: "text", text }],
        usage: { ...usage, output_tokens: outputTokens },
      },
      events: [
        { type: "message_start", message: { model, content: [], usage: { ...usage, output_tokens: 1 } } },
        ...pieces.map((text) => ({ type: "content_block_delta", index: 0, delta: { type: "text_delta", text } })),
        { type: "message_delta", delta: { stop_reason: "end_turn" }, usage: { output_tokens: outputTokens } },
        { type: "message_stop" },
      ],
    };
  }
  if (format === "gemini") {
    const counts = { promptTokenCount: input, cachedContentTokenCount: cached };
    const chunk = (text: string, more = {}, usage = {}) => ({
      candidates: [{ content: { role: "model", parts: [{ text }] }, ...more }],
      usageMetadata: { ...counts, ...usage },
      modelVersion: model,
    });
    const output = { candidatesTokenCount: outputTokens - thinking, thoughtsTokenCount: thinking };
    const last = (text: string) => chunk(text, { finishReason: "STOP" }, output);
    return { whole: last(text), events: [...pieces.map((text) => chunk(text)), last("")] };
  }
  const [inName, outName] =
    format === "chat" ? ["prompt_tokens", "completion_tokens"] : ["input_tokens", "output_tokens"];
  const usage = {
    [inName]: input,
    [`${inName}_details`]: { cached_tokens: cached },
    [outName]: outputTokens,
    [`${outName}_details`]: { reasoning_tokens: thinking },
    total_tokens: input + outputTokens,
  };
  if (format === "chat") {
    return {
      whole: { model, choices: [{ message: { content: text }, finish_reason: "stop" }], usage },
      events: [
        ...pieces.map((content) => ({ model, choices: [{ delta: { content }, finish_reason: null }], usage: null })),
        { model, choices: [], usage },
        "[DONE]",
      ],
    };
  }
  const response = { model, output: [{ type: "message", content: [{ type: "output_text", text }] }], usage };
  return {
    whole: response,
    events: [
      { type: "response.created", response: { model, output: [], usage: null } },
      ...pieces.map((delta) => ({ type: "response.output_text.delta", delta })),
      { type: "response.completed", response },
    ],
  };
}

export const sse = (event: unknown, end = "\n"): string =>
  `data: ${typeof event === "string" ? event : JSON.stringify(event)}${end}${end}`;

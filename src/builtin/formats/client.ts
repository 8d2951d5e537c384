/** What the three formats share. */
import { NO_USAGE, type Usage } from "../../../gateway/protocol/usage.js";
import type { ModelSettings } from "../types.js";

export const STREAM_ENDED = "The stream ended before the answer did.";

/** The libraries would also describe this machine, and add headers from its environment. */
const NEEDED_HEADER = /^(accept|content-type|authorization|x-api-key|anthropic-version|user-agent)$/;

/** The loop retries by itself, since the libraries do not once a stream has begun. */
export function clientOptions({ url: baseURL, key: apiKey, fetch: send = fetch }: ModelSettings) {
  const trimmed: typeof fetch = (input, init) =>
    send(input, { ...init, headers: [...new Headers(init?.headers)].filter(([name]) => NEEDED_HEADER.test(name)) });
  return { baseURL, apiKey, fetch: trimmed, maxRetries: 0, logLevel: "off" as const };
}

/** OpenAI's count of input includes the cached tokens. */
export function withCached(input = 0, outputTokens = 0, cacheReadTokens = 0): Usage {
  return { ...NO_USAGE, inputTokens: input - cacheReadTokens, outputTokens, cacheReadTokens };
}

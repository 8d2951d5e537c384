/** What the three formats share. */
import { NO_USAGE, type Usage } from "../../../gateway/protocol/usage.js";
import type { ModelSettings } from "../types.js";

export const STREAM_ENDED = "The stream ended before the answer did.";

/** The libraries would also describe this machine, and add headers from its environment. */
const NEEDED_HEADER = /^(accept|content-type|authorization|x-api-key|anthropic-version|user-agent)$/;

/** Long enough for a local server to read a large prompt. */
const MAX_SILENCE_MS = 600_000;

/** The loop retries by itself, since the libraries do not once a stream has begun. */
export function clientOptions({ url: baseURL, key: apiKey, fetch: send = fetch }: ModelSettings) {
  const trimmed: typeof fetch = async (input, init) => {
    const headers = [...new Headers(init?.headers)].filter(([name]) => NEEDED_HEADER.test(name));
    const response = await send(input, { ...init, headers });
    return new Response(response.body?.pipeThrough(failWhenSilent()), response);
  };
  return { baseURL, apiKey, fetch: trimmed, timeout: MAX_SILENCE_MS, maxRetries: 0, logLevel: "off" as const };
}

/** OpenAI's library limits only the wait for a response's headers. This gives every format the same limit on its body. */
function failWhenSilent(): TransformStream<Uint8Array, Uint8Array> {
  let timer: NodeJS.Timeout;
  return new TransformStream({
    start(stream) {
      const fail = (): void =>
        stream.error(new Error(`The model sent nothing for ${MAX_SILENCE_MS / 60_000} minutes.`));
      timer = setTimeout(fail, MAX_SILENCE_MS).unref();
    },
    transform(chunk, stream) {
      timer.refresh();
      stream.enqueue(chunk);
    },
    flush: () => clearTimeout(timer),
  });
}

/** OpenAI's count of input includes the cached tokens. */
export function withCached(input = 0, outputTokens = 0, cacheReadTokens = 0): Usage {
  return { ...NO_USAGE, inputTokens: input - cacheReadTokens, outputTokens, cacheReadTokens };
}

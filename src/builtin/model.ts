/** Calls a model: its format's library, and what is done when a call fails. */
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../errors.js";
import type { Message, Model, ModelReply, ModelRequest, ModelSettings } from "./types.js";

const FORMATS = {
  messages: () => import("./formats/messages.js"),
  responses: () => import("./formats/responses.js"),
  chat: () => import("./formats/chat.js"),
};

const MAX_RETRIES = 4;
const FIRST_WAIT_MS = 500;
/** A server that asks for a longer wait is not waited for. */
const MAX_WAIT_MS = 60_000;
const CONTEXT_FULL =
  /context.{0,20}(length|window|size)|(prompt|input) is too long|maximum (prompt length|number of tokens)/i;
const DROPPED = "[This output was dropped to make room. Call the tool again if you need it.]";

/** Starts to load that format's library at once, and no other. */
export function connectModel(settings: ModelSettings): Model {
  const loading = FORMATS[settings.format]().then(({ connect }) => connect(settings));
  // The first request reports a failure to load.
  loading.catch(() => {});
  const model = `${settings.format} ${settings.name}`;
  const readable = (message: Message): Message =>
    message.role === "assistant" && message.native?.model !== model ? { ...message, native: undefined } : message;
  return async (request) => {
    // The libraries leave a listener on the signal for each request.
    const signal = request.signal && AbortSignal.any([request.signal]);
    const reply = await (await loading)({ ...request, signal, messages: request.messages.map(readable) });
    return { ...reply, native: reply.native && { ...reply.native, model } };
  };
}

/** Waits out a failure that may pass, and makes room in `messages` when the context window is full. */
export async function askModel(
  model: Model,
  request: ModelRequest & { messages: Message[] },
  notify: (message: string) => void,
): Promise<ModelReply> {
  for (let retries = 0; ; ) {
    try {
      return await model(request);
    } catch (error) {
      request.signal?.throwIfAborted();
      const { status, headers } = error as { status?: number; headers?: Headers };
      const cause = messageOf(error).trim();
      if (status !== 429 && CONTEXT_FULL.test(cause)) {
        if (!makeRoom(request.messages)) throw new Error(`The model's context window is full: ${cause}`);
        notify("The model's context window is full, so the oldest tool output is dropped.");
        continue;
      }
      const mayPass = status === undefined || status === 408 || status === 429 || status >= 500;
      const waitMs = Number(headers?.get("retry-after")) * 1000 || FIRST_WAIT_MS * 2 ** retries;
      if (!mayPass || ++retries > MAX_RETRIES || waitMs > MAX_WAIT_MS) throw error;
      notify(`The model call failed, and is tried again in ${waitMs / 1000} s: ${cause}`);
      await sleep(waitMs, undefined, { signal: request.signal });
    }
  }
}

/** Drops the older half of the tool output. Returns false if there is none left. */
function makeRoom(messages: Message[]): boolean {
  const results = messages
    .filter((message) => message.role === "tool")
    .filter(({ output }) => output.length > DROPPED.length);
  let excess = results.reduce((sum, { output }) => sum + output.length, 0) / 2;
  for (const result of results) {
    if (excess <= 0) break;
    excess -= result.output.length;
    result.output = DROPPED;
  }
  // Signed reasoning need not hold once what came before it has changed.
  for (const message of messages) if (results.length > 0 && message.role === "assistant") message.native = undefined;
  return results.length > 0;
}

/** The loop with a run's settings, and the conversations that it keeps. The prompt, the chat and the editor all use it. */
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { invalidInput, messageOf } from "../errors.js";
import { writePrivateFile } from "../host/paths.js";
import { type LoopOptions, type LoopResult, runLoop } from "./loop.js";
import type { Message } from "./types.js";

const FILE = "conversation.json";

export type Turn = Pick<LoopOptions, "prompt" | "approve" | "signal" | "onEvent">;

export class Conversation {
  readonly messages: Message[];
  readonly #settings: Omit<LoopOptions, "prompt">;
  readonly #folder: string | undefined;

  /** Without a `folder` nothing is kept. No sandbox sees that folder. */
  constructor(settings: Omit<LoopOptions, "prompt">, folder?: string) {
    this.#settings = settings;
    this.#folder = folder;
    this.messages = folder && existsSync(join(folder, FILE)) ? readMessages(join(folder, FILE)) : [];
  }

  /** The settings' own listener, which writes the audit log, hears each event first. */
  send(turn: Turn): Promise<LoopResult> {
    const { signal, approve, onEvent } = this.#settings;
    return runLoop({
      ...this.#settings,
      prompt: turn.prompt,
      messages: this.messages,
      approve: approve ?? turn.approve,
      signal: AbortSignal.any([signal, turn.signal].filter((one) => one !== undefined)),
      onEvent: async (event) => {
        if (event.type !== "text-delta" && event.type !== "notice") await onEvent?.(event);
        if (event.type === "tool-result") this.#save();
        await turn.onEvent?.(event);
      },
    }).finally(() => this.#save());
  }

  #save(): void {
    if (this.#folder)
      writePrivateFile(join(this.#folder, FILE), JSON.stringify({ version: 1, messages: this.messages }));
  }
}

function readMessages(file: string): Message[] {
  try {
    const { version, messages } = JSON.parse(readFileSync(file, "utf8"));
    if (version !== 1 || !Array.isArray(messages)) throw new Error("it is not of version 1");
    return messages;
  } catch (error) {
    throw invalidInput(`Cannot continue ${file}: ${messageOf(error)}.`, "Leave --resume out, to start afresh.");
  }
}

/** The loop with a run's settings, and the conversations that it keeps. The prompt, the chat and the editor all use it. */
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { invalidInput, messageOf } from "../errors.js";
import { writePrivateFile } from "../host/paths.js";
import { type Approver, type LoopEvent, type LoopOptions, type LoopResult, runLoop } from "./loop.js";
import type { Message } from "./types.js";

type Settings = Omit<LoopOptions, "prompt"> & { signal: AbortSignal };

export class Conversation {
  readonly messages: Message[];
  readonly #settings: Settings;
  readonly #file: string | undefined;
  #turn: { cancel: AbortController; result: Promise<LoopResult> } | undefined;

  /** Without a `folder` nothing is kept. No sandbox sees that folder. */
  constructor(settings: Settings, folder?: string) {
    this.#settings = settings;
    this.#file = folder && join(folder, "conversation.json");
    this.messages = this.#file && existsSync(this.#file) ? readMessages(this.#file) : [];
  }

  get isBusy(): boolean {
    return this.#turn !== undefined;
  }

  /** The settings' approver wins over this one. Their listener, which writes the audit log, hears each event first. */
  send(prompt: string, listener: LoopOptions["onEvent"], approve?: Approver): Promise<LoopResult> {
    const [settings, cancel] = [this.#settings, new AbortController()];
    const onEvent = async (event: LoopEvent): Promise<void> => {
      await settings.onEvent?.(event);
      if (event.type === "tool-result") this.#save();
      await listener?.(event);
    };
    const signal = AbortSignal.any([settings.signal, cancel.signal]);
    const turn = { prompt, messages: this.messages, approve: settings.approve ?? approve, signal, onEvent };
    const result = runLoop({ ...settings, ...turn }).finally(() => {
      this.#turn = undefined;
      this.#save();
    });
    this.#turn = { cancel, result };
    return result;
  }

  /** Resolves once the work on the current prompt, if any, has stopped. */
  async cancel(): Promise<void> {
    this.#turn?.cancel.abort();
    await this.#turn?.result.catch(() => {});
  }

  #save(): void {
    if (this.#file) writePrivateFile(this.#file, JSON.stringify({ version: 1, messages: this.messages }));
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

/** Stands between an editor, which is trusted, and an agent, which is not. It passes on only what it knows. */
import { textAt, valueAt } from "../../gateway/protocol/json-paths.js";
import { HarnessError, messageOf } from "../errors.js";
import type { Editor, Message } from "./editor.js";
import { type AgentShapes, agentShapes } from "./from-agent.js";
import { paramsForAgent, type Sandbox } from "./from-editor.js";
import { inert } from "./markdown.js";

export const INVALID_REQUEST = -32600;
export const INTERNAL_ERROR = -32603;
const METHOD_NOT_FOUND = -32601;
const INVALID_PARAMS = -32602;

const MAX_OPEN_QUESTIONS = 100;
const CANCEL_REQUEST = "$/cancel_request";

export interface RelayEnds {
  editor: Editor;
  sandbox: Sandbox;
  toAgent(message: Message): void;
  notify(message: string): void;
}

export class Relay {
  readonly #ends: RelayEnds;
  readonly #shapes: AgentShapes;
  /** The editor's requests that the agent has yet to answer: the method of each id. */
  readonly #open = new Map<unknown, string>();
  /** The agent's questions that the editor has yet to answer: how to withdraw each id. */
  readonly #questions = new Map<unknown, () => void>();

  constructor(ends: RelayEnds) {
    this.#ends = ends;
    this.#shapes = agentShapes(ends.sandbox.paths, ends.sandbox.isLocked ? inert : (text) => text);
  }

  /** The ids of the editor's requests that have no answer. */
  get unanswered(): unknown[] {
    return [...this.#open.keys()];
  }

  get isPrompting(): boolean {
    return [...this.#open.values()].includes("session/prompt");
  }

  fromEditor(message: Message): void {
    const { editor, toAgent } = this.#ends;
    const { id, method, params } = message;
    if (typeof method !== "string") editor.answered(message);
    else if (id !== undefined) this.#forwardRequest(id, method, params);
    else if (method === "session/cancel" || method === CANCEL_REQUEST) toAgent({ method, params });
  }

  fromAgent(message: Message): void {
    const { id, method, params } = message;
    if (method === undefined) this.#forwardAnswer(message);
    else if (typeof id === "string" || typeof id === "number") this.#forwardQuestion(id, String(method), params);
    else if (method === "session/update") this.#forwardUpdate(params);
    else if (method === CANCEL_REQUEST) this.#questions.get(valueAt(params, "requestId"))?.();
  }

  #forwardRequest(id: unknown, method: string, params: unknown): void {
    const { editor, sandbox, toAgent, notify } = this.#ends;
    if (!this.#shapes.results.has(method)) {
      editor.send({ id, error: { code: METHOD_NOT_FOUND, message: `harness does not pass on ${method}.` } });
      return;
    }
    try {
      toAgent({ id, method, params: paramsForAgent(method, { ...(params as object) }, sandbox, notify) });
    } catch (error) {
      editor.send({ id, error: { code: INVALID_PARAMS, message: inWords(error) } });
      return;
    }
    this.#open.set(id, method);
    if (method !== "session/prompt") return;
    editor.attend(textAt(params, "sessionId"));
    editor.showNotices();
  }

  #forwardAnswer({ id, result, error }: Message): void {
    const { editor } = this.#ends;
    const method = this.#open.get(id);
    if (method === undefined) return;
    const part = error ? "error" : "result";
    const read = (error ? this.#shapes.error : this.#shapes.results.get(method))?.safeParse(error || result);
    const fault = { code: INTERNAL_ERROR, message: `The agent's answer to ${method} does not follow the protocol.` };
    editor.send(read?.success ? { id, [part]: read.data } : { id, error: fault });
    this.#open.delete(id);
    const opened = textAt(read?.data, "sessionId");
    if (opened && !this.isPrompting) editor.attend(opened);
  }

  #forwardUpdate(params: unknown): void {
    const { editor, sandbox } = this.#ends;
    const { data } = this.#shapes.update.safeParse(params);
    if (data && sandbox.isLocked) editor.updateInertly(data);
    else if (data) editor.update(data);
  }

  #forwardQuestion(id: string | number, method: string, params: unknown): void {
    const { editor, toAgent, notify } = this.#ends;
    const refuse = (code: number, message: string): void => toAgent({ id, error: { code, message } });
    if (method !== "session/request_permission") {
      notify(`The agent asked the editor for ${method.slice(0, 80)}, which was refused.`);
      refuse(METHOD_NOT_FOUND, "The editor is outside the sandbox, and offers it nothing. Use your own tools.");
      return;
    }
    const { data } = this.#shapes.permission.safeParse(params);
    if (!data || this.#questions.has(id) || this.#questions.size >= MAX_OPEN_QUESTIONS) {
      refuse(INVALID_PARAMS, `The request is malformed, or ${MAX_OPEN_QUESTIONS} others are waiting.`);
      return;
    }
    const withdraw = editor.request(method, data, ({ result, error }) => {
      this.#questions.delete(id);
      toAgent(error ? { id, error } : { id, result });
    });
    this.#questions.set(id, withdraw);
  }
}

/** An editor shows only an error's message, so that also holds the fix. */
export function inWords(error: unknown): string {
  return [messageOf(error), error instanceof HarnessError && error.fix].filter(Boolean).join(" ");
}

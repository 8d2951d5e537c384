/** The connection to the editor: what is sent to it, and harness's own questions and notices. */
import { randomUUID } from "node:crypto";
import type { PermissionOption } from "@agentclientprotocol/sdk";
import { textAt, valueAt } from "../../gateway/protocol/json-paths.js";
import { formatDestination } from "../audit/wording.js";
import { deferred } from "../host/async.js";
import type { Answer, Answerer } from "../run/questions.js";
import { CHUNKS, type SessionUpdate } from "./from-agent.js";
import { closed, inert, inertSoFar } from "./markdown.js";

/** A JSON-RPC message, less its `jsonrpc`. */
export interface Message {
  id?: unknown;
  method?: unknown;
  params?: unknown;
  result?: unknown;
  error?: unknown;
}

/** The sandbox can cause notices, and must not be able to fill the conversation with them. */
const MAX_NOTICES = 50;

const CHOICES: (PermissionOption & { optionId: Answer })[] = [
  { optionId: "once", name: "Allow once", kind: "allow_once" },
  { optionId: "run", name: "Allow for this run", kind: "allow_always" },
  { optionId: "save", name: "Save to the list", kind: "allow_always" },
  { optionId: "no", name: "Refuse", kind: "reject_once" },
];

export class Editor {
  readonly #write: (message: Message) => void;
  /** The open requests. harness assigns every id, so the agent cannot cancel or intercept one of harness's own. */
  readonly #asked = new Map<unknown, (answer: Message) => void>();
  readonly #notices = new Set<string>();
  readonly #hasSession = deferred();
  #nextId = 0;
  #noticesShown = 0;
  #sessionId: string | undefined;
  #held: { chunk: SessionUpdate; text: string } | undefined;

  constructor(write: (message: Message) => void) {
    this.#write = write;
  }

  send(message: Message): void {
    this.#release();
    this.#write(message);
  }

  /** Returns the function that withdraws the request. The editor still answers a withdrawn one. */
  request(method: string, params: object, onAnswer: (answer: Message) => void): () => void {
    const id = this.#nextId++;
    this.#asked.set(id, onAnswer);
    this.send({ id, method, params });
    return () => {
      if (this.#asked.has(id)) this.send({ method: "$/cancel_request", params: { requestId: id } });
    };
  }

  answered(answer: Message): void {
    const onAnswer = this.#asked.get(answer.id);
    this.#asked.delete(answer.id);
    onAnswer?.(answer);
  }

  update(params: SessionUpdate): void {
    this.send({ method: "session/update", params });
  }

  /** As `update`, but breaks images and HTML tags in streamed text, even those that span several chunks. */
  updateInertly(chunk: SessionUpdate): void {
    const { sessionUpdate: kind, content } = chunk.update;
    if (!CHUNKS.includes(kind) || textAt(content, "type") !== "text") {
      this.update(chunk);
      return;
    }
    if (this.#held && streamOf(this.#held.chunk) !== streamOf(chunk)) this.#release();
    const { ready, held } = inertSoFar((this.#held?.text ?? "") + textAt(content, "text"));
    this.#held = held ? { chunk, text: held } : undefined;
    if (ready) this.#writeText(chunk, ready);
  }

  /** Questions and notices appear in the session that the user has last opened or written to. */
  attend(sessionId: string): void {
    this.#sessionId = sessionId;
    this.#hasSession.resolve();
  }

  /** Returns whether the notice is new. Editors hide stderr, so it is also shown by `showNotices`. */
  addNotice(message: string): boolean {
    if (this.#notices.has(message) || this.#notices.size >= MAX_NOTICES) return false;
    this.#notices.add(message);
    return true;
  }

  /** Shows the new notices as finished tool calls, which every editor shows apart from the agent's answer. */
  showNotices(): void {
    if (this.#sessionId === undefined) return;
    for (const message of [...this.#notices].slice(this.#noticesShown)) {
      const update = { sessionUpdate: "tool_call", ...ownCall(message), status: "completed" };
      this.update({ sessionId: this.#sessionId, update });
    }
    this.#noticesShown = this.#notices.size;
  }

  readonly ask: Answerer = async ({ canSave, ...target }, signal) => {
    await this.#hasSession.promise;
    signal.throwIfAborted();
    const sessionId = this.#sessionId as string;
    const toolCall = { ...ownCall(`The sandbox wants to reach ${formatDestination(target)}.`), kind: "fetch" };
    const options = CHOICES.filter(({ optionId }) => canSave || optionId !== "save");
    const reply = deferred<Message>();
    const withdraw = this.request("session/request_permission", { sessionId, toolCall, options }, reply.resolve);
    signal.addEventListener("abort", () => {
      withdraw();
      reply.resolve({});
    });
    const { result } = await reply.promise;
    const answer = options.find(({ optionId }) => optionId === valueAt(result, "outcome.optionId"))?.optionId;
    const status = answer && answer !== "no" ? "completed" : "failed";
    const update = { sessionUpdate: "tool_call_update", toolCallId: toolCall.toolCallId, status };
    this.update({ sessionId, update });
    // A withdrawn question is not a "no", which would refuse the host for the rest of the run.
    if (!answer) throw new Error("the editor withdrew it.");
    return answer;
  };

  #release(): void {
    const held = this.#held;
    this.#held = undefined;
    if (held) this.#writeText(held.chunk, closed(held.text));
  }

  #writeText({ sessionId, update }: SessionUpdate, text: string): void {
    const params = { sessionId, update: { ...update, content: { type: "text", text } } };
    this.#write({ method: "session/update", params });
  }
}

/** The agent never learns the id, so it cannot reword what harness has said. */
function ownCall(message: string): { toolCallId: string; title: string; kind: string } {
  return { toolCallId: randomUUID(), title: `harness: ${inert(message)}`, kind: "other" };
}

function streamOf({ sessionId, update }: SessionUpdate): string {
  return JSON.stringify([sessionId, update.sessionUpdate, textAt(update, "messageId")]);
}

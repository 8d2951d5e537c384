/**
 * The ACP client of a one-shot run: it opens a session, sends the prompt, and approves each tool call, since the
 * sandbox is the boundary. It runs on the user's machine, so it offers the agent neither files nor terminals.
 */
import { PassThrough, type Readable, Writable } from "node:stream";
import {
  type AnyMessage,
  type ClientContext,
  client,
  PROTOCOL_VERSION,
  type PromptResponse,
  RequestError,
  type RequestPermissionRequest,
  type RequestPermissionResponse,
} from "@agentclientprotocol/sdk";
import { textAt, valueAt } from "../../../gateway/protocol/json-paths.js";
import { messageOf } from "../../errors.js";
import { VERSION } from "../../host/package.js";
import { readTextStream } from "../../host/text-file.js";
import type { Outcome, Reader, WorkEvent } from "../events.js";
import type { TurnPlan } from "../plan.js";
import { MAX_PROMPT_BYTES } from "../request.js";
import { UpdateReader, usageOf } from "./updates.js";

/** An agent that asks without reading the answers must not fill this process's memory. */
const MAX_UNREAD_BYTES = 4 * MAX_PROMPT_BYTES;
const MAX_LOG_BYTES = 4000;
/** A program that is no ACP server, or that waits for a sign-in, never opens a session. */
const MAX_START_MS = 300_000;

const EARLY_ENDS: Readonly<Record<string, string>> = {
  max_tokens: "the model reached its limit on tokens",
  max_turn_requests: "it reached its own limit on model requests",
  refusal: "the model refused to go on",
  cancelled: "the turn was cancelled",
};

export interface TurnOptions {
  cwd: string;
  /** What the user pipes in, to follow the prompt. */
  piped?: Readable;
}

export class AcpTurn {
  /** The agent's standard input. It ends with the turn. */
  readonly stdin = new PassThrough();
  /** The agent's standard error is its log. The end is kept, to explain an early exit or a start that hangs. */
  readonly stderr = new Writable({
    write: (chunk: Buffer, _encoding, done) => {
      this.#log = Buffer.concat([this.#log, chunk]).subarray(-MAX_LOG_BYTES);
      done();
    },
  });
  /** The agent's id for the conversation, once it has given one. */
  session: string | undefined;
  readonly #plan: TurnPlan;
  readonly #options: TurnOptions;
  readonly #updates = new UpdateReader();
  readonly #awaited = new Set<unknown>();
  readonly #incoming: ReadableStream<AnyMessage>;
  #inbox: ReadableStreamDefaultController<AnyMessage> | undefined;
  /** Updates that come before the prompt is sent only replay an earlier turn. */
  #hasPrompted = false;
  #hasExited = false;
  #isLate = false;
  #log = Buffer.alloc(0);

  constructor(plan: TurnPlan, options: TurnOptions) {
    this.#plan = plan;
    this.#options = options;
    const keep = (inbox?: ReadableStreamDefaultController<AnyMessage>): void => {
      this.#inbox = inbox;
    };
    this.#incoming = new ReadableStream({ start: keep, cancel: () => keep() });
  }

  /** Takes one message of the agent's. Updates are read here and at once, which keeps them in order with the output. */
  readonly read: Reader = (message) => {
    const [id, method] = [valueAt(message, "id"), textAt(message, "method")];
    const isRequest =
      method !== "" && ["string", "number"].includes(typeof id) && valueAt(message, "jsonrpc") === "2.0";
    // The SDK gets only valid requests and awaited answers: it would print anything else to this process's console.
    if (isRequest || (!method && this.#awaited.delete(id))) this.#inbox?.enqueue(message as AnyMessage);
    if (!this.#hasPrompted || textAt(message, "params.sessionId") !== this.session) return [];
    if (method === "session/request_permission") return this.#updates.readCall(valueAt(message, "params.toolCall"));
    const [update, { retryPrefix }] = [valueAt(message, "params.update"), this.#plan];
    const isRetry = retryPrefix !== undefined && textAt(update, "content.text").startsWith(retryPrefix);
    return method === "session/update" && !isRetry ? this.#updates.read(update) : [];
  };

  /** Resolves to the turn's last events. It never rejects. */
  async run(showLog: (text: string) => void): Promise<(WorkEvent | Outcome)[]> {
    const stream = { readable: this.#incoming, writable: new WritableStream({ write: (sent) => this.#send(sent) }) };
    try {
      const response = await client({ name: "harness" })
        .onRequest("session/request_permission", ({ params }) => approve(params))
        .connectWith(stream, (agent) => this.#converse(agent));
      return this.#conclude(response);
    } catch (error) {
      const leftEarly = this.#hasExited && !(error instanceof RequestError);
      if ((leftEarly || this.#isLate) && this.#log.length > 0) showLog(this.#log.toString());
      const cause = leftEarly ? "it ended before it had answered" : describe(error);
      return [this.#updates.endMessage(), { type: "outcome", error: cause }];
    } finally {
      this.stdin.end();
    }
  }

  /** The agent's output has ended. */
  close(): void {
    this.#hasExited = true;
    this.#inbox?.close();
    this.#inbox = undefined;
  }

  #send(message: AnyMessage): void {
    if (this.stdin.writableLength > MAX_UNREAD_BYTES) throw new Error("it does not read its input");
    if ("method" in message && "id" in message) this.#awaited.add(message.id);
    if (this.stdin.writable) this.stdin.write(`${JSON.stringify(message)}\n`);
  }

  async #converse(agent: ClientContext): Promise<PromptResponse> {
    const sessionId = await this.#inTime(this.#begin(agent));
    const text = await withPiped(this.#plan.prompt, this.#plan.thenStdin ? this.#options.piped : undefined);
    this.session = sessionId;
    this.#hasPrompted = true;
    return agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] });
  }

  #inTime(opening: Promise<string>): Promise<string> {
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => {
        this.#isLate = true;
        reject(new Error(`it opened no ACP session within ${MAX_START_MS / 60_000} minutes`));
      }, MAX_START_MS).unref();
      opening.then(resolve, reject).finally(() => clearTimeout(timer));
    });
  }

  async #begin(agent: ClientContext): Promise<string> {
    const clientInfo = { name: "harness", version: VERSION };
    const greeting = await agent.request("initialize", {
      protocolVersion: PROTOCOL_VERSION,
      clientCapabilities: {},
      clientInfo,
    });
    if (valueAt(greeting, "protocolVersion") !== PROTOCOL_VERSION)
      throw new Error(`it does not speak ACP ${PROTOCOL_VERSION}`);
    return this.#open(agent, valueAt(greeting, "agentCapabilities"));
  }

  async #open(agent: ClientContext, capabilities: unknown): Promise<string> {
    const place = { cwd: this.#options.cwd, mcpServers: [] };
    const { session: sessionId, resumesItself } = this.#plan;
    if (sessionId === undefined || resumesItself) return textAt(await agent.request("session/new", place), "sessionId");
    if (valueAt(capabilities, "sessionCapabilities.resume"))
      await agent.request("session/resume", { ...place, sessionId });
    else if (valueAt(capabilities, "loadSession")) await agent.request("session/load", { ...place, sessionId });
    else throw new Error("it cannot continue a conversation");
    return sessionId;
  }

  #conclude(response: PromptResponse): (WorkEvent | Outcome)[] {
    const { failurePrefix } = this.#plan;
    const failure = failurePrefix && this.#updates.textAfter(failurePrefix);
    const last = this.#updates.endMessage();
    const usage: WorkEvent = { type: "usage", ...usageOf(response) };
    if (failure) return [usage, { type: "outcome", error: failure.trim() }];
    if (this.#plan.failsSilently && last.text === "") {
      return [usage, { type: "outcome", error: "it gave no answer, as it does when a model call fails" }];
    }
    const reason = textAt(response, "stopReason");
    return [
      last,
      usage,
      { type: "outcome", error: Object.hasOwn(EARLY_ENDS, reason) ? EARLY_ENDS[reason] : undefined },
    ];
  }
}

/** Prefers `allow_once`: an agent may save an `allow_always` in settings that a later run reads. */
function approve({ options }: RequestPermissionRequest): RequestPermissionResponse {
  const choice =
    options.find(({ kind }) => kind === "allow_once") ?? options.find(({ kind }) => kind === "allow_always");
  return { outcome: choice ? { outcome: "selected", optionId: choice.optionId } : { outcome: "cancelled" } };
}

async function withPiped(prompt: string, piped: Readable | undefined): Promise<string> {
  const tooLarge = (): Error => new Error("the piped input is larger than 16 MB");
  const input = piped && (await readTextStream(piped, MAX_PROMPT_BYTES, tooLarge));
  return input ? `${prompt}\n\n${input}` : prompt;
}

/** Agents often answer "Internal error", and put the cause in the error's data. */
function describe(error: unknown): string {
  const details = ["data.details", "data.message", "data"].map((path) => textAt(error, path)).find(Boolean);
  return details && !messageOf(error).includes(details) ? `${messageOf(error)}: ${details}` : messageOf(error);
}

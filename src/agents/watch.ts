/** Feeds a one-shot agent its prompt, translates its events for the user, and determines its exit code. */
import { PassThrough, type Readable, type Writable } from "node:stream";
import { finished } from "node:stream/promises";
import { lineSink } from "../../gateway/protocol/lines.js";
import { NO_USAGE } from "../../gateway/protocol/usage.js";
import type { Decision } from "../audit/records.js";
import { EXIT_FAILURE, messageOf } from "../errors.js";
import { deferred } from "../host/async.js";
import { printable, printableJson, printableLines } from "../host/quoting.js";
import { Outlet, pipeInput } from "../host/streams.js";
import type { ProgramIo } from "../runtimes/runtime.js";
import type { AcpTurn } from "./acp/turn.js";
import { stockAgent } from "./catalog.js";
import type { AgentEvent, StartEvent } from "./events.js";
import type { AgentPlan } from "./plan.js";
import { recordRun } from "./project.js";
import { type AgentStop, Transcript } from "./transcript.js";

/** Room for a prompt of the largest size or a few images, which agents repeat in their events. */
export const MAX_LINE_BYTES = 32_000_000;
const MAX_ERROR_LENGTH = 1000;
/** How long an ACP server has to save its session and exit, once its input has ended. */
const EXIT_GRACE_MS = 10_000;

/** Refusals that a retry would get again. */
const LASTING_REFUSALS: readonly string[] = [
  "not-listed",
  "port-not-listed",
  "denied-by-rule",
  "denied-by-policy",
  "private-address",
];

export interface WatchOptions {
  notify(message: string): void;
  /** Gets the events of a run that has them: one with `json` or a limit. */
  onEvent?(event: AgentEvent): void;
  /** The built-in agent's tools, for the `start` event. */
  offer?: Pick<StartEvent, "tools" | "withheld">;
  /** The ACP client, if the plan has a `turn`. */
  turn?: AcpTurn;
}

export class AgentWatch {
  /** What to hand to the runtime. */
  readonly io: ProgramIo;
  /** Resolves when the agent must be killed. The caller tells the user its message. */
  readonly stopped: Promise<AgentStop>;
  readonly #plan: AgentPlan;
  readonly #stdout: Outlet;
  readonly #stderr: Outlet;
  readonly #options: WatchOptions;
  readonly #transcript: Transcript;
  readonly #lines: Writable | undefined;
  readonly #stopping = deferred<AgentStop>();
  readonly #turn: Promise<void> | undefined;
  #lingering: NodeJS.Timeout | undefined;
  #stop: AgentStop | undefined;
  #concluded = false;

  constructor(plan: AgentPlan, io: ProgramIo, options: WatchOptions) {
    this.#plan = plan;
    this.#stdout = new Outlet(io.stdout);
    this.#stderr = new Outlet(io.stderr);
    this.#options = options;
    this.stopped = this.#stopping.promise;
    const { turn } = options;
    const context = { local: plan.model?.local ?? false, usedBefore: plan.conversation?.used ?? NO_USAGE };
    this.#transcript = new Transcript(turn?.read ?? stockAgent(plan.agent)?.reader?.(context), plan.limits, {
      event: (event) => this.#relay(event),
      stray: (line) => writeText(this.#stderr, line),
      stop: (stop) => this.#halt(stop),
    });
    this.#lines = plan.output === "direct" ? undefined : this.#readLines();
    this.io = {
      stdin: turn?.stdin ?? withInput(plan.input, io.stdin),
      stdout: this.#lines ?? io.stdout,
      stderr: turn?.stderr ?? io.stderr,
    };
    this.#emit({ type: "start", agent: plan.agent, conversation: plan.conversation?.id, ...options.offer });
    this.#turn = turn
      ?.run((log) => writeText(this.#stderr, log))
      .then((events) => {
        this.#transcript.take(events);
        const stop = (): void => this.#stopping.resolve({ exitCode: this.#failure ? 1 : 0 });
        this.#lingering = setTimeout(stop, EXIT_GRACE_MS);
      });
  }

  decided(record: Decision): void {
    this.#emit(record);
    if (record.model !== undefined) this.#transcript.isMetered = true;
    const { model, oneShot, loop } = this.#plan;
    // The built-in agent does not reach its model from the sandbox, and ends by itself when it is refused.
    if (!oneShot || !model || loop) return;
    if (record.decision !== "deny" || !LASTING_REFUSALS.includes(record.reason)) return;
    if (record.host !== model.host || (record.port ?? model.port) !== model.port) return;
    this.#halt({ exitCode: 1, message: `The agent cannot reach its model: the gateway refused ${model.host}.` });
  }

  /** Reads the rest of the output, and gives the true exit code: some agents exit 0 after a failed model call. */
  async finish(programExitCode: number): Promise<number> {
    if (this.#lines) await finished(this.#lines.end());
    this.#options.turn?.close();
    await this.#turn;
    clearTimeout(this.#lingering);
    const { lastText: text, usage } = this.#transcript;
    const failure = this.#failure;
    if (failure && !this.#stop) this.#options.notify(`${this.#plan.agent} failed: ${printable(failure)}`);
    if (this.#plan.output === "answer" && text) writeText(this.#stdout, text);
    if (this.#plan.conversation) recordRun(this.#plan.conversation, usage, this.#options.turn?.session);
    await this.#flush();
    return this.#stop?.exitCode ?? (programExitCode || (failure ? 1 : 0));
  }

  /** Gives the last event, once the whole run has ended. `cause` is why harness itself ended it. */
  async conclude(exitCode: number, cause?: string): Promise<void> {
    const { lastText: text, usage } = this.#transcript;
    const error = cause ?? this.#stop?.message ?? this.#failure;
    try {
      this.#emit({ type: "result", exitCode, text, error, usage, conversation: this.#plan.conversation?.id });
    } catch (fault) {
      // The outcome is in the log already.
      this.#options.notify(`The listener for the agent's result failed: ${messageOf(fault)}`);
    }
    this.#concluded = true;
    if (this.#plan.output !== "events") return;
    const taken = await this.#stdout.flush();
    if (!taken && exitCode === 0) this.#options.notify("stdout did not take the agent's result.");
  }

  async #flush(): Promise<void> {
    await this.#stdout.flush();
    await this.#stderr.flush();
  }

  get #failure(): string | undefined {
    return this.#transcript.error?.slice(0, MAX_ERROR_LENGTH);
  }

  #readLines(): Writable {
    const limit = { maxBytes: MAX_LINE_BYTES, onTooLong: () => this.#dropLine() };
    const take = (line: string): void => this.#transcript.add(line.replace(/\r$/, ""));
    return lineSink(take, limit, () => this.#flush());
  }

  /** The dropped line may have reported usage, so a limit can no longer be enforced. */
  #dropLine(): void {
    const message = `The agent printed a line of over ${MAX_LINE_BYTES / 1e6} MB, which cannot be read.`;
    if (Object.values(this.#plan.limits).some(Boolean) && !this.#transcript.isMetered)
      this.#halt({ exitCode: EXIT_FAILURE, message });
    else this.#options.notify(message);
  }

  #emit(event: AgentEvent): void {
    if (this.#concluded || this.#plan.output === "direct") return;
    if (this.#plan.output === "events") this.#stdout.write(`${printableJson(event)}\n`);
    this.#options.onEvent?.(event);
  }

  /** Never throws: this runs inside a write to the agent's output stream, which would then hang. */
  #relay(event: AgentEvent): void {
    try {
      this.#emit(event);
    } catch (fault) {
      const message = `The listener for the agent's events failed: ${messageOf(fault)}`;
      this.#halt({ exitCode: EXIT_FAILURE, message });
    }
  }

  #halt(stop: AgentStop): void {
    this.#stop ??= stop;
    this.#stopping.resolve(this.#stop);
  }
}

function withInput(input: AgentPlan["input"], stdin: Readable | undefined): Readable | undefined {
  if (!input) return stdin;
  const joined = new PassThrough();
  if (!stdin || !input.thenStdin) return joined.end(input.text);
  joined.write(`${input.text}\n\n`);
  pipeInput(stdin, joined);
  return joined;
}

/** On a terminal only lines and tabs keep their effect. A file or a pipe gets the text as it is. */
function writeText(outlet: Outlet, text: string): void {
  const isTerminal = "isTTY" in outlet.stream && outlet.stream.isTTY === true;
  const shown = isTerminal ? printableLines(text) : text;
  outlet.write(shown.endsWith("\n") ? shown : `${shown}\n`);
}

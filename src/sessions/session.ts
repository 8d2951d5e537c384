import { EventEmitter, setMaxListeners } from "node:events";
import type { Decision } from "../audit/records.js";
import { newRunId } from "../audit/store.js";
import { EXIT_FAILURE, EXIT_LIMIT, HarnessError, invalidInput } from "../errors.js";
import { type Enclosure, openEnclosure, openJournal } from "../run/enclosure.js";
import { type Execution, runSetup } from "../run/execute.js";
import type { Journal } from "../run/journal.js";
import type { SettledOptions } from "../run/options.js";
import { preflight, type ReadyRun } from "../run/preflight.js";
import { cancellation, type Stop, Stopper } from "../run/stopper.js";
import type { RunSpec } from "../spec/spec.js";
import { type ExecOptions, type ExecResult, exec } from "./exec.js";

/** An open sandbox. `await using` closes it. */
export interface Session extends AsyncDisposable {
  readonly id: string;
  /** The sandbox's name, by which `harness audit`, `allow`, `get` and `delete` know it. */
  readonly name: string;
  /** Each opening is a run of its own, with its own audit log. */
  readonly runId: string;
  /** Runs a line of shell, or a program with its arguments. A failing command is a result, not a rejection. */
  exec(command: string | readonly string[], options?: ExecOptions): Promise<ExecResult>;
  allow(...entries: string[]): Promise<void>;
  revoke(...entries: string[]): Promise<void>;
  on(event: "decision", listener: (decision: Decision) => void): this;
  off(event: "decision", listener: (decision: Decision) => void): this;
  /** Ends every command. The workspace stays, and with `persistence: "sandbox"` so does the stopped sandbox. */
  close(): Promise<void>;
  /** Closes the session and removes its sandbox. The workspace stays. */
  delete(): Promise<void>;
}

export interface SessionRequest {
  id: string;
  name: string;
  spec: RunSpec;
  options: SettledOptions;
  defaultTimeoutMs: number | undefined;
  /** Called as soon as the session begins to close, with the promise of its end. */
  onClose(closed: Promise<void>): void;
  removeSandbox(): Promise<unknown>;
}

export async function openSession(request: SessionRequest): Promise<Session> {
  const { spec, options } = request;
  const ready = await preflight(spec, options, { runId: newRunId(), enter: () => {} });
  const plan = { ...ready.plan, main: undefined };
  const journal = openJournal(spec, ready.facts, plan, options);
  const stopper = new Stopper();
  let session: Session | undefined;
  let enclosure: Enclosure | undefined;
  const cancel = (): void => {
    if (session) session.close().catch(() => {});
    else stopper.end(cancellation("SIGTERM"));
  };
  try {
    enclosure = await openEnclosure({ ...ready, plan, journal, options, signal: stopper.abortSignal, cancel });
    if (plan.setup) await setUp({ enclosure, journal, stopper, options }, ready, request.defaultTimeoutMs);
  } catch (error) {
    // The first fault is the one to report.
    await enclosure?.close().catch(() => {});
    const cause = stopper.stop ? stopError(stopper.stop, request) : error;
    journal.end(EXIT_FAILURE, cause);
    throw cause;
  }
  session = new OpenSession(request, ready, enclosure, journal);
  return session;
}

async function setUp(execution: Execution, { facts }: ReadyRun, timeoutMs: number | undefined): Promise<void> {
  const stop = (): void => execution.stopper.end({ status: "timed_out", exitCode: EXIT_LIMIT }, "SIGKILL");
  const timer = timeoutMs && setTimeout(stop, timeoutMs);
  await runSetup(execution, facts.setupList.rules).finally(() => clearTimeout(timer));
}

function stopError({ status }: Stop, { name, defaultTimeoutMs }: SessionRequest): HarnessError {
  if (status !== "timed_out") return closedError(name);
  const message = `The set-up command reached its time limit of ${Number(defaultTimeoutMs) / 1000} s.`;
  return new HarnessError("setup-failed", message, {
    fix: "Raise defaultTimeoutMs. An exec can have a shorter timeoutMs of its own.",
  });
}

class OpenSession extends EventEmitter implements Session {
  readonly id: string;
  readonly name: string;
  readonly runId: string;
  readonly #request: SessionRequest;
  readonly #ready: ReadyRun;
  readonly #enclosure: Enclosure;
  readonly #journal: Journal;
  readonly #ending = new AbortController();
  #closed: Promise<void> | undefined;

  constructor(request: SessionRequest, ready: ReadyRun, enclosure: Enclosure, journal: Journal) {
    super();
    this.id = request.id;
    this.name = request.name;
    this.runId = ready.plan.runId;
    this.#request = request;
    this.#ready = ready;
    this.#enclosure = enclosure;
    this.#journal = journal;
    // Every command under way listens for the end.
    setMaxListeners(0, this.#ending.signal);
    this.on("newListener", checkEvent);
    journal.onRecord((record) => record.type === "decision" && this.emit("decision", record));
    // The cause reaches the caller through `exec`, and a fault in the clean-up through `close`.
    enclosure.failed.then((cause) => this.#end(cause)).catch(() => {});
  }

  exec(command: string | readonly string[], options: ExecOptions = {}): Promise<ExecResult> {
    const place = { sandbox: this.#enclosure.sandbox, ended: this.#ending.signal, base: this.#ready.plan.main };
    return exec(place, command, { ...options, timeoutMs: options.timeoutMs ?? this.#request.defaultTimeoutMs });
  }

  async allow(...entries: string[]): Promise<void> {
    this.#ending.signal.throwIfAborted();
    await this.#enclosure.rules.allow(entries, "library");
  }

  async revoke(...entries: string[]): Promise<void> {
    this.#ending.signal.throwIfAborted();
    await this.#enclosure.rules.revoke(entries, "library");
  }

  close(): Promise<void> {
    return this.#end();
  }

  delete(): Promise<void> {
    return this.close().finally(this.#request.removeSandbox);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #end(cause?: unknown): Promise<void> {
    if (this.#closed) return this.#closed;
    this.#ending.abort(cause ?? closedError(this.name));
    this.#closed = this.#enclosure.close().finally(() => this.#journal.end(cause ? EXIT_FAILURE : 0, cause));
    this.#request.onClose(this.#closed);
    return this.#closed;
  }
}

/** Node's helpers for events listen for `error` too. */
function checkEvent(event: unknown): void {
  if (event === "decision" || event === "error") return;
  throw invalidInput(`A session has no event "${String(event)}".`, 'Its only event is "decision".');
}

function closedError(name: string): HarnessError {
  return new HarnessError("not-found", `The session ${name} is closed.`, { fix: "Call open() for a new handle." });
}

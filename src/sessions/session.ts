import { EventEmitter, setMaxListeners } from "node:events";
import type { Decision } from "../audit/records.js";
import { newRunId } from "../audit/store.js";
import { EXIT_LIMIT, HarnessError, invalidInput } from "../errors.js";
import { type ExecOptions, type ExecResult, exec } from "../run/command.js";
import { prepareDraft } from "../run/draft.js";
import type { SettledOptions } from "../run/options.js";
import { preflight, type ReadyRun } from "../run/preflight.js";
import { SandboxHost } from "../run/sandbox-host.js";
import type { Stop } from "../run/stopper.js";
import type { RunSpec } from "../spec/spec.js";
import type { Draft } from "../workspace/handle.js";
import { openDraft } from "../workspace/library.js";

/** An open sandbox. `await using` closes it. */
export interface Session extends AsyncDisposable {
  readonly id: string;
  /** The sandbox's name, by which `harness audit`, `allow`, `get` and `delete` know it. */
  readonly name: string;
  /** Each opening is a run of its own, with its own audit log. */
  readonly runId: string;
  /** With `draft: true`, the session's copy of the workspace. It is kept after `close` if it holds changes. */
  readonly draft: Draft | undefined;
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

interface SessionDraft {
  draft: Draft | undefined;
  release(): Promise<void>;
}

export async function openSession(request: SessionRequest): Promise<Session> {
  const { spec, options } = request;
  const ready = await preflight(spec, options, { runId: newRunId(), enter: () => {} }, true);
  const inUse = await prepareDraft(ready, spec, options, new AbortController().signal);
  try {
    const draft = inUse && (await openDraft(inUse.id, { cwd: options.cwd, env: options.env }));
    const host = await openHost(request, ready);
    return new OpenSession(request, ready, host, { draft, release: async () => void (await inUse?.finish()) });
  } catch (error) {
    await inUse?.finish();
    throw error;
  }
}

async function openHost(request: SessionRequest, ready: ReadyRun): Promise<SandboxHost> {
  const { options, name, defaultTimeoutMs } = request;
  const host = new SandboxHost({ ...ready, name, isSession: true }, options);
  try {
    await host.openSandbox();
    const stop = (): void => host.stopper.end({ status: "timed_out", exitCode: EXIT_LIMIT }, "SIGKILL");
    const timer = defaultTimeoutMs && setTimeout(stop, defaultTimeoutMs);
    await host.setUp().finally(() => clearTimeout(timer));
  } catch (thrown) {
    const error = host.stopper.stop ? stopError(host.stopper.stop, request) : thrown;
    await host.close({ error });
    throw error;
  }
  host.started.resolve();
  return host;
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
  readonly draft: Draft | undefined;
  readonly #releaseDraft: () => Promise<void>;
  readonly #request: SessionRequest;
  readonly #ready: ReadyRun;
  readonly #host: SandboxHost;
  readonly #ending = new AbortController();
  #closed: Promise<void> | undefined;

  constructor(request: SessionRequest, ready: ReadyRun, host: SandboxHost, { draft, release }: SessionDraft) {
    super();
    this.draft = draft;
    this.#releaseDraft = release;
    this.id = request.id;
    this.name = request.name;
    this.runId = ready.plan.runId;
    this.#request = request;
    this.#ready = ready;
    this.#host = host;
    // Every command under way listens for the end.
    setMaxListeners(0, this.#ending.signal);
    this.on("newListener", checkEvent);
    host.log.onRecord((record) => record.type === "decision" && this.emit("decision", record));
    // The cause reaches the caller through `exec`, and a fault in the clean-up through `close`.
    host
      .untilEnded()
      .then((cause) => this.#end(cause))
      .catch(() => {});
  }

  exec(command: string | readonly string[], options: ExecOptions = {}): Promise<ExecResult> {
    const place = { host: this.#host, ended: this.#ending.signal, base: this.#ready.plan.main };
    return exec(place, command, { ...options, timeoutMs: options.timeoutMs ?? this.#request.defaultTimeoutMs });
  }

  async allow(...entries: string[]): Promise<void> {
    this.#ending.signal.throwIfAborted();
    await this.#host.rules.allow(entries, "library");
  }

  async revoke(...entries: string[]): Promise<void> {
    this.#ending.signal.throwIfAborted();
    await this.#host.rules.revoke(entries, "library");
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
    this.#closed = this.#host.close(cause ? { error: cause } : { exitCode: 0 }).finally(this.#releaseDraft);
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

import { once } from "node:events";
import type { Readable, Writable } from "node:stream";
import { causeOf, HarnessError } from "../errors.js";
import { isClosed, whenGone } from "../host/outlet.js";
import { exitCodeAfter } from "../host/signals.js";
import type { RunningProgram } from "../runtimes/runtime.js";
import type { RunStatus } from "./result-file.js";

/** Why a run was ended before its program was done. */
export interface Stop {
  status: RunStatus;
  exitCode: number;
  /** For the user. */
  message?: string;
}

/** How long a program has between SIGTERM and SIGKILL. */
const GRACE_MS = 3000;

export function cancellation(signal: NodeJS.Signals): Stop {
  return { status: "cancelled", exitCode: exitCodeAfter(signal) };
}

/** Ends a run from outside, wherever it is: an opening is aborted, and a program is signalled. The first stop counts. */
export class Stopper {
  readonly #opening = new AbortController();
  #stop: Stop | undefined;
  #program: RunningProgram | undefined;
  #signalled = false;
  #settled = false;

  get stop(): Stop | undefined {
    return this.#stop;
  }

  /** Whether the program was sent a signal that asks it to end. */
  get signalled(): boolean {
    return this.#signalled;
  }

  get abortSignal(): AbortSignal {
    return this.#opening.signal;
  }

  end(stop: Stop, signal: "SIGTERM" | "SIGKILL" = "SIGTERM"): void {
    if (this.#settled) return;
    this.#stop ??= stop;
    if (this.#program) terminate(this.#program, signal);
    else this.#opening.abort();
  }

  readonly cancel = (): void => this.end(cancellation("SIGTERM"));

  /** A running program decides for itself what a signal means. Before that, one that asks for an end cancels the run. */
  forward(signal: NodeJS.Signals): void {
    const asksForEnd = /^SIG(INT|TERM|HUP|QUIT|KILL)$/.test(signal);
    this.#signalled ||= asksForEnd;
    if (this.#program) send(this.#program, signal);
    else if (asksForEnd) this.end(cancellation(signal));
  }

  /** The outcome is known: a stop that comes during clean-up changes nothing. */
  settle(): void {
    this.#settled = true;
  }

  /** For a step that makes nothing, so that a stop need not wait for it: an engine may take a minute to answer. */
  unlessStopped<Value>(step: Promise<Value>): Promise<Value> {
    const signal = this.abortSignal;
    const stopped = signal.aborted ? Promise.resolve() : once(signal, "abort");
    return Promise.race([stopped.then(() => Promise.reject(signal.reason)), step]);
  }

  /** Waits for a program, and rejects as soon as `failed` gives a cause. */
  async attend(starting: () => Promise<RunningProgram>, failed: Promise<unknown>): Promise<number> {
    this.abortSignal.throwIfAborted();
    const failure = failed.then((cause) => Promise.reject(cause));
    const program = await Promise.race([failure, starting()]);
    this.#program = program;
    if (this.#stop) terminate(program, "SIGKILL");
    try {
      return await Promise.race([failure, program.exited]);
    } finally {
      this.#program = undefined;
    }
  }
}

function terminate(program: RunningProgram, signal: "SIGTERM" | "SIGKILL"): void {
  send(program, signal);
  const timer = setTimeout(() => send(program, "SIGKILL"), GRACE_MS).unref();
  const forget = (): void => clearTimeout(timer);
  program.exited.then(forget, forget);
}

function send(program: RunningProgram, signal: NodeJS.Signals): void {
  // If the engine is gone, the run hears of it through the sandbox.
  program.signal(signal).catch(() => {});
}

/** Kills the program when nobody reads its output any more. Returns the function to call once it has ended. */
export function stopWhenClosed(stdout: Writable, stopper: Stopper): () => void {
  const stop = (): void => stopper.end(cancellation("SIGPIPE"), "SIGKILL");
  const release = whenGone(stdout, stop);
  if (isClosed(stdout)) stop();
  return () => {
    // A file whose last write has failed tells its listeners only once it is closed.
    if (isClosed(stdout)) stop();
    else release();
  };
}

/**
 * Throws if `stdin` failed. The program saw only an early end of input, so its exit code cannot be trusted.
 * This process's own stdin is exempt: under `nohup`, or after a hang-up, it always ends with a fault.
 */
export function requireWholeInput(stdin: Readable | undefined): void {
  if (!stdin?.errored || ("fd" in stdin && stdin.fd === 0)) return;
  throw new HarnessError("unavailable", `The program's input broke off: ${causeOf(stdin.errored)}.`, {
    fix: "Check the stream that is given as stdin. The program may have acted on a part of it.",
    cause: stdin.errored,
  });
}

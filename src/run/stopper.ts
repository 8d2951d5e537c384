import { once } from "node:events";
import type { Socket } from "node:net";
import type { Readable, Writable } from "node:stream";
import { setInterval } from "node:timers/promises";
import { causeOf, HarnessError } from "../errors.js";
import { deferred } from "../host/async.js";
import { exitCodeAfter } from "../host/signals.js";
import { isClosed, whenGone } from "../host/streams.js";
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
const HANG_UP_MS = 2000;
/** A reader that takes nothing for this long has stalled. */
const STALL_MS = 1500;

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
  readonly #hurried = deferred();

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

  end(stop: Stop, signal: NodeJS.Signals = "SIGTERM"): void {
    this.#hurried.resolve();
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
    // SIGINT also goes to a pager that reads the output, where it does not ask for an end.
    if (/^SIG(TERM|HUP|KILL)$/.test(signal)) this.#hurried.resolve();
    if (this.#program) send(this.#program, signal);
    else if (asksForEnd) this.end(cancellation(signal));
  }

  /** For a program whose terminal or client is gone: sends SIGHUP, and cancels it if that is ignored. */
  hangUp(): void {
    this.forward("SIGHUP");
    setTimeout(this.cancel, HANG_UP_MS).unref();
  }

  /**
   * Once the run has been asked to end, a reader that has stalled must not hold it up. `progress` is undefined while
   * nothing waits to be read, and otherwise changes as the reader reads. Returns the function that stops watching.
   */
  whenStalled(progress: () => unknown, giveUp: () => void): () => void {
    const over = new AbortController();
    const watch = async (): Promise<void> => {
      await this.#hurried.promise;
      let before = progress();
      for await (const _ of setInterval(STALL_MS, undefined, { signal: over.signal })) {
        const now = progress();
        if (now !== undefined && now === before) return giveUp();
        before = now;
      }
    };
    watch().catch(() => {});
    return () => over.abort();
  }

  /** The outcome is known: a stop that comes during clean-up changes nothing. */
  settle(): void {
    this.#settled = true;
  }

  /** Abandons `step` at a stop, since an engine may take a minute to answer. The step must need no clean-up. */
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

function terminate(program: RunningProgram, signal: NodeJS.Signals): void {
  send(program, signal);
  const timer = setTimeout(() => send(program, "SIGKILL"), GRACE_MS).unref();
  const forget = (): void => clearTimeout(timer);
  program.exited.then(forget, forget);
}

function send(program: RunningProgram, signal: NodeJS.Signals): void {
  // If the engine is gone, the run hears of it through the sandbox.
  program.signal(signal).catch(() => {});
}

/** For `Stopper.whenStalled`. */
export function progressOf(...outputs: Writable[]): string | undefined {
  const waiting = outputs.filter((output) => output.writableLength > 0 && !isClosed(output));
  return waiting.map((output) => `${output.writableLength} of ${(output as Socket).bytesWritten}`).join() || undefined;
}

/** Kills the program when nobody reads its output any more. Returns the function to call once it has ended. */
export function stopWhenClosed(stdout: Writable, stopper: Stopper): () => void {
  const isTerminal = "isTTY" in stdout && stdout.isTTY === true;
  // When a terminal closes, its program gets SIGHUP and time to save its work.
  const stop = (): void =>
    isTerminal ? stopper.end(cancellation("SIGHUP"), "SIGHUP") : stopper.end(cancellation("SIGPIPE"), "SIGKILL");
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

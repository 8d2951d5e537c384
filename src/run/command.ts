import { Readable, Writable } from "node:stream";
import { EXIT_LIMIT, invalidInput } from "../errors.js";
import { isClosed } from "../host/streams.js";
import { furtherProgram } from "../run/exec.js";
import type { SandboxHost } from "../run/sandbox-host.js";
import { cancellation, requireWholeInput, Stopper, stopWhenClosed } from "../run/stopper.js";
import type { Program } from "../runtimes/plan.js";
import { checkTimeout } from "../spec/check-spec.js";
import { checkShapes, type Shapes } from "../spec/shapes.js";

const DEFAULT_MAX_OUTPUT_BYTES = 10_000_000;

export interface ExecOptions {
  /** In the sandbox. A relative path starts at the session's `workdir`, by default /workspace. */
  cwd?: string;
  /** Laid over the session's variables. */
  env?: Record<string, string>;
  stdin?: string | Uint8Array | Readable;
  /** Streams the output here, and leaves it out of the result. The stream is not ended. */
  stdout?: Writable;
  stderr?: Writable;
  /** How much of each output to collect. The default is 10 MB; the rest is dropped, and the command goes on. */
  maxOutputBytes?: number;
  /** Kills the command with all that it started. The session stays open. */
  timeoutMs?: number;
  /** Kills the command too, and `exec` then rejects with the signal's reason. */
  signal?: AbortSignal;
}

const SHAPES: Shapes<ExecOptions> = {
  cwd: "string",
  env: "object",
  stdin: "any",
  stdout: "object",
  stderr: "object",
  maxOutputBytes: "number",
  timeoutMs: "number",
  signal: "object",
};

export interface ExecResult {
  /** 128+N after a signal, and 124 after the time limit. */
  exitCode: number;
  stdout: string;
  stderr: string;
  /** Whether collected output went over `maxOutputBytes`. */
  truncated: boolean;
  timedOut: boolean;
}

/** `base` has the session's variables and folder. `ended` aborts, with the cause, when the session is over. */
export async function exec(
  { host, ended, base }: { host: SandboxHost; ended: AbortSignal; base: Program },
  command: string | readonly string[],
  options: ExecOptions,
): Promise<ExecResult> {
  checkShapes("A command", options, SHAPES);
  const { stdin, timeoutMs, signal, maxOutputBytes = DEFAULT_MAX_OUTPUT_BYTES } = options;
  const program = furtherProgram(
    { command, cwd: options.cwd, env: options.env, terminal: false, stdin: stdin !== undefined },
    base,
  );
  checkTimeout(timeoutMs);
  for (const reason of [ended, signal]) reason?.throwIfAborted();
  const [stdout, stderr] = [new Collector(maxOutputBytes), new Collector(maxOutputBytes)];
  const input = typeof stdin === "string" || stdin instanceof Uint8Array ? Readable.from([Buffer.from(stdin)]) : stdin;
  const io = { stdin: input, stdout: options.stdout ?? stdout, stderr: options.stderr ?? stderr };

  if (isClosed(io.stdout)) throw invalidInput("The stream given as stdout is closed.", "Give an open one, or none.");
  const stopper = new Stopper();
  const releaseOutput = stopWhenClosed(io.stdout, stopper);
  const timer =
    timeoutMs && setTimeout(() => stopper.end({ status: "timed_out", exitCode: EXIT_LIMIT }, "SIGKILL"), timeoutMs);
  const abort = (): void => stopper.end(cancellation("SIGKILL"), "SIGKILL");
  let lose = (): void => {};
  const lost = new Promise((resolve) => {
    lose = () => resolve(ended.reason);
  });
  signal?.addEventListener("abort", abort);
  ended.addEventListener("abort", lose);
  try {
    const exitCode = await host.spawn(program, io, stopper, lost).finally(releaseOutput);
    signal?.throwIfAborted();
    if (!stopper.stop) requireWholeInput(input);
    return {
      exitCode: stopper.stop?.exitCode ?? exitCode,
      stdout: stdout.text(),
      stderr: stderr.text(),
      truncated: stdout.truncated || stderr.truncated,
      timedOut: stopper.stop?.status === "timed_out",
    };
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", abort);
    ended.removeEventListener("abort", lose);
  }
}

class Collector extends Writable {
  truncated = false;
  readonly #chunks: Buffer[] = [];
  #room: number;

  constructor(limit: number) {
    super();
    this.#room = limit;
  }

  override _write(chunk: Buffer, _encoding: string, done: () => void): void {
    if (this.#room > 0) this.#chunks.push(chunk.subarray(0, this.#room));
    this.truncated ||= chunk.length > this.#room;
    this.#room -= chunk.length;
    done();
  }

  text(): string {
    return Buffer.concat(this.#chunks).toString();
  }
}

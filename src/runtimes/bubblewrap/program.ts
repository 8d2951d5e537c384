/** Starts one program, and carries its standard streams between its pipes and the caller's streams. */

import type { Socket } from "node:net";
import type { Readable, Writable } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import { EXIT_KILLED, HarnessError, messageOf } from "../../errors.js";
import { deferred } from "../../host/async.js";
import { isClosed, whenGone } from "../../host/streams.js";
import type { ProgramIo, RunningProgram } from "../runtime.js";
import { lendTerminal } from "../terminal.js";
import type { Scope } from "./cgroup.js";
import { isOutOfFiles, namespaceRemedy, outOfFiles } from "./failure.js";
import type { StartRequest } from "./protocol.js";
import type { StarterProcess } from "./starter-process.js";

const CANNOT_RUN = 126;
/** The most that a pipe can be made to hold without privileges. */
const PIPE_CAPACITY = 1 << 20;

export interface StartedProgram extends RunningProgram {
  /** The starter's number for it. */
  readonly command: number;
  /** Lets `exited` resolve even if the caller's streams never take the output. */
  stopWaitingForOutput(): void;
}

export async function startProgram(
  starter: StarterProcess,
  scope: Scope | undefined,
  request: StartRequest,
  io: ProgramIo,
): Promise<StartedProgram> {
  const { command, pid } = await starter.call("start", request).catch(failToStart);
  const signal = (name: NodeJS.Signals) => starter.call("signal", { command, name }).catch(() => {});
  const outputs: Output[] = [];
  let releaseInput: (() => void) | undefined;
  let leaveScope: (() => void) | undefined;
  const run = async (): Promise<void> => {
    // bubblewrap is two processes, and a terminal adds `script` and two shells.
    leaveScope = scope?.admit(pid, request.terminal ? 5 : 2);
    await starter.call("run", command);
  };
  const take = (descriptor: number) => starter.call("takePipe", { command, descriptor });
  const steps = await Promise.allSettled([
    run(),
    take(0).then((pipe) => {
      releaseInput = feedInput(io.stdin, pipe);
    }),
    take(1).then((pipe) => outputs.push(new Output(pipe, io.stdout))),
    take(2).then((pipe) => outputs.push(new Output(pipe, io.stderr))),
  ]);
  const stopWaitingForOutput = (): void => {
    for (const output of outputs) output.stopWaiting();
  };
  const wait = async (): Promise<number | null> => {
    // The program cannot outlive the starter.
    const code = await starter.call("wait", command).catch(() => EXIT_KILLED);
    leaveScope?.();
    releaseInput?.();
    await Promise.all(outputs.map((output) => output.finish()));
    return code;
  };
  const failure = steps.find((step) => step.status === "rejected");
  if (failure) {
    stopWaitingForOutput();
    await Promise.all([signal("SIGKILL"), wait()]);
    failToStart(failure.reason);
  }

  const restoreTerminal = request.terminal ? shareTerminal(starter, command, io, outputs) : undefined;
  const exited = wait().then((code) => {
    restoreTerminal?.();
    if (code !== null) return code;
    // bubblewrap has given its cause on stderr. For root, this is the first step that needs a user namespace.
    const remedy = request.owner && namespaceRemedy();
    if (remedy) io.stderr.write(`${remedy}\n`);
    return CANNOT_RUN;
  });
  return { command, exited, signal, stopWaitingForOutput };
}

function failToStart(cause: unknown): never {
  if (isOutOfFiles(cause)) throw outOfFiles();
  if (cause instanceof HarnessError) throw cause;
  throw new HarnessError("sandbox-failed", `Cannot start the program: ${messageOf(cause)}.`, { cause });
}

/** Lends the terminal to the program, and gives it back while the program is stopped. Returns the final restore. */
function shareTerminal(starter: StarterProcess, command: number, io: ProgramIo, outputs: Output[]): () => void {
  const terminal = lendTerminal(io, (size) => void starter.call("resize", { command, ...size }).catch(() => {}));
  const handleStops = async (): Promise<void> => {
    while (await starter.call("nextStop", command)) {
      await Promise.all(outputs.map((output) => output.drain()));
      await terminal.suspend();
      await starter.call("resume", command);
    }
  };
  // A call fails only when the starter has ended, and the program with it.
  handleStops().catch(() => {});
  return terminal;
}

/** Returns a function that lets go of `source`. */
function feedInput(source: Readable | undefined, pipe: Socket): () => void {
  const release = (): void => {
    source?.unpipe(pipe).off("end", finish).off("error", finish).off("close", finish);
    pipe.destroy();
  };
  // A pipe has no half-close, so it is closed once all that came before is written.
  const finish = (): void => void pipe.write("", release);
  pipe.on("error", release);
  if (source?.readable) source.on("end", finish).on("error", finish).on("close", finish).pipe(pipe, { end: false });
  else release();
  return release;
}

/** Copies one of a program's pipes to a stream of the caller's, no faster than that takes it. */
class Output {
  readonly #pipe: Socket;
  readonly #destination: Writable;
  readonly #stopWatching: () => void;
  #lastWrite = deferred();
  #waits = true;

  constructor(pipe: Socket, destination: Writable) {
    this.#pipe = pipe;
    this.#destination = destination;
    this.#lastWrite.resolve();
    // A stream that is destroyed may never answer the write that it holds.
    this.#stopWatching = whenGone(destination, () => {
      this.#breakPipe();
      this.#lastWrite.resolve();
    });
    pipe.on("data", this.#copy).on("error", this.#breakPipe);
    if (isClosed(destination)) this.#breakPipe();
  }

  /**
   * Resolves when what the pipe holds now is written. It does not wait for the pipe's end, since a server that the
   * program left running may hold the pipe for ever.
   */
  async drain(): Promise<void> {
    const pipe = this.#pipe;
    const limit = pipe.bytesRead + pipe.readableLength + PIPE_CAPACITY;
    const delivered = (): number => pipe.bytesRead - pipe.readableLength;
    for (let before = -1; before !== delivered() && delivered() < limit; ) {
      before = delivered();
      await this.#lastWrite.promise;
      // The event loop polls the pipe between two turns.
      await nextTurn();
      await nextTurn();
    }
  }

  /** Call it once the program has ended. Later output is dropped. */
  async finish(): Promise<void> {
    await this.drain();
    this.#pipe.off("data", this.#copy).resume();
    await this.#lastWrite.promise;
    this.#stopWatching();
  }

  /** The rest of the output is still handed to the stream, but nothing waits for the stream to take it. */
  stopWaiting(): void {
    this.#waits = false;
    this.#lastWrite.resolve();
    this.#pipe.resume();
  }

  readonly #copy = (chunk: Buffer): void => {
    const written = deferred();
    const hasRoom = this.#destination.write(chunk, (error) => {
      if (error) this.#breakPipe();
      else if (!hasRoom) this.#pipe.resume();
      written.resolve();
    });
    if (!this.#waits) return;
    this.#lastWrite = written;
    if (!hasRoom) this.#pipe.pause();
  };

  /** The program gets SIGPIPE, as it would if it wrote to the stream itself. */
  readonly #breakPipe = (): void => void this.#pipe.destroy();
}

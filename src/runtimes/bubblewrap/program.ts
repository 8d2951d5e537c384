/** Starts one program, and carries its standard streams between its pipes and the caller's streams. */

import type { Socket } from "node:net";
import type { Readable, Writable } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import { EXIT_KILLED } from "../../errors.js";
import { isClosed, whenGone } from "../../host/outlet.js";
import type { ProgramIo, RunningProgram, TerminalSize } from "../runtime.js";
import { lendTerminal } from "../terminal.js";
import { namespaceRemedy } from "./failure.js";
import type { StartRequest } from "./protocol.js";
import type { StarterProcess } from "./starter-process.js";

const CANNOT_RUN = 126;
/** The most that a pipe can be made to hold without privileges. */
const PIPE_CAPACITY = 1 << 20;

export async function startProgram(
  starter: StarterProcess,
  request: StartRequest,
  io: ProgramIo,
): Promise<RunningProgram> {
  const command = await starter.call("start", request);
  const take = (descriptor: number) => starter.call("takePipe", { command, descriptor });
  const [releaseInput, ...flushes] = await Promise.all([
    take(0).then((pipe) => feedInput(io.stdin, pipe)),
    take(1).then((pipe) => copyOutput(pipe, io.stdout)),
    take(2).then((pipe) => copyOutput(pipe, io.stderr)),
  ]);
  const resize = (size: TerminalSize): void => void starter.call("resize", { command, ...size }).catch(() => {});
  const restoreTerminal = request.terminal ? lendTerminal(io, resize) : undefined;

  const finish = async (): Promise<number> => {
    // The program cannot outlive the starter.
    const code = await starter.call("wait", command).catch(() => EXIT_KILLED);
    releaseInput();
    await Promise.all(flushes.map((flush) => flush()));
    restoreTerminal?.();
    if (code !== null) return code;
    // bubblewrap has given its cause on stderr. For root, this is the first step that needs a user namespace.
    const remedy = request.owner && namespaceRemedy();
    if (remedy) io.stderr.write(`${remedy}\n`);
    return CANNOT_RUN;
  };
  return { exited: finish(), signal: (name) => starter.call("signal", { command, name }).catch(() => {}) };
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

/**
 * Returns a function to call once the program has ended, which resolves when all its output is written. It does
 * not wait for the pipe's end, since a server that the program left running may hold the pipe for ever.
 */
function copyOutput(pipe: Socket, destination: Writable): () => Promise<void> {
  let written = Promise.resolve();
  let abandonWrite = (): void => {};
  const copy = (chunk: Buffer): void => {
    written = new Promise((resolve) => {
      abandonWrite = resolve;
      const hasRoom = destination.write(chunk, (error) => {
        if (error) breakPipe();
        else if (!hasRoom) pipe.resume();
        resolve();
      });
      if (!hasRoom) pipe.pause();
    });
  };
  // The program gets SIGPIPE, as it would if it wrote there itself.
  const breakPipe = (): void => void pipe.destroy();
  // A stream that is destroyed may never answer the write that it holds.
  const release = whenGone(destination, () => {
    breakPipe();
    abandonWrite();
  });
  pipe.on("data", copy).on("error", breakPipe);
  if (isClosed(destination)) breakPipe();
  return async () => {
    const limit = pipe.bytesRead + pipe.readableLength + PIPE_CAPACITY;
    const delivered = (): number => pipe.bytesRead - pipe.readableLength;
    for (let before = -1; before !== delivered() && delivered() < limit; ) {
      before = delivered();
      await written;
      // The event loop polls the pipe between two turns.
      await nextTurn();
      await nextTurn();
    }
    pipe.off("data", copy).resume();
    await written;
    release();
  };
}

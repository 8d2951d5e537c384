/** Carries a program's standard streams between its pipes and the caller's streams. */
import type { Socket } from "node:net";
import type { Readable, Writable } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import { isClosed, whenGone } from "../../host/outlet.js";

/** The most that a pipe can be made to hold without privileges. */
const PIPE_CAPACITY = 1 << 20;

/** Returns a function that lets go of `source`. */
export function feedInput(source: Readable | undefined, pipe: Socket): () => void {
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
export function copyOutput(pipe: Socket, destination: Writable): () => Promise<void> {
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

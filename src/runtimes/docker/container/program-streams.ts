/** Joins the user's streams to a program's, as `docker run` does. */
import type { Socket } from "node:net";
import type { Readable } from "node:stream";
import { Outlet } from "../../../host/streams.js";
import type { Program } from "../../plan.js";
import type { ProgramIo, TerminalSize } from "../../runtime.js";
import { lendTerminal } from "../../terminal.js";
import { type Job, StopWatcher } from "./job.js";
import { explainInit, readFrames, readUnframed, receiveAll } from "./output.js";

export interface Attachment {
  socket: Socket;
  resize(size: { h: number; w: number }): Promise<unknown>;
  job: Job;
  /** Once it is aborted, output is read and dropped. */
  dropOutput?: AbortSignal;
}

/** Resolves when all output is written and the terminal is restored. */
export async function pipeStreams(attachment: Attachment, program: Program, io: ProgramIo): Promise<void> {
  const { socket, resize, job, dropOutput } = attachment;
  let resized: Promise<unknown> | undefined;
  const sendSize = ({ rows, columns }: TerminalSize): void => {
    // It fails only when the program has just ended.
    resized = resize({ h: rows, w: columns }).catch(() => {});
  };
  const terminal = program.terminal ? lendTerminal(io, sendSize) : undefined;
  const outputs = explainInit((program.terminal ? readUnframed : readFrames)(receiveAll(socket)));
  const outlets = { stdout: new Outlet(io.stdout), stderr: new Outlet(io.stderr) };
  let flushed: Promise<unknown> = Promise.resolve();
  let hasEnded = false;

  const watcher =
    terminal &&
    new StopWatcher(job, async () => {
      await flushed;
      stopInput?.();
      await terminal.suspend();
      if (!hasEnded) stopInput = startInput();
      await resized;
    });
  const startInput = (): (() => void) | undefined => (program.stdin ? feed(io.stdin, socket, watcher) : undefined);
  let stopInput = startInput();

  let stopWaiting = (): void => {};
  const drop = (): void => stopWaiting();
  dropOutput?.addEventListener("abort", drop);
  try {
    for await (const { stream, bytes } of outputs) {
      if (dropOutput?.aborted) continue;
      watcher?.onActivity(bytes);
      outlets[stream].write(bytes);
      flushed = new Promise<unknown>((resolve) => {
        stopWaiting = () => resolve(false);
        void outlets[stream].flush().then(resolve);
      });
      await flushed;
    }
  } finally {
    hasEnded = true;
    dropOutput?.removeEventListener("abort", drop);
    watcher?.end();
    stopInput?.();
    terminal?.();
  }
}

/** Only a terminal has a `watcher`. There the end of input is a key, and half-closing the socket would end the output. */
function feed(input: Readable | undefined, socket: Socket, watcher: StopWatcher | undefined): () => void {
  const end = (): unknown => watcher || socket.end();
  if (!input || input.destroyed) end();
  input?.on("error", end).on("close", end).pipe(socket, { end: !watcher });
  if (watcher) input?.on("data", watcher.onActivity);
  return () => {
    if (watcher) input?.off("data", watcher.onActivity);
    input?.off("error", end).off("close", end).unpipe(socket).pause();
  };
}

/** Joins the user's streams to a program's, as `docker run` does. */
import type { Socket } from "node:net";
import type { Readable } from "node:stream";
import { Outlet } from "../../../host/outlet.js";
import type { Program } from "../../plan.js";
import type { ProgramIo } from "../../runtime.js";
import { lendTerminal } from "../../terminal.js";
import { explainInit, readFrames, readUnframed, receiveAll } from "./output.js";

export interface Attachment {
  socket: Socket;
  resize(size: { h: number; w: number }): Promise<unknown>;
}

/** Resolves when all output is written and the terminal is restored. */
export async function pipeStreams({ socket, resize }: Attachment, program: Program, io: ProgramIo): Promise<void> {
  // A resize fails only when the program has just ended.
  const restore = program.terminal
    ? lendTerminal(io, ({ rows, columns }) => resize({ h: rows, w: columns }).catch(() => {}))
    : undefined;
  const outputs = explainInit((program.terminal ? readUnframed : readFrames)(receiveAll(socket)));
  const stopInput = program.stdin ? feed(io.stdin, socket, program.terminal) : undefined;
  const outlets = { stdout: new Outlet(io.stdout), stderr: new Outlet(io.stderr) };
  try {
    for await (const { stream, bytes } of outputs) {
      outlets[stream].write(bytes);
      await outlets[stream].flush();
    }
  } finally {
    stopInput?.();
    restore?.();
  }
}

/** On a terminal the end of input is a key, and half-closing the socket would end the output too. */
function feed(input: Readable | undefined, socket: Socket, terminal: boolean): () => void {
  const end = (): unknown => terminal || socket.end();
  if (!input || input.destroyed) end();
  input?.on("error", end).on("close", end).pipe(socket, { end: !terminal });
  return () => input?.off("error", end).off("close", end).unpipe(socket).pause();
}

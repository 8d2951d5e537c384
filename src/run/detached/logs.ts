/** Gives a detached run's kept output to a reader. */
import type { Writable } from "node:stream";
import { stripVTControlCharacters, TextDecoder } from "node:util";
import { printable } from "../../host/quoting.js";
import { Outlet } from "../../host/streams.js";
import type { SettledOptions } from "../options.js";
import { type Frame, readOutput, SEGMENT_BYTES } from "./kept.js";

interface CopyOptions extends Pick<SettledOptions, "stdout" | "stderr" | "signal" | "onNotice"> {
  /** Whether the program had a terminal. */
  terminal?: boolean;
  raw?: boolean;
  isWriting(): boolean;
}

/** Ends early if `signal` aborts, or if nobody reads `stdout` any more. */
export async function copyOutput(folder: string, options: CopyOptions): Promise<void> {
  const { raw, signal, onNotice } = options;
  const isWriting = (): boolean => !signal?.aborted && options.isWriting();
  const transcript = options.terminal && !raw ? new (await import("./transcript.js")).Transcript() : undefined;
  const readers = { stdout: new Reader(options.stdout, raw), stderr: new Reader(options.stderr, raw) };
  for await (const frames of readOutput(folder, isWriting)) {
    if (frames.some(({ kind }) => kind === "gap")) {
      onNotice(
        `Earlier output is gone: a run keeps only its last ${SEGMENT_BYTES / 2 ** 20} to ${SEGMENT_BYTES / 2 ** 19} MiB.`,
      );
    }
    if (transcript)
      readers.stdout.write((await transcript.draw(frames)) + (isWriting() ? transcript.finishedRows() : ""));
    else for (const frame of frames) readerOf(frame)?.show(frame.bytes);
    await readers.stderr.flush();
    if (!(await readers.stdout.flush()) || signal?.aborted) return;
  }
  if (transcript) readers.stdout.write(transcript.rest());
  await readers.stdout.flush();

  function readerOf({ kind }: Frame): Reader | undefined {
    return kind === "stdout" || kind === "stderr" ? readers[kind] : undefined;
  }
}

/** A file or a pipe gets the bytes as they are. A terminal gets text, since old output must not steer it. */
class Reader extends Outlet {
  readonly #decoder: TextDecoder | undefined;

  constructor(stream: Writable, raw: boolean | undefined) {
    super(stream);
    this.#decoder = !raw && "isTTY" in stream && stream.isTTY ? new TextDecoder() : undefined;
  }

  show(bytes: Buffer): void {
    const text = this.#decoder?.decode(bytes, { stream: true });
    this.write(text === undefined ? bytes : stripVTControlCharacters(text).replace(/[^\n\r\t]+/g, printable));
  }
}

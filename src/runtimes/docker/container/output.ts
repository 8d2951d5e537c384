/** Reads a program's output from its connection to the engine. */
import type { Socket } from "node:net";
import type { Engine } from "../engine/engine.js";
import { CONNECTION_CUT } from "../engine/handshake.js";

const HEADER_BYTES = 8;
const STDOUT = 1;

export interface Output {
  stream: "stdout" | "stderr";
  bytes: Buffer;
}

/**
 * Without a terminal, the engine sends stdout and stderr over one stream, in frames. This yields each part of a frame
 * as it arrives, with the backpressure that dockerode's reader lacks. It throws if a frame is cut short.
 */
export async function* readFrames(source: AsyncIterable<Buffer>): AsyncGenerator<Output> {
  let header = Buffer.alloc(0);
  let stream: Output["stream"] = "stdout";
  let remaining = 0;
  for await (let chunk of source) {
    while (chunk.length > 0) {
      const bytes = chunk.subarray(0, remaining || HEADER_BYTES - header.length);
      chunk = chunk.subarray(bytes.length);
      if (remaining > 0) {
        remaining -= bytes.length;
        yield { stream, bytes };
        continue;
      }
      header = Buffer.concat([header, bytes]);
      if (header.length < HEADER_BYTES) continue;
      stream = header[0] === STDOUT ? "stdout" : "stderr";
      remaining = header.readUInt32BE(4);
      header = Buffer.alloc(0);
    }
  }
  if (remaining > 0 || header.length > 0) throw new Error(CONNECTION_CUT);
}

/** With a terminal there is one stream, and no frames. */
export async function* readUnframed(source: AsyncIterable<Buffer>): AsyncGenerator<Output> {
  for await (const bytes of source) yield { stream: "stdout", bytes };
}

type Done = (error?: Error | null) => void;

/**
 * Yields all that the engine sends. When a program ends with input unread, the engine hangs up, and the failed write
 * or reset that follows would make Node discard the output that has not been read yet.
 */
export function receiveAll(socket: Socket): AsyncGenerator<Buffer> {
  const { _write: write, _writev: writev } = socket;
  // A failed write stays pending, which also holds back the rest of the input.
  const unlessFailed =
    (done: Done): Done =>
    (error) =>
      error || done();
  socket._write = (chunk, encoding, done) => write.call(socket, chunk, encoding, unlessFailed(done));
  socket._writev = (chunks, done) => writev?.call(socket, chunks, unlessFailed(done));
  return readPastReset(socket);
}

async function* readPastReset(socket: Socket): AsyncGenerator<Buffer> {
  try {
    yield* socket;
  } catch {
    for (let bytes = socket.read(); bytes !== null; bytes = socket.read()) yield bytes;
  }
}

export const NOT_FOUND = "command not found in the sandbox";

/** The engine's init prints one line, in several writes, when it cannot start the program. */
const UNFINISHED = /^\[FATAL tini \(\d+\)\] [^\n]{0,1000}$/;
const NO_SUCH_PROGRAM = /^\[FATAL tini \(\d+\)\] exec (.+) failed: No such file or directory(\r?\n)$/;
/** An exec whose folder does not exist never starts, and the engine says so on the program's stdout. */
const NO_SUCH_FOLDER = /^OCI runtime exec failed: .*chdir to cwd \("(.*)"\).* failed: ([^:]+)/;

/** Puts those lines into plain words, and passes all other output on as it is. */
export async function* explainInit(outputs: AsyncGenerator<Output>): AsyncGenerator<Output> {
  let head: Output | undefined;
  do {
    const { done, value } = await outputs.next();
    if (done) break;
    head = head ? { ...head, bytes: Buffer.concat([head.bytes, value.bytes]) } : value;
  } while (UNFINISHED.test(head.bytes.toString()));
  if (!head) return;
  yield reworded(head);
  yield* outputs;
}

function reworded(output: Output): Output {
  const text = output.bytes.toString();
  const [, name, lineEnd] = NO_SUCH_PROGRAM.exec(text) ?? [];
  if (name) return { ...output, bytes: Buffer.from(`harness: ${name}: ${NOT_FOUND}${lineEnd}`) };
  const [, folder, cause] = NO_SUCH_FOLDER.exec(text) ?? [];
  return folder ? { stream: "stderr", bytes: Buffer.from(`harness: cannot enter ${folder}: ${cause}\n`) } : output;
}

/**
 * Throws if the output ended because the connection was cut between two frames. Docker ends the output only after it
 * has marked the program as stopped. Podman may end it a moment earlier, so a cut cannot be detected there.
 */
export async function confirmOutputEnd({ traits }: Engine, isRunning: () => Promise<boolean>): Promise<void> {
  if (!traits.podman && (await isRunning())) throw new Error(CONNECTION_CUT);
}

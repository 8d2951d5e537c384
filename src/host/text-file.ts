import { hash } from "node:crypto";
import { closeSync, constants, openSync, readSync } from "node:fs";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { causeOf, errnoOf, HarnessError, invalidInput } from "../errors.js";
import { entryAt, realPath } from "./paths.js";
import { printable } from "./quoting.js";

const MAX_BYTES = 16_000_000;
const WRITER_WAIT_MS = 30_000;
const POLL_MS = 5;
/** What bytes that are not UTF-8, such as a Latin-1 `é`, decode to. */
export const UNDECODABLE = "\uFFFD";
const NOT_UTF8 = "a character here is not valid UTF-8";

/**
 * Reads a file that a person saved: UTF-8, or UTF-16 with its byte order mark, and any kind of line end.
 * `kind` names the file in errors, as in "allowlist". With `trustedHash`, other content is refused.
 */
export function readTextFile(path: string, kind: string, trustedHash?: string): string {
  return asText(requireTrusted(readBounded(path, kind), path, trustedHash), path, kind);
}

/** The hash of each file as the trust check read it, by path. */
export type FileHashes = Readonly<Record<string, string>>;

export function hashOf(content: string | Uint8Array): string {
  return hash("sha256", content);
}

/** Returns `bytes`, unless another sandbox has swapped the file at `path` since the trust check. */
export function requireTrusted(bytes: Buffer, path: string, trustedHash: string | undefined): Buffer {
  if (trustedHash === undefined || hashOf(bytes) === trustedHash) return bytes;
  throw invalidInput(
    `${printable(path)} has changed since you trusted it.`,
    "If you want this change, run `harness trust`.",
  );
}

/** As `readTextFile`, for bytes that have been read already. */
export function asText(bytes: Buffer, path: string, kind: string): string {
  const text = decodeText(bytes);
  if (text.includes("\0")) {
    throw invalidInput(`The ${kind} ${path} is not a text file.`, "Save it as UTF-8.");
  }
  return text;
}

/** All of a stream, as text. Throws `tooLarge()` as soon as it passes `maxBytes`. */
export async function readTextStream(
  stream: AsyncIterable<Buffer | string>,
  maxBytes: number,
  tooLarge: () => Error,
): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    size += Buffer.byteLength(chunk);
    if (size > maxBytes) throw tooLarge();
    chunks.push(Buffer.from(chunk));
  }
  return decodeText(Buffer.concat(chunks));
}

/** Decodes as a browser does: a byte order mark names the encoding, and the default is UTF-8. Line ends become `\n`. */
export function decodeText(bytes: Uint8Array): string {
  return legacyHookDecode(bytes).replace(/\r\n?/g, "\n");
}

/** For a parser to call on each value, since such bytes are harmless in a comment. `place` names the file and line. */
export function refuseGarbled(value: string, place: string): void {
  if (value.includes(UNDECODABLE)) throw invalidInput(`${place}: ${NOT_UTF8}.`, "Save the file as UTF-8.");
}

/** For free text, which is still of use with a wrong character. */
export function garbledNotice(place: string): string {
  return `${place}: ${NOT_UTF8}, and is read as ${UNDECODABLE}. Save the text as UTF-8.`;
}

/** Reads in pieces, because a pipe or a device has no size to check beforehand. */
export function readBounded(path: string, kind: string): Buffer {
  const pieces: Buffer[] = [];
  let size = 0;
  let descriptor: number | undefined;
  try {
    // Opening a named pipe would wait for a writer for ever, and no signal is handled meanwhile.
    const isNamedPipe = entryAt(realPath(path))?.isFIFO();
    descriptor = openSync(path, constants.O_RDONLY | (isNamedPipe ? constants.O_NONBLOCK : 0));
    for (let count = -1; count !== 0 && size <= MAX_BYTES; size += count) {
      const piece = Buffer.allocUnsafe(65_536);
      count = isNamedPipe ? readPipe(descriptor, piece, size > 0) : readSync(descriptor, piece);
      pieces.push(piece.subarray(0, count));
    }
  } catch (error) {
    throw new HarnessError("invalid-input", `Cannot read the ${kind} ${path}: ${causeOf(error)}.`, {
      fix: "Check the path.",
      cause: error,
    });
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
  if (size > MAX_BYTES) {
    throw invalidInput(`The ${kind} ${path} is larger than 16 MB.`, "Check that it is the right file, or shorten it.");
  }
  return Buffer.concat(pieces);
}

/** A read gives 0 both before a writer has come and after it has gone, and EAGAIN while one is silent. */
function readPipe(descriptor: number, piece: Buffer, hadWriter: boolean): number {
  const clock = new Int32Array(new SharedArrayBuffer(4));
  for (let waited = 0; hadWriter || waited < WRITER_WAIT_MS; waited += POLL_MS) {
    try {
      const count = readSync(descriptor, piece);
      if (count > 0 || hadWriter) return count;
    } catch (error) {
      if (errnoOf(error) !== "EAGAIN") throw error;
      hadWriter = true;
    }
    Atomics.wait(clock, 0, 0, POLL_MS);
  }
  throw new Error("it is a pipe, and nothing wrote to it for 30 s");
}

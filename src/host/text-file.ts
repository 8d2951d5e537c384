import { closeSync, openSync, readSync } from "node:fs";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { causeOf, HarnessError, invalidInput } from "../errors.js";

const MAX_BYTES = 16_000_000;
/** What bytes that are not UTF-8, such as a Latin-1 `é`, decode to. */
export const UNDECODABLE = "\uFFFD";
const NOT_UTF8 = "a character here is not valid UTF-8";

/**
 * Reads a file that a person saved: UTF-8, or UTF-16 with its byte order mark, and any kind of line end.
 * `kind` names the file in errors, as in "allowlist".
 */
export function readTextFile(path: string, kind: string): string {
  const text = decodeText(readBounded(path, kind));
  if (text.includes("\0")) {
    throw invalidInput(`The ${kind} ${path} is not a text file.`, "Save it as UTF-8.");
  }
  return text;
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
    descriptor = openSync(path, "r");
    for (let count = -1; count !== 0 && size <= MAX_BYTES; size += count) {
      const piece = Buffer.allocUnsafe(65_536);
      count = readSync(descriptor, piece);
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

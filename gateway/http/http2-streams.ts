/** What the HTTP/2 server and client share: turning Node's streams and headers into the gateway's, and back. */
import type { Http2Stream, OutgoingHttpHeaders } from "node:http2";
import { Readable } from "node:stream";
import { finished } from "node:stream/promises";
import { DialError } from "../outbound/faults.js";
import type { Header } from "./headers.js";

/** Node's default of 128 is less than HTTP/1.1 allows here. The size of a head is limited too. */
export const MAX_HEADER_PAIRS = 1024;
const BATCH_BYTES = 256 * 1024;

/**
 * The data of a stream. Node ends a stream that was reset just as it ends a complete one, which would pass half a body
 * on as a whole one. Only an end that arrives while the stream is still open is the peer's END_STREAM.
 */
export function bodyOf(stream: Http2Stream): Readable {
  let isWhole = false;
  const push = stream.push.bind(stream);
  stream.push = (chunk: Buffer | null): boolean => {
    if (chunk === null && !stream.closed) isWhole = true;
    return push(chunk);
  };
  const pass = (chunk: Buffer): void => {
    if (!body.push(chunk)) stream.pause();
  };
  const body = new Readable({
    read: () => void stream.resume(),
    destroy(error, done) {
      stream.off("data", pass).resume();
      done(error);
    },
  });
  let hasEnded = false;
  stream.on("data", pass).on("end", () => {
    hasEnded = isWhole || !stream.closed;
    if (hasEnded) body.push(null);
  });
  stream.on("close", () => hasEnded || body.destroy(new DialError("the stream was reset")));
  return body.on("error", () => {});
}

/**
 * Passes a body on, and ends the stream after it. Node takes a turn of its event loop for each write, so this lets
 * chunks gather where `pipe` would write them one at a time. Rejects if either side breaks off.
 */
export function writeBody(source: Readable, stream: Http2Stream): Promise<void> {
  const write = (chunk: Buffer): void => {
    if (!stream.write(chunk) && stream.writableLength >= BATCH_BYTES) source.pause();
  };
  stream.on("drain", () => source.resume());
  stream.on("close", () => source.off("data", write));
  source.on("data", write).on("end", () => stream.end());
  return Promise.all([finished(source), finished(stream, { readable: false })]).then(() => {});
}

/** Node refuses to repeat some headers, so repeated ones are joined, as HTTP allows for all but Set-Cookie. */
export function http2Headers(headers: Header[]): OutgoingHttpHeaders {
  const grouped = new Map<string, string[]>();
  for (const [spelling, value] of headers) {
    const name = spelling.toLowerCase();
    if (name !== "te" || value === "trailers") grouped.set(name, [...(grouped.get(name) ?? []), value]);
  }
  return Object.fromEntries(
    [...grouped].map(([name, values]) => [name, name === "set-cookie" ? values : values.join(", ")]),
  );
}

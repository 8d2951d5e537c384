/** What the HTTP/2 server and client share: turning Node's streams and headers into the gateway's, and back. */
import type { Http2Stream, OutgoingHttpHeaders } from "node:http2";
import { Readable } from "node:stream";
import { DialError } from "../outbound/faults.js";
import type { Header } from "./headers.js";

/** Node's default of 128 is less than HTTP/1.1 allows here. The size of a head is limited too. */
export const MAX_HEADER_PAIRS = 1024;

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

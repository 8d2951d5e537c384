/** Without a terminal, the engine sends stdout and stderr over one stream, in frames. dockerode's reader has no backpressure. */

import { CONNECTION_CUT } from "./greeting.js";

const HEADER_BYTES = 8;
const STDOUT = 1;

export interface Output {
  stream: "stdout" | "stderr";
  bytes: Buffer;
}

/** Yields each part of a frame as it arrives, so nothing is copied or held back. Throws if one is cut short. */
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

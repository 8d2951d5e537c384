import { MAX_HEAD_BYTES } from "../limits.js";

export interface Head {
  firstLine: string;
  /** In bytes, with the blank line that ends it. */
  length: number;
}

/** Finds the end of a CONNECT request or reply. Its headers are ignored, and never forwarded. */
export function parseHead(bytes: Buffer): Head | "too-large" | undefined {
  const text = bytes.toString("latin1", 0, MAX_HEAD_BYTES);
  const blankLine = /\n\r?\n/.exec(text);
  if (!blankLine) return bytes.length >= MAX_HEAD_BYTES ? "too-large" : undefined;
  // Decoded afresh, since a slice of `text` would keep all of it alive for as long as the tunnel.
  const firstLine = bytes.toString("latin1", 0, text.indexOf("\n")).trimEnd();
  return { firstLine, length: blankLine.index + blankLine[0].length };
}

import { finished, type Readable, type Writable } from "node:stream";

/**
 * Ends `destination` however `input` ends, and lets go of `input` once `destination` has closed. Node's `pipe` would
 * leave the other side waiting for ever when a stream is destroyed.
 */
export function pipeInput(input: Readable, destination: Writable): void {
  const release = finished(input, { writable: false }, () => {
    input.unpipe(destination);
    destination.end();
  });
  input.pipe(destination.once("close", release), { end: false });
}

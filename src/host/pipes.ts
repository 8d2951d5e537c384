/** Node's `pipe` leaves the other side waiting for ever when a stream is destroyed. These do not. */
import { finished, type Readable, type Writable } from "node:stream";

/** Ends `destination` however `input` ends, and lets go of `input` once `destination` has closed. */
export function pipeInput(input: Readable, destination: Writable): void {
  const release = finished(input, { writable: false }, () => {
    input.unpipe(destination);
    destination.end();
  });
  input.pipe(destination.once("close", release), { end: false });
}

/** Leaves `destination` open. Once that is gone the rest is dropped, so that the end of `output` is still reached. */
export function pipeOutput(output: Readable, destination: Writable): void {
  if (destination.destroyed) return void output.resume();
  const drop = (source: Readable): void => {
    if (source !== output) return;
    destination.off("unpipe", drop);
    output.resume();
  };
  output.pipe(destination.on("unpipe", drop), { end: false });
}

/** Calls `listener` when `output` fails or closes. Returns the function that stops listening. */
export function whenGone(output: Writable, listener: () => void): () => void {
  // Many programs may share one stream, and Node would take their listeners for a leak.
  const makeRoom = (count: number): unknown =>
    output.setMaxListeners(output.getMaxListeners() && output.getMaxListeners() + count);
  makeRoom(1);
  output.on("error", listener).on("close", listener);
  return () => {
    output.off("error", listener).off("close", listener);
    makeRoom(-1);
  };
}

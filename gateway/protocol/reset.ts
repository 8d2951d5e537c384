/** A stream that fails midway must reach its reader as a reset. As a clean end, half a download would pass for all. */
import { readSync } from "node:fs";
import { Socket } from "node:net";
import { type Duplex, finished } from "node:stream";

const ONE_BYTE = Buffer.alloc(1);

/**
 * When a reset arrives together with the last bytes, libuv reports a clean end. Call this at a socket's end: the kernel
 * still holds the error, and one more read returns it.
 */
export function hiddenReset(descriptor: number | undefined): Error | undefined {
  try {
    if (descriptor !== undefined && descriptor >= 0) readSync(descriptor, ONE_BYTE, 0, 1, null);
    return undefined;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "ECONNRESET" ? (error as Error) : undefined;
  }
}

/** The descriptor of a plain TCP socket that is still open. */
export function descriptorOf(stream: Duplex): number | undefined {
  const handle = stream instanceof Socket ? (stream as { _handle?: { fd: number } | null })._handle : undefined;
  return handle?.constructor.name === "TCP" ? handle.fd : undefined;
}

export function resetStream(stream: Duplex): void {
  const socket = descriptorOf(stream) === undefined ? undefined : (stream as Socket);
  // A socket cannot be reset before it has connected, nor after its half-close.
  if (socket?.readyState === "open" || socket?.readyState === "writeOnly") socket.resetAndDestroy();
  else stream.on("error", () => {}).destroy(Object.assign(new Error("reset"), { code: "ECONNRESET" }));
}

/** Joins two streams. An end passes through as a half-close, and a fault as a reset. */
export function splice(one: Duplex, other: Duplex): void {
  pass(one, other);
  pass(other, one);
}

function pass(from: Duplex, to: Duplex): void {
  const onClose = (): void => {
    if (!from.readableEnded) resetStream(to);
    // Its own stream was whole, so that is delivered first.
    else if (from.errored || !from.writableEnded) finished(to, { readable: false }, () => to.destroy());
  };
  from.on("error", () => {});
  if (from.destroyed) resetStream(to);
  from.on("end", () => (hiddenReset(descriptorOf(from)) ? resetStream(to) : to.end()));
  from.on("close", onClose).pipe(to, { end: false });
}

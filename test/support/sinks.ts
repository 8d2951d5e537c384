// Streams that a caller may hand over as stdout or stderr.
import { createWriteStream } from "node:fs";
import { Writable } from "node:stream";
import { onTestFinished } from "vitest";

/** As a full PassThrough does when it is destroyed, it never answers the write that it holds. */
export function destroyedInWrite(): Writable {
  const stream = new Writable({ write: () => void setImmediate(() => stream.destroy()) });
  return stream;
}

/** Fails at the first write, and stays open. Node never answers a later one. */
export function fullDisk(): Writable {
  const stream = createWriteStream("/dev/full", { autoClose: false }).on("error", () => {});
  onTestFinished(() => void stream.destroy());
  return stream;
}

/** Takes its time over each write, and fails the one that matches `failsOn`. Nobody listens for its errors. */
export function slowSink(failsOn?: RegExp) {
  const write = (chunk, _encoding, done) =>
    setTimeout(() => {
      if (failsOn?.test(chunk)) return done(new Error("the reader left"));
      sink.taken += chunk;
      done();
    }, 700);
  const sink = Object.assign(new Writable({ write }), { taken: "" });
  return sink;
}

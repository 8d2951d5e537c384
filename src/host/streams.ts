/** Reading and writing a caller's streams, which may be slow, fail or be destroyed at any time. */
import { finished, type Readable, Writable } from "node:stream";
import { finished as whenFinished } from "node:stream/promises";
import { deferred } from "./async.js";

/** Once its stream is gone it drops what it is given, because Node may never answer a write to that. */
export class Outlet {
  #lastWrite: Promise<void> = Promise.resolve();
  #failed = false;

  constructor(readonly stream: Writable) {}

  write(chunk: Buffer | string): void {
    if (this.#isGone) return;
    const answered = deferred();
    this.stream.write(chunk, (error) => {
      if (error) this.#fail();
      answered.resolve();
    });
    this.#lastWrite = answered.promise;
  }

  /** Resolves to true once the stream has taken all that was written, or to false once it is gone. */
  async flush(): Promise<boolean> {
    if (this.#isGone) return false;
    const gone = deferred();
    const release = whenGone(this.stream, gone.resolve);
    await Promise.race([this.#lastWrite, gone.promise]);
    release();
    return !this.#isGone;
  }

  get #isGone(): boolean {
    return this.#failed || isClosed(this.stream);
  }

  /** The stream's `error` event is still to come, and must not end the process. */
  #fail(): void {
    // Node revives `process.stderr` after each fault, so one stream may fail many programs.
    if (!this.stream.listeners("error").includes(ignore)) whenGone(this.stream, ignore);
    this.#failed = true;
  }
}

function ignore(): void {}

/** Resolves when `output` has ended, and all of it is taken or dropped. `destination` stays open. */
export function deliver(output: Readable, destination: Writable): Promise<void> {
  const outlet = new Outlet(destination);
  const write = (chunk: Buffer, _encoding: string, done: () => void): void => {
    outlet.write(chunk);
    void outlet.flush().then(() => done());
  };
  return whenFinished(output.pipe(new Writable({ write })));
}

export function isClosed(output: Writable): boolean {
  return output.destroyed || Boolean(output.errored);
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

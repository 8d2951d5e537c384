import { closeSync, constants, openSync, statSync, writeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { errnoOf } from "../errors.js";

const RETRY_MS = 5;

/**
 * Writes a log to a pipe or a device, and never blocks: a process that is blocked in a write can heed neither its time
 * limit nor a signal. What the reader does not take at once waits in a backlog.
 */
export class StreamWriter {
  readonly #path: string;
  readonly #isInherited: boolean;
  #descriptor: number | undefined;
  #backlog = Buffer.alloc(0);
  #flushing: Promise<void> | undefined;
  #closed = false;

  constructor(path: string, inherited: number | undefined) {
    this.#path = path;
    this.#descriptor = inherited;
    this.#isInherited = inherited !== undefined;
    this.#send();
  }

  get backlog(): number {
    return this.#backlog.length;
  }

  write(text: string): void {
    this.#backlog = Buffer.concat([this.#backlog, Buffer.from(text)]);
    this.#send();
  }

  /** Resolves once there is no backlog. Rejects if the stream fails or is closed first. */
  flush(): Promise<void> {
    this.#flushing ??= this.#retry().finally(() => {
      this.#flushing = undefined;
    });
    return this.#flushing.then(() => (this.backlog > 0 ? this.flush() : undefined));
  }

  close(): void {
    this.#closed = true;
    if (this.#descriptor !== undefined && !this.#isInherited) closeSync(this.#descriptor);
  }

  async #retry(): Promise<void> {
    while (this.backlog > 0) {
      await sleep(RETRY_MS);
      if (this.#closed) throw new Error("its reader has stalled");
      this.#send();
    }
  }

  #send(): void {
    try {
      this.#descriptor ??= openSync(this.#path, constants.O_WRONLY | constants.O_APPEND | constants.O_NONBLOCK);
      while (this.backlog > 0) this.#backlog = this.#backlog.subarray(writeSync(this.#descriptor, this.#backlog));
    } catch (error) {
      const hasNoReaderYet = errnoOf(error) === "ENXIO" && statSync(this.#path).isFIFO();
      if (errnoOf(error) !== "EAGAIN" && !hasNoReaderYet) throw error;
    }
  }
}

/** Counts the bytes that cross a wire, and may limit those that are sent. */
export interface TrafficMeter {
  /** Returns how many of these bytes may go. */
  sending(bytes: number): number;
  /** Called after the last permitted byte was written, when more were offered. */
  exhausted(): void;
  received(bytes: number): void;
}

export interface Consumer {
  /** If the wire `lendsChunks`, the chunk's memory may be overwritten as soon as this returns. */
  data(chunk: Buffer): void;
  end(): void;
}

const NOTHING = Buffer.alloc(0);
const FLUSH_MS = 300_000;
const LINGER_MS = 2000;
const LINGER_BYTES = 8 * 1024 * 1024;

/**
 * One connection, as the gateway handles it: look at its first bytes, then let it flow.
 * Chunks may live in a buffer that all connections share, so a wire copies whatever it cannot pass on at once.
 *
 * Do not assign a function literal straight to a property in code that runs for each connection or request. V8 puts
 * such a closure in its old generation, where it keeps the whole connection alive through every minor collection.
 */
export abstract class Wire {
  meter: TrafficMeter | undefined;
  readonly #closeListeners: ((error?: Error) => void)[] = [];
  #consumer: Consumer | undefined;
  #onDrain: (() => void) | undefined;
  #wake: (() => void) | undefined;
  #held: Buffer = NOTHING;
  #ended = false;
  #flushed = false;
  #closing = false;
  #closed = false;
  #error: Error | undefined;

  /** Whether it reads into the buffer that all connections share. */
  abstract readonly lendsChunks: boolean;
  /** Drops what was not yet sent. Close listeners are called later, never from inside this call. */
  abstract destroy(error?: Error): void;
  /** Half-closes, once all that was written is sent. */
  abstract end(): void;
  /** As `destroy`, but the peer gets a reset, so that it cannot take what it has received for the whole stream. */
  abstract reset(): void;
  protected abstract get isDestroyed(): boolean;
  protected abstract get isWritable(): boolean;
  /** Whether written bytes wait for the kernel to take them. */
  protected abstract get isBackedUp(): boolean;
  /** As `write`, on a wire that is writable. */
  protected abstract send(chunk: Buffer, mayKeep: boolean): boolean;
  protected abstract setReading(isWanted: boolean): void;

  /** Whether the peer has sent all that it will. */
  get hasEnded(): boolean {
    return this.#ended;
  }

  /** How many sockets the gateway has open, if this wire knows. */
  get openSockets(): number | undefined {
    return undefined;
  }

  get isOpen(): boolean {
    return !this.#closing && !this.isDestroyed;
  }

  /** Waits until `parse` accepts the bytes so far, and leaves them unread. `parse` must limit their size. */
  peek<T>(parse: (bytes: Buffer) => T | undefined, timeoutMs?: number): Promise<T | "empty" | "cut-short" | "timeout"> {
    return new Promise((resolve) => {
      let timer: NodeJS.Timeout | undefined;
      const settle = (result: T | "empty" | "cut-short" | "timeout"): void => {
        clearTimeout(timer);
        this.#wake = undefined;
        resolve(result);
      };
      const check = (): void => {
        const parsed = this.#held.length > 0 ? parse(this.#held) : undefined;
        if (parsed !== undefined) settle(parsed);
        else if (this.#ended || this.#closed) settle(this.#held.length > 0 ? "cut-short" : "empty");
      };
      this.#wake = check;
      check();
      if (!this.#wake) return;
      if (timeoutMs !== undefined) timer = setTimeout(settle, timeoutMs, "timeout");
      this.resume();
    });
  }

  skip(bytes: number): void {
    this.#held = bytes < this.#held.length ? this.#held.subarray(bytes) : NOTHING;
  }

  /** Hands the unread bytes, and all that follow, to `consumer`. */
  flow(consumer: Consumer): void {
    if (this.#closing) return;
    const held = this.#held;
    this.#held = NOTHING;
    this.#consumer = consumer;
    this.resume();
    if (held.length > 0) consumer.data(held);
    if (this.#ended) consumer.end();
  }

  /** Takes the wire back from its consumer, with the bytes that it did not use. */
  reclaim(unused: Buffer): void {
    if (this.#closing) return;
    this.#consumer = undefined;
    this.#onDrain = undefined;
    this.#held = unused;
  }

  /** Keeps no reference to `chunk`, unless it `mayKeep` one. After `false`, wait for `whenDrained`. */
  write(chunk: Buffer, mayKeep = false): boolean {
    if (this.#closing || !this.isWritable) return true;
    const permitted = this.meter ? this.meter.sending(chunk.length) : chunk.length;
    if (permitted === chunk.length) return this.send(chunk, mayKeep);
    this.send(chunk.subarray(0, permitted), mayKeep);
    this.meter?.exhausted();
    return true;
  }

  /** There is one listener at a time. */
  whenDrained(listener: (() => void) | undefined): void {
    if (!this.#closing) this.#onDrain = listener;
  }

  pause(): void {
    if (!this.#closing) this.setReading(false);
  }

  resume(): void {
    this.setReading(true);
  }

  /** Closes without losing what was written. It reads on briefly, since closing with unread bytes causes a reset. */
  close(): void {
    if (!this.isOpen) return;
    this.#discardInput();
    this.end();
    this.#after(this.#flushed ? LINGER_MS : FLUSH_MS, () => this.destroy());
  }

  /** Passes on what was written, and then resets. A reset drops unsent bytes, so `graceMs` gives them time to leave. */
  breakOff(graceMs = 0): void {
    if (!this.isOpen) return;
    const finish = (): void => (graceMs > 0 ? this.#after(graceMs, () => this.reset()) : this.reset());
    this.whenDrained(finish);
    this.#discardInput();
    if (this.isBackedUp) this.#after(FLUSH_MS, () => this.reset());
    else finish();
  }

  /** Calls back at once if the wire is closed already. */
  onClose(listener: (error?: Error) => void): void {
    if (this.#closed) listener(this.#error);
    else this.#closeListeners.push(listener);
  }

  protected get isFlowing(): boolean {
    return this.#consumer !== undefined;
  }

  protected get isFlushed(): boolean {
    return this.#flushed;
  }

  protected received(chunk: Buffer): void {
    this.meter?.received(chunk.length);
    if (this.#consumer) {
      this.#consumer.data(chunk);
      return;
    }
    this.#held = Buffer.concat([this.#held, chunk]);
    if (this.#wake) this.#wake();
    else this.pause();
  }

  protected drained(): void {
    this.#onDrain?.();
  }

  protected ended(): void {
    this.#ended = true;
    this.#consumer?.end();
    this.#wake?.();
  }

  /** The half-close has been sent. */
  protected flushed(): void {
    this.#flushed = true;
    if (this.#closing) this.#after(LINGER_MS, () => this.destroy());
  }

  protected closed(error: Error | undefined): void {
    this.#closed = true;
    this.#error = error;
    this.#wake?.();
    for (const listener of this.#closeListeners) listener(error);
  }

  #discardInput(): void {
    let discarded = 0;
    const discard = (chunk: Buffer): void => {
      discarded += chunk.length;
      if (discarded > LINGER_BYTES) this.setReading(false);
    };
    this.meter = undefined;
    this.flow({ data: discard, end: () => {} });
    this.#closing = true;
  }

  #after(ms: number, action: () => void): void {
    const timer = setTimeout(action, ms).unref();
    this.onClose(() => clearTimeout(timer));
  }
}

/** Passes one direction on, with backpressure. The end arrives as a half-close. */
export function relay(from: Wire, to: Wire): void {
  to.whenDrained(() => from.resume());
  from.flow({
    data: (chunk) => {
      if (!to.write(chunk, !from.lendsChunks)) from.pause();
    },
    end: () => to.end(),
  });
}

/**
 * When either wire closes, the other is flushed and closed too, or reset if the first failed before the end of its
 * stream. `closed` is called for each wire. `isBrokenOff` says that the server failed while the client still waited.
 */
export function closeTogether(
  client: Wire,
  server: Wire,
  closed: (error?: Error, isBrokenOff?: boolean) => void,
): void {
  const closing = (gone: Wire, survivor: Wire) => (error?: Error) => {
    const isCutShort = error !== undefined && !gone.hasEnded;
    closed(error, isCutShort && gone === server && !client.hasEnded);
    if (isCutShort) survivor.breakOff();
    else survivor.close();
  };
  client.onClose(closing(client, server));
  server.onClose(closing(server, client));
}

/** The body of a request or response. It streams through untouched, unless a filter asks to see it. */
import { Readable, type Transform } from "node:stream";
import { finished } from "node:stream/promises";
import { createBrotliDecompress, createGunzip, createInflate, type Zlib } from "node:zlib";

const SLICE_BYTES = 64 * 1024;
/** A cap on each body is not enough, since the sandbox can stall thousands of requests at once. */
export const MAX_HELD_IN_ALL = 2 ** 30;

/** The bytes that all the bodies of one gateway hold. */
export interface HeldBytes {
  count: number;
}

const DECODERS = new Map<string, () => Transform & Zlib>([
  ["gzip", createGunzip],
  ["x-gzip", createGunzip],
  ["deflate", createInflate],
  ["br", createBrotliDecompress],
]);

export function canDecode(encoding: string): boolean {
  return encoding === "identity" || DECODERS.has(encoding);
}

/** A body that a filter needed could not be read. Unless the filter catches this, it becomes the refusal. */
export class BodyError extends Error {
  readonly reason: "body-too-large" | "unreadable-body" | "overloaded";

  constructor(reason: BodyError["reason"], why: string) {
    super(why);
    this.reason = reason;
  }
}

/** For a filter that words such a refusal in its client's own format. Rethrows any other error. */
export function asRefusal(error: unknown): { reason: BodyError["reason"]; why: string } {
  if (error instanceof BodyError) return { reason: error.reason, why: error.message };
  throw error;
}

export interface BodyObserver {
  /** Gets the decompressed bytes. If it throws, the exchange is cut. */
  data(chunk: Buffer): void;
  /** Called once, after the last `data`. `error` is given if the body was cut short or was never passed on. */
  end(error?: unknown): void;
}

export class Body {
  readonly #heldInAll: HeldBytes;
  #source: Readable | undefined;
  #outgoing: Readable | undefined;
  #rest: AsyncIterator<Buffer> | undefined;
  /** What has been read from the source and not yet passed on, as it was sent. */
  #held: Buffer[] = [];
  #heldBytes = 0;
  /** This body's part of `#heldInAll`: what came, what that decompressed to, and any replacement. */
  #share = 0;
  #isClosed = false;
  #encoding: string;
  #replacement: Buffer | undefined;
  readonly #observers: BodyObserver[] = [];
  #observing: Promise<void> | undefined;

  /** Without `source`, the body is empty. `encoding` is the Content-Encoding header. */
  constructor(heldInAll: HeldBytes, source?: Readable, encoding?: string) {
    this.#heldInAll = heldInAll;
    this.#source = source;
    this.#encoding = (source && encoding?.trim().toLowerCase()) || "identity";
  }

  /** Whether the message came without a body, and was given none. */
  get isAbsent(): boolean {
    return !this.#source && !this.#replacement;
  }

  /** The bytes that a filter gave to `replace`, if any. */
  get replacement(): Buffer | undefined {
    return this.#replacement;
  }

  /**
   * Reads until `parse` returns a value for the bytes so far. All of the body is still passed on. Throws `BodyError`
   * if the body ends first, is compressed, or gives no value within `maxBytes`.
   */
  async peek<T>(parse: (start: Buffer) => T | undefined, maxBytes: number): Promise<T> {
    if (this.#encoding !== "identity") throw new BodyError("unreadable-body", "the body is compressed");
    // Doubling the room keeps the copying linear when the body arrives a byte at a time.
    let [room, size] = [Buffer.alloc(0), 0];
    for await (const chunk of this.#holding()) {
      if (size + chunk.length > room.length) room = Buffer.concat([room], 2 * (size + chunk.length));
      size += chunk.copy(room, size);
      const parsed = parse(room.subarray(0, Math.min(size, maxBytes)));
      if (parsed !== undefined) return parsed;
      if (size >= maxBytes) throw tooLarge(maxBytes);
    }
    throw new BodyError("unreadable-body", "the body ends too early");
  }

  /** Holds the whole body and returns it decompressed. It is still passed on as it came. Throws `BodyError`. */
  async read(maxBytes: number): Promise<Buffer> {
    const chunks: Buffer[] = [];
    let size = 0;
    const decoder = decoderFor(this.#encoding, (chunk) => {
      size += chunk.length;
      if (size > maxBytes) throw tooLarge(maxBytes);
      if (this.#encoding !== "identity") this.#count(chunk.length);
      chunks.push(chunk);
    });
    for await (const chunk of this.#holding()) {
      if (this.#heldBytes > maxBytes) throw tooLarge(maxBytes);
      await decoder.write(chunk);
    }
    await decoder.end();
    return Buffer.concat(chunks);
  }

  /** Sends these uncompressed bytes instead. The gateway corrects the length, and drops the encoding and validators. */
  replace(bytes: Buffer | string): void {
    this.#count(Buffer.byteLength(bytes));
    this.#replacement = Buffer.from(bytes);
    this.#held = slicesOf(this.#replacement);
    this.#heldBytes = this.#replacement.length;
    this.#source = undefined;
    this.#encoding = "identity";
  }

  /** Reads the rest and drops it. Some clients show a refusal only once they have sent their whole request. */
  async discard(): Promise<void> {
    while (await this.#next());
    this.replace("");
  }

  /** Shows `observer` the body as it is passed on, without holding it. Throws `BodyError` for an unknown encoding. */
  observe(observer: BodyObserver): void {
    if (!canDecode(this.#encoding)) throw unknownEncoding();
    this.#observers.push(observer);
  }

  /** For the gateway: the bytes to pass on, or nothing if there is no body. */
  stream(): Readable | undefined {
    if (this.isAbsent) return undefined;
    const isUntouched = !this.#rest && !this.#replacement && this.#observers.length === 0;
    this.#outgoing = isUntouched ? this.#source : Readable.from(this.#passing(), { objectMode: false });
    return this.#outgoing;
  }

  /** For the gateway: whether all of `stream()` has been taken. */
  get isPassedOn(): boolean {
    return this.#outgoing?.readableEnded === true;
  }

  /** For the gateway: why the sender or an observer broke the body off, if one did. */
  get fault(): Error | undefined {
    const error: NodeJS.ErrnoException | null | undefined = this.#outgoing?.errored;
    return error && error.code !== "ERR_STREAM_PREMATURE_CLOSE" ? error : undefined;
  }

  /** For the gateway: ends the observers, unless the body's own end already has. */
  async close(error: unknown): Promise<void> {
    this.#heldInAll.count -= this.#share;
    this.#share = 0;
    this.#isClosed = true;
    await this.#observing;
    const cause =
      error ?? (this.#source?.readableEnded === false ? new Error("the body was not passed on") : undefined);
    for (const observer of this.#observers.splice(0)) observer.end(cause);
  }

  #count(bytes: number): void {
    if (this.#isClosed || bytes === 0) return;
    if (this.#heldInAll.count + bytes > MAX_HELD_IN_ALL) {
      throw new BodyError("overloaded", "the gateway holds too many bodies at once; try again");
    }
    this.#heldInAll.count += bytes;
    this.#share += bytes;
  }

  async #next(): Promise<Buffer | undefined> {
    if (!this.#source) return undefined;
    this.#rest ??= this.#source[Symbol.asyncIterator]();
    return (await this.#rest.next()).value;
  }

  /** Yields the body from its start, and keeps each chunk so that it can still be passed on. */
  async *#holding(): AsyncGenerator<Buffer> {
    yield* [...this.#held];
    for (let chunk = await this.#next(); chunk; chunk = await this.#next()) {
      this.#held.push(chunk);
      this.#heldBytes += chunk.length;
      this.#count(chunk.length);
      yield chunk;
    }
  }

  /** Yields the held chunks and then the rest, and shows each to the observers. */
  async *#passing(): AsyncGenerator<Buffer> {
    const decoder = decoderFor(this.#observers.length > 0 ? this.#encoding : "identity", (chunk) => {
      for (const observer of this.#observers) observer.data(chunk);
    });
    const held = this.#held.splice(0).values();
    for (;;) {
      const chunk = held.next().value ?? (await this.#next());
      if (!chunk) break;
      // The chunk is passed on while it is being decompressed. Only the next one waits.
      const decoded = decoder.write(chunk);
      this.#observing = decoded.catch(() => {});
      yield chunk;
      await decoded;
    }
    await decoder.end();
    await this.close(undefined);
  }
}

/** Written whole, a large body would count against the memory of an HTTP/2 session, and stall its other streams. */
function slicesOf(bytes: Buffer): Buffer[] {
  const count = Math.ceil(bytes.length / SLICE_BYTES);
  return Array.from({ length: count }, (_, index) => bytes.subarray(index * SLICE_BYTES, (index + 1) * SLICE_BYTES));
}

interface Decoder {
  write(chunk: Buffer): Promise<void>;
  end(): Promise<void>;
}

/** Decompresses into `take`, and stops at once if that throws. */
function decoderFor(encoding: string, take: (chunk: Buffer) => void): Decoder {
  if (encoding === "identity") return { write: async (chunk) => take(chunk), end: async () => {} };
  const stream = DECODERS.get(encoding)?.();
  if (!stream) throw unknownEncoding();
  let fault: unknown;
  stream.on("data", (chunk: Buffer) => {
    try {
      take(chunk);
    } catch (error) {
      fault = error;
      stream.destroy();
    }
  });
  const miscoded = (): void => {
    fault ??= new BodyError("unreadable-body", "the body is not compressed as its header says");
  };
  const done = finished(stream).catch(miscoded);
  const unlessFailed = (): void => {
    if (fault) throw fault;
  };
  let written = 0;
  return {
    async write(chunk) {
      written += chunk.length;
      // After a fault, zlib never calls back.
      await new Promise((resolve) => {
        stream.once("close", resolve).write(chunk, () => resolve(stream.off("close", resolve)));
      });
      if (stream.destroyed) await done;
      unlessFailed();
    },
    async end() {
      if (written === 0) return void stream.destroy();
      stream.end();
      await done;
      // zlib ignores what follows the compressed data, but another reader might not.
      if (stream.bytesWritten < written) miscoded();
      unlessFailed();
    },
  };
}

function tooLarge(maxBytes: number): BodyError {
  return new BodyError("body-too-large", `the gateway must read this body, and holds at most ${maxBytes} bytes of it`);
}

function unknownEncoding(): BodyError {
  return new BodyError("unreadable-body", "the gateway must read this body, and knows only gzip, deflate and br");
}

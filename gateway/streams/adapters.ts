import { Duplex } from "node:stream";
import { descriptorOf, hiddenReset, resetStream } from "../protocol/reset.js";
import { Wire } from "./wire.js";

/** A stalled reader of joined TLS records holds about 3 MiB, so they are joined only up to this many open sockets. */
const MAX_SOCKETS_TO_JOIN = 32;

/** A wire over an ordinary stream: TLS, a connection that the supervisor carries, or a socket. */
export class DuplexWire extends Wire {
  readonly lendsChunks = false;
  readonly #stream: Duplex;
  readonly #transport: Wire | undefined;
  readonly #onWritten = this.#written.bind(this);
  readonly #gathered: Buffer[] = [];

  /** `transport` is the wire beneath a TLS stream. */
  constructor(stream: Duplex, transport?: Wire) {
    super();
    this.#transport = transport;
    this.#stream = stream;
    let fault: Error | undefined;
    stream.on("error", (error) => {
      fault ??= error;
    });
    stream.on("data", (chunk: Buffer) => this.#gather(chunk));
    stream.on("end", () => {
      this.#passOn();
      const reset = hiddenReset(descriptorOf(stream));
      if (reset) stream.destroy(reset);
      else this.ended();
    });
    stream.on("finish", () => this.flushed());
    stream.on("close", () => this.closed(fault));
    stream.resume();
  }

  destroy(error?: Error): void {
    this.#stream.destroy(error);
  }

  reset(): void {
    this.#transport?.breakOff();
    resetStream(this.#stream);
  }

  end(): void {
    if (this.isWritable) this.#stream.end();
  }

  protected get isDestroyed(): boolean {
    return this.#stream.destroyed;
  }

  protected get isWritable(): boolean {
    return this.#stream.writable;
  }

  protected get isBackedUp(): boolean {
    return this.#stream.writableLength > 0;
  }

  protected send(chunk: Buffer, mayKeep: boolean): boolean {
    return this.#stream.write(mayKeep ? chunk : Buffer.from(chunk), this.#onWritten);
  }

  protected setReading(isWanted: boolean): void {
    if (isWanted) this.#stream.resume();
    else this.#stream.pause();
  }

  /** TLS yields a chunk for each record of 16 KiB. Joined, those of one read pass the layers above at the cost of one. */
  #gather(chunk: Buffer): void {
    this.#gathered.push(chunk);
    if ((this.#transport?.openSockets ?? Number.POSITIVE_INFINITY) > MAX_SOCKETS_TO_JOIN) this.#passOn();
    else if (this.#gathered.length === 1) process.nextTick(() => this.#passOn());
  }

  #passOn(): void {
    const chunks = this.#gathered.splice(0);
    if (chunks.length > 0) this.received(chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks));
  }

  /** Used instead of "drain", which a stream emits only after its buffer has been full. */
  #written(): void {
    if (!this.isBackedUp) this.drained();
  }
}

/** A wire as an ordinary stream, for HTTP, TLS and SOCKS. Those keep references to chunks, so a lent one is copied. */
export class WireStream extends Duplex {
  #wire: Wire | undefined;

  /** With `closesAtEnd`, the peer's end is a hang-up, which closes the wire even while nobody reads. */
  constructor(wire: Wire, { allowHalfOpen = true, closesAtEnd = false } = {}) {
    super({ allowHalfOpen });
    this.#wire = wire;
    // The stream's user may have no error listener yet, so it sees an error as an early close.
    this.on("error", () => {});
    wire.flow({
      data: (chunk) => {
        if (!this.push(wire.lendsChunks ? Buffer.from(chunk) : chunk)) wire.pause();
      },
      end: () => (closesAtEnd ? process.nextTick(() => this.destroy()) : this.push(null)),
    });
    wire.onClose((error) => {
      if (error || !wire.hasEnded || this.readableEnded) this.destroy(error);
      else this.on("end", () => this.destroy());
    });
  }

  /** Ends this stream, and leaves the wire open with `unused` and whatever was not yet read. */
  release(unused: Buffer = Buffer.alloc(0)): void {
    const wire = this.#wire;
    this.#wire = undefined;
    this.removeAllListeners("data");
    const chunks = [unused];
    for (let chunk = this.read(); chunk !== null; chunk = this.read()) chunks.push(chunk);
    wire?.reclaim(Buffer.concat(chunks));
    this.destroy();
  }

  /** Ends this stream with a reset. */
  breakOff(): void {
    this.#wire?.breakOff();
    this.destroy();
  }

  override _read(): void {
    this.#wire?.resume();
  }

  override _write(chunk: Buffer, _encoding: string, done: () => void): void {
    const wire = this.#wire;
    if (!wire || wire.write(chunk, true)) {
      done();
      return;
    }
    wire.whenDrained(() => {
      wire.whenDrained(undefined);
      done();
    });
  }

  /** A head and its body, or a chunk and its framing, leave in one write. */
  override _writev(parts: { chunk: Buffer }[], done: () => void): void {
    this._write(Buffer.concat(parts.map(({ chunk }) => chunk)), "buffer", done);
  }

  override _final(done: () => void): void {
    this.#wire?.end();
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#wire?.close();
    done(error);
  }

  /** Node's HTTP server calls this after a connection's last response. */
  destroySoon(): void {
    this.end(() => this.destroy());
  }
}

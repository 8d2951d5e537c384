/**
 * A wire straight on one of Node's TCP handles, which are not a public interface. The public `onread` option is not
 * offered for accepted sockets, and building two `net.Socket`s slows every new tunnel. Where Node's internals are not as
 * expected, `loadBindings` gives nothing and the gateway uses sockets.
 */
import { writeSync } from "node:fs";
import type { Server } from "node:net";
import { getSystemErrorName } from "node:util";
import { hiddenReset } from "../protocol/reset.js";
import { Wire } from "./wire.js";

interface Request {
  oncomplete(status: number): void;
  /** Keeps a queued write's bytes alive. */
  buffer?: Buffer;
}

/** A negative number from any of these is an errno. */
interface Handle {
  fd: number;
  onconnection(status: number, client?: Handle): void;
  /** Returns the buffer for the next read. */
  onread(): Buffer | undefined;
  useUserBuffer(buffer: Buffer): void;
  readStart(): number;
  readStop(): number;
  connect(request: Request, address: string, port: number): number;
  connect6(request: Request, address: string, port: number): number;
  writeBuffer(request: Request, buffer: Buffer): number;
  shutdown(request: Request): number;
  close(closed: () => void): void;
  reset(closed: () => void): number;
  getpeername(into: { address?: string }): number;
  setNoDelay(isOn: boolean): number;
  setKeepAlive(isOn: boolean, seconds: number): number;
}

export interface Bindings {
  TCP: new (type: number) => Handle;
  TCPConnectWrap: new () => Request;
  WriteWrap: new () => Request;
  ShutdownWrap: new () => Request;
  constants: { SOCKET: number };
  /** Holds the extra results of the last call, at the two indexes below. */
  streamBaseState: Int32Array;
  kReadBytesOrError: number;
  kLastWriteWasAsync: number;
}

/** What the wires of one gateway share. */
export interface HandleServices {
  bindings: Bindings;
  open: { readonly size: number };
  /** Every buffer that this returns starts at the same byte. */
  readBuffer(isFlowing: boolean): Buffer;
  /** The wire that had the latest read, of bytes or of its end. */
  lastRead?: HandleWire;
}

export const NEWEST_TESTED_NODE = 26;
const END_OF_FILE = -4095;

export function loadBindings(): Bindings | undefined {
  const { binding } = process as unknown as { binding?: (name: string) => object };
  // With --pending-deprecation, Node replaces `process.binding` with a wrapper that prints a warning.
  if (binding?.name !== "binding" || Number.parseInt(process.versions.node, 10) > NEWEST_TESTED_NODE) return undefined;
  try {
    const found = { ...binding("stream_wrap"), ...binding("tcp_wrap") } as Bindings;
    const { TCP, TCPConnectWrap, WriteWrap, ShutdownWrap, streamBaseState: state } = found;
    const results = [state[found.kReadBytesOrError], state[found.kLastWriteWasAsync]];
    const needed = [
      TCP.prototype.useUserBuffer,
      TCP.prototype.reset,
      TCPConnectWrap,
      WriteWrap,
      ShutdownWrap,
      ...results,
    ];
    return needed.includes(undefined) ? undefined : found;
  } catch {
    return undefined;
  }
}

export class HandleWire extends Wire {
  readonly lendsChunks = true;
  readonly #handle: Handle;
  readonly #services: HandleServices;
  #buffer: Buffer;
  #queuedWrites = 0;
  #isReading = false;
  #isEnding = false;
  #isDestroyed = false;

  /** Takes over a listening server's connections. */
  static accept(services: HandleServices, server: Server, serve: (wire: HandleWire) => void): void {
    (server as unknown as { _handle: Handle })._handle.onconnection = (_status, handle) => {
      if (!handle) return;
      const wire = new HandleWire(services, handle);
      wire.resume();
      serve(wire);
    };
  }

  constructor(services: HandleServices, handle = new services.bindings.TCP(services.bindings.constants.SOCKET)) {
    super();
    this.#handle = handle;
    this.#services = services;
    this.#buffer = services.readBuffer(false);
    handle.onread = this.#read.bind(this);
    handle.useUserBuffer(this.#buffer);
    handle.setNoDelay(true);
  }

  override get openSockets(): number {
    return this.#services.open.size;
  }

  get remoteAddress(): string | undefined {
    const peer: { address?: string } = {};
    this.#handle.getpeername(peer);
    return peer.address;
  }

  /** A failure closes the wire. */
  connect(address: string, port: number, keepAliveMs: number, connected: () => void): void {
    const request = newRequest(this.#services.bindings.TCPConnectWrap, (status) => {
      if (!this.#survives(status)) return;
      this.#handle.setKeepAlive(true, keepAliveMs / 1000);
      this.resume();
      connected();
    });
    this.#survives(this.#handle[address.includes(":") ? "connect6" : "connect"](request, address, port));
  }

  destroy(error?: Error): void {
    if (this.#isDestroyed) return;
    this.#isDestroyed = true;
    this.#handle.close(() => this.closed(error));
  }

  reset(): void {
    // libuv refuses to reset after a half-close, and by then the peer has been sent the whole stream.
    if (this.#isEnding) this.destroy();
    if (this.#isDestroyed) return;
    this.#isDestroyed = true;
    this.#handle.reset(() => this.closed(undefined));
  }

  end(): void {
    if (!this.isWritable) return;
    this.#isEnding = true;
    if (this.hasEnded && this.#queuedWrites === 0) {
      this.destroy();
      return;
    }
    const { ShutdownWrap } = this.#services.bindings;
    const request = newRequest(ShutdownWrap, () => (this.hasEnded ? this.destroy() : this.flushed()));
    this.#survives(this.#handle.shutdown(request));
  }

  protected get isDestroyed(): boolean {
    return this.#isDestroyed;
  }

  protected get isWritable(): boolean {
    return !this.#isEnding && !this.#isDestroyed;
  }

  protected get isBackedUp(): boolean {
    return this.#queuedWrites > 0;
  }

  protected send(chunk: Buffer, mayKeep: boolean): boolean {
    const sent = this.#queuedWrites === 0 ? writeNow(this.#handle.fd, chunk) : 0;
    if (sent === chunk.length) return true;
    const { WriteWrap, streamBaseState, kLastWriteWasAsync } = this.#services.bindings;
    const request = newRequest(WriteWrap, (status) => {
      if (this.#survives(status) && --this.#queuedWrites === 0) this.drained();
    });
    request.buffer = mayKeep ? chunk.subarray(sent) : Buffer.from(chunk.subarray(sent));
    if (!this.#survives(this.#handle.writeBuffer(request, request.buffer))) return true;
    if (streamBaseState[kLastWriteWasAsync]) this.#queuedWrites++;
    return this.#queuedWrites === 0;
  }

  protected setReading(isWanted: boolean): void {
    if (isWanted === this.#isReading || this.#isDestroyed || this.hasEnded) return;
    this.#isReading = isWanted;
    this.#survives(isWanted ? this.#handle.readStart() : this.#handle.readStop());
  }

  #read(): Buffer | undefined {
    const { streamBaseState, kReadBytesOrError } = this.#services.bindings;
    const bytes = streamBaseState[kReadBytesOrError] as number;
    const followsOwnBytes = this.#services.lastRead === this;
    this.#services.lastRead = this;
    if (bytes === END_OF_FILE) {
      // libuv hides a reset only straight after the last bytes, so only then is the kernel asked for one.
      const reset = followsOwnBytes ? hiddenReset(this.#handle.fd) : undefined;
      if (!reset) this.ended();
      if (reset || this.isFlushed) this.destroy(reset);
    } else if (this.#survives(bytes) && bytes > 0) {
      this.received(this.#buffer.subarray(0, bytes));
      const next = this.#services.readBuffer(this.isFlowing);
      if (next === this.#buffer) return undefined;
      this.#buffer = next;
      return next;
    }
    return undefined;
  }

  /** Destroys the wire if `status` is an error. Returns false once the wire is destroyed. */
  #survives(status: number): boolean {
    if (status < 0 && !this.#isDestroyed) {
      const code = getSystemErrorName(status);
      this.destroy(Object.assign(new Error(code), { code }));
    }
    return !this.#isDestroyed;
  }
}

function newRequest(Kind: new () => Request, completed: Request["oncomplete"]): Request {
  const request = new Kind();
  request.oncomplete = completed;
  return request;
}

/** Unlike the handle's own write, this never keeps the chunk. Windows has no descriptor, and takes the copying path. */
function writeNow(descriptor: number, chunk: Buffer): number {
  if (descriptor < 0) return 0;
  try {
    return writeSync(descriptor, chunk);
  } catch {
    // The socket is full or broken. The queued write that follows waits, or reports the fault.
    return 0;
  }
}

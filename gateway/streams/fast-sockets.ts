/**
 * TCP connections that relay without allocating: all read into one buffer, and write from it straight to the kernel.
 * Nothing refers to that buffer once a read's callback returns, so no tunnel can see another's bytes.
 */
import { connect, isIP, type Server, type Socket } from "node:net";
import { Bag } from "../bag.js";
import { DuplexWire } from "./adapters.js";
import { type HandleServices, HandleWire, loadBindings } from "./handle-wire.js";
import type { Wire } from "./wire.js";

/** A stalled tunnel holds a copy of at most one read, so reads are large only while sockets are few. */
const FEW_SOCKETS = 128;
/** A read of this size, together with the kernel's two copies of it, still fits in one core's cache. */
const LARGE_READ = 384 * 1024;
/**
 * A large allocation begins 16 bytes into a page, and AMD's Zen 3 copies from the start of a kernel page to such an
 * address several times slower. Skipping this much puts reads in the middle of a page.
 */
const TO_MID_PAGE = 2048 - 16;
const KEEP_ALIVE_MS = 60_000;
/** For a parent proxy, the only host that is dialled by name. Node's own 250 ms is too short for a distant one. */
const NEXT_ADDRESS_MS = 2000;

export class FastSockets {
  readonly #large = Buffer.allocUnsafeSlow(TO_MID_PAGE + LARGE_READ).subarray(TO_MID_PAGE);
  readonly #medium = this.#large.subarray(0, 64 * 1024);
  readonly #small = this.#large.subarray(0, 16 * 1024);
  readonly #open = new Bag<Wire>();
  /** Absent if Node's internals are unavailable. Connections then use ordinary sockets, which are only slower. */
  readonly #handles: HandleServices | undefined;

  constructor() {
    const bindings = loadBindings();
    this.#handles = bindings && { bindings, open: this.#open, readBuffer: (isFlowing) => this.#readBuffer(isFlowing) };
  }

  /** Takes over a listening server's connections, whatever options it was made with. */
  accept(server: Server, serve: (wire: Wire, peer: Pick<Socket, "remoteAddress">) => void): void {
    if (this.#handles) {
      HandleWire.accept(this.#handles, server, (wire) => serve(this.#track(wire), wire));
      return;
    }
    // A connection that could not be accepted is the client's to try again.
    server.on("error", () => {});
    server.on("connection", (socket) => {
      socket.setNoDelay().allowHalfOpen = true;
      serve(this.#track(new DuplexWire(socket)), socket);
    });
  }

  connect(host: string, port: number, timeoutMs: number): Promise<Wire> {
    return new Promise((resolve, reject) => {
      const wire = this.#startConnecting(host, port, () => {
        clearTimeout(timer);
        isConnected = true;
        resolve(wire);
      });
      let isConnected = false;
      const timedOut = (): void => wire.destroy(Object.assign(new Error("timed out"), { code: "ETIMEDOUT" }));
      const timer = setTimeout(timedOut, timeoutMs);
      this.#track(wire).onClose((error) => {
        if (isConnected) return;
        clearTimeout(timer);
        reject(error ?? new Error("the gateway is stopping"));
      });
    });
  }

  destroyAll(): void {
    for (const wire of this.#open.members) wire.reset();
  }

  #startConnecting(host: string, port: number, connected: () => void): Wire {
    if (this.#handles && isIP(host)) {
      const wire = new HandleWire(this.#handles);
      wire.connect(host, port, KEEP_ALIVE_MS, connected);
      return wire;
    }
    const socket = connect({ host, port, allowHalfOpen: true, autoSelectFamilyAttemptTimeout: NEXT_ADDRESS_MS });
    return new DuplexWire(socket.setNoDelay().setKeepAlive(true, KEEP_ALIVE_MS).once("connect", connected));
  }

  #readBuffer(isFlowing: boolean): Buffer {
    if (!isFlowing) return this.#small;
    return this.#open.size > FEW_SOCKETS ? this.#medium : this.#large;
  }

  #track(wire: Wire): Wire {
    wire.onClose(this.#open.add(wire));
    return wire;
  }
}

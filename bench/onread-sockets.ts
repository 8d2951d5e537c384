/**
 * gateway/streams/fast-sockets.ts with only Node's public interfaces, for the benchmark to compare.
 * Outgoing sockets read through `onread`. Node does not offer that for accepted ones.
 */
import { once } from "node:events";
import { connect, type Server, type Socket } from "node:net";
import { DuplexWire } from "../gateway/streams/adapters.js";
import type { Wire } from "../gateway/streams/wire.js";

/** With the size and the offset in a page that fast-sockets.ts gives its buffer. */
const newBuffer = (): Buffer => Buffer.allocUnsafeSlow(2032 + 384 * 1024).subarray(2032);

/** Any unfinished write pauses the reader, so that it does not overwrite the chunk. That spares a copy. */
class AcceptedWire extends DuplexWire {
  protected override send(chunk: Buffer, mayKeep: boolean): boolean {
    super.send(chunk, mayKeep);
    return !this.isBackedUp;
  }
}

class OnreadWire extends DuplexWire {
  deliver(chunk: Buffer): boolean {
    this.received(chunk);
    return true;
  }
}

export class FastSockets {
  readonly #spareBuffers: Buffer[] = [];

  accept(server: Server, serve: (wire: Wire, peer: Socket) => void): void {
    server.on("connection", (socket) => {
      socket.setNoDelay().allowHalfOpen = true;
      serve(new AcceptedWire(socket), socket);
    });
  }

  async connect(host: string, port: number): Promise<Wire> {
    const buffer = this.#spareBuffers.pop() ?? newBuffer();
    const callback = (bytes: number): boolean => wire.deliver(buffer.subarray(0, bytes));
    const socket = connect({ host, port, allowHalfOpen: true, onread: { buffer, callback } });
    const wire = new OnreadWire(socket.setNoDelay().setKeepAlive(true, 60_000));
    wire.onClose(() => this.#spareBuffers.push(buffer));
    await once(socket, "connect");
    return wire;
  }

  /** The process ends straight afterwards. */
  destroyAll(): void {}
}

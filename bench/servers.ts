import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { type Running, type RunOptions, start } from "../test/support/process.js";

export async function freeAddress(): Promise<string> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return `127.0.0.1:${port}`;
}

function accepts(address: string): Promise<boolean> {
  const [host, port] = address.split(":");
  const socket = connect(Number(port), host);
  return once(socket, "connect")
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

/** The processes that a section started. `await using` stops them, newest first. */
export class Servers {
  readonly #undo: (() => Promise<unknown>)[] = [];

  start(argv: string[], options?: RunOptions): Running {
    const running = start(argv, options);
    this.afterwards(() => running.stop());
    return running;
  }

  afterwards(undo: () => Promise<unknown>): void {
    this.#undo.unshift(undo);
  }

  async listening(address: string, argv: string[], options?: RunOptions): Promise<Running> {
    const running = this.start(argv, options);
    for (let tries = 0; tries < 600 && running.child.exitCode === null; tries++) {
      if (await accepts(address)) return running;
      await sleep(100);
    }
    throw new Error(`${argv.join(" ")} does not listen on ${address}:\n${running.output.stderr}`);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    for (const undo of this.#undo) await undo();
  }
}

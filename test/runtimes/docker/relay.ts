// Stands between the CLI and the lab's engine, to change what is said or to cut it off.
import { connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { labFile } from "../../support/lab.js";
import { Machine } from "../../support/machine.js";
import { scratchFolder } from "../../support/scratch.js";

export interface RelayOptions {
  /** May change what the CLI sends. */
  edit?(text: string): string;
  /** May change what the engine answers. Neither may change the length. */
  editAnswer?(text: string): string;
  /** The number of a call, from 1. The engine is lost between the head of its answer and the body. */
  lostAt?: number;
}

export class Relay {
  readonly machine: Machine;
  /** The request line of the call that `lostAt` came to. */
  lastCall: string | undefined;
  readonly #sockets = [];
  readonly #server;

  constructor({ edit = (text) => text, editAnswer, lostAt }: RelayOptions = {}) {
    const path = join(scratchFolder(), "engine.sock");
    let calls = 0;
    this.#server = createServer({ allowHalfOpen: true }, (client) => {
      const engine = connect({ path: labFile("docker.sock"), allowHalfOpen: true });
      this.#sockets.push(client, engine);
      let request = "";
      engine.on("error", () => client.destroy());
      client.on("error", () => engine.destroy()).on("end", () => engine.end());
      client.on("data", (bytes) => {
        request ||= bytes.toString("latin1");
        engine.write(edit(bytes.toString("latin1")), "latin1");
      });
      const edited = (bytes) => Buffer.from(editAnswer(bytes.toString("latin1")), "latin1");
      if (editAnswer)
        return void engine.on("data", (bytes) => client.write(edited(bytes))).on("end", () => client.end());
      if (++calls !== lostAt) return void engine.pipe(client);
      engine.once("data", (bytes) => {
        this.lastCall = request.split("\r\n")[0];
        client.end(bytes.subarray(0, bytes.indexOf("\r\n\r\n") + 4));
        this.cut(client);
      });
    }).listen(path);
    this.machine = new Machine({ runtime: "docker", env: { DOCKER_HOST: `unix://${path}` } });
    onTestFinished(() => this.cut());
  }

  cut(spared?: Socket): void {
    this.#server.close();
    for (const socket of this.#sockets) if (socket !== spared) socket.destroy();
  }
}

/** The supervisor's side of the control protocol, for a gateway in another process. */
import { createServer, type ServerHttp2Session, type ServerHttp2Stream } from "node:http2";
import type { Duplex } from "node:stream";
import { type Channel, channelOver } from "./channel.js";
import type { GatewayConfig, Placement } from "./config.js";
import { splice } from "./reset.js";
import type { GatewayControl, Supervisor } from "./roles.js";
import {
  CALLS_PATH,
  ERROR_HEADER,
  type GatewayCalls,
  MACHINE_PATH,
  SANDBOX_PATH,
  SESSION_OPTIONS,
  type SupervisorCalls,
  widenWindow,
} from "./session.js";

export interface RemoteOptions {
  config: GatewayConfig;
  placement: Placement;
  supervisor: Supervisor;
}

export interface RemoteGateway extends GatewayControl {
  /** Rejects if the gateway is gone, even before `failed` has resolved. */
  ping(): Promise<void>;
}

type GatewayChannel = Channel<SupervisorCalls, GatewayCalls>;

/** `link` is the gateway's stdin and stdout. Resolves once the gateway listens. `stop` ends the link, and so the gateway. */
export async function superviseGateway(link: Duplex, options: RemoteOptions): Promise<RemoteGateway> {
  const { config, placement, supervisor } = options;
  const session = new SupervisorSession(link, supervisor);
  const channel = await session.channel;
  const { caCertificate } = await channel.call("start", { config, placement }).catch((error: unknown) => {
    session.end();
    throw error;
  });
  return {
    caCertificate,
    failed: session.failed,
    changeRules: (change) => channel.call("changeRules", change),
    dialSandbox: (port) => session.expectSandbox((ticket) => channel.call("dialSandbox", { port, ticket })),
    ping: () => channel.call("ping", null),
    async stop() {
      session.expectEnd();
      // A gateway that is gone has nothing left to record.
      await channel.call("stop", null).catch(() => {});
      session.end();
    },
  };
}

class SupervisorSession {
  readonly channel: Promise<GatewayChannel>;
  readonly failed: Promise<Error>;
  readonly #link: Duplex;
  readonly #supervisor: Supervisor;
  readonly #streams = new Map<number | undefined, ServerHttp2Stream>();
  readonly #tickets = new Map<string, ServerHttp2Stream | undefined>();
  #lastTicket = 0;
  #fail: (cause: Error) => void = () => {};

  constructor(link: Duplex, supervisor: Supervisor) {
    this.#link = link;
    this.#supervisor = supervisor;
    this.failed = new Promise((resolve) => {
      this.#fail = resolve;
    });
    this.channel = new Promise((resolve, reject) => {
      let channel: GatewayChannel | undefined;
      let session: ServerHttp2Session | undefined;
      const lost = (cause?: unknown): void => {
        const error = new Error("the gateway ended unexpectedly", { cause });
        reject(error);
        channel?.close(error);
        this.#fail(error);
        // Otherwise the session writes stream resets while Node closes the link, which makes Node abort.
        session?.destroy();
        this.end();
      };
      const server = createServer(SESSION_OPTIONS);
      server.on("session", (opened) => {
        session = opened.on("error", lost).on("close", lost);
        widenWindow(session);
      });
      server.on("stream", (stream: ServerHttp2Stream, { ":path": path = "" }) => {
        if (path !== CALLS_PATH || channel) return this.#accept(stream, path);
        stream.on("error", lost).on("close", lost).respond();
        channel = channelOver(stream, this.#calls());
        resolve(channel);
      });
      link.on("error", lost).on("end", lost).on("close", lost);
      if (link.destroyed || link.readableEnded) lost();
      else server.emit("connection", link);
    });
  }

  /** Returns the stream that the gateway opens, with the ticket in its path, in answer to `dial`. */
  async expectSandbox(dial: (ticket: string) => Promise<void>): Promise<Duplex> {
    const ticket = String(++this.#lastTicket);
    this.#tickets.set(ticket, undefined);
    try {
      await dial(ticket);
      const stream = this.#tickets.get(ticket);
      if (!stream || stream.destroyed) throw new Error("the sandbox closed the connection");
      return stream;
    } finally {
      this.#tickets.delete(ticket);
    }
  }

  expectEnd(): void {
    this.#fail = () => {};
  }

  end(): void {
    for (const stream of this.#streams.values()) stream.destroy();
    if (this.#link.writable) this.#link.end();
  }

  #calls(): SupervisorCalls {
    return {
      record: (entries) =>
        this.#supervisor.record(entries).catch((error: Error) => {
          this.#fail(error);
          throw error;
        }),
      ask: ({ host, port }) => this.#supervisor.ask(host, port),
      reset: async (id) => void this.#streams.get(id)?.destroy(new Error("the connection was reset")),
    };
  }

  #accept(stream: ServerHttp2Stream, path: string): void {
    const { id } = stream;
    this.#streams.set(id, stream);
    stream.on("error", () => {}).on("close", () => this.#streams.delete(id));
    const ticket = path.slice(SANDBOX_PATH.length);
    if (path.startsWith(MACHINE_PATH)) {
      this.#dialMachine(stream, Number(path.slice(MACHINE_PATH.length)));
    } else if (path.startsWith(SANDBOX_PATH) && this.#tickets.has(ticket)) {
      this.#tickets.set(ticket, stream);
      // Pause first: Node closes a stream whose response has ended if nothing has started to read it.
      stream.pause().respond();
    } else {
      stream.destroy();
    }
  }

  async #dialMachine(stream: ServerHttp2Stream, port: number): Promise<void> {
    const isWanted = (): boolean => !stream.destroyed && !stream.closed;
    try {
      const connection = await this.#supervisor.dialMachine(port);
      if (isWanted()) stream.respond();
      splice(connection, stream);
    } catch (error) {
      const code = (error as NodeJS.ErrnoException).code ?? "ECONNREFUSED";
      if (isWanted()) stream.respond({ ":status": 502, [ERROR_HEADER]: code }, { endStream: true });
    }
  }
}

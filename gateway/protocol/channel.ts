/** Remote procedure calls in both directions. The gateway, bubblewrap's starter and a run's control socket all use it. */
import type { Duplex } from "node:stream";
import { LineSplitter } from "./lines.js";

export type Methods<T> = { [Name in keyof T]: (argument: never) => unknown };

export type Message =
  | { id: number; method: string; argument: unknown }
  | { id: number; result?: unknown }
  | { id: number; error: { message: string; code?: string; fix?: string } };

interface Pending {
  resolve(result: unknown): void;
  reject(error: Error): void;
}

/** `Local` is what this side offers, and `Remote` what it may call. Calls start in the order in which they were made. */
export class Channel<Local extends Methods<Local>, Remote extends Methods<Remote>> {
  readonly #send: (message: Message) => void;
  readonly #local: Local;
  readonly #pending = new Map<number, Pending>();
  #lastId = 0;
  #closedBy: Error | undefined;

  /** The transport carries what is given to `send` to the other side's `receive`. */
  constructor(send: (message: Message) => void, local: Local) {
    this.#send = send;
    this.#local = local;
  }

  call<Name extends keyof Remote & string>(
    method: Name,
    argument: Parameters<Remote[Name]>[0],
  ): Promise<Awaited<ReturnType<Remote[Name]>>> {
    return new Promise((resolve, reject) => {
      if (this.#closedBy) throw this.#closedBy;
      this.#pending.set(++this.#lastId, { resolve, reject });
      this.#send({ id: this.#lastId, method, argument });
    });
  }

  receive(message: Message): void {
    if ("method" in message) return void this.#answer(message.id, message.method, message.argument);
    const pending = this.#pending.get(message.id);
    this.#pending.delete(message.id);
    if ("error" in message) pending?.reject(Object.assign(new Error(), message.error));
    else pending?.resolve(message.result);
  }

  /** Fails every call that has no answer yet, and every later one. */
  close(cause: Error): void {
    this.#closedBy ??= cause;
    for (const { reject } of this.#pending.values()) reject(cause);
    this.#pending.clear();
  }

  async #answer(id: number, method: string, argument: unknown): Promise<void> {
    try {
      if (!Object.hasOwn(this.#local, method)) throw new Error(`unknown call ${method}`);
      this.#send({ id, result: await this.#local[method as keyof Local](argument as never) });
    } catch (error) {
      const { message, code, fix } = error as NodeJS.ErrnoException & { fix?: string };
      this.#send({ id, error: { message, code, fix } });
    }
  }
}

/** A channel whose messages are lines of JSON on `stream`. */
export function channelOver<Local extends Methods<Local>, Remote extends Methods<Remote>>(
  stream: Duplex,
  local: Local,
): Channel<Local, Remote> {
  const send = (message: Message): unknown => stream.writable && stream.write(`${JSON.stringify(message)}\n`);
  const channel = new Channel<Local, Remote>(send, local);
  const lines = new LineSplitter((line) => channel.receive(JSON.parse(line)));
  stream.setEncoding("utf8").on("data", (text: string) => {
    try {
      lines.write(text);
    } catch {
      // The parser's own message would quote the line, which may hold a secret.
      stream.destroy(new Error("the control channel carried something other than a message"));
    }
  });
  return channel;
}

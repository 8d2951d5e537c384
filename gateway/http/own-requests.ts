/** Requests that harness itself makes for an agent. They pass the same filters and gate as a sandbox's. */
import { PassThrough, Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { httpAnswer } from "../admission/refusal.js";
import type { Context } from "../context.js";
import { exchange } from "./exchange.js";
import { HeaderList } from "./headers.js";
import { Upstream } from "./upstream.js";

export class OwnRequests {
  readonly #context: Context;
  readonly #upstream: Upstream;

  constructor(context: Context) {
    this.#context = context;
    this.#upstream = new Upstream(context, { maxIdle: 1, offersHttp2: false });
  }

  close(): void {
    this.#upstream.close();
  }

  /** For a body of text. It follows no redirect. A refusal or a fault is the response that a sandbox would get. */
  readonly fetch: typeof fetch = (input, { method = "GET", headers, body, signal } = {}) =>
    new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const url = new URL(String(input));
      const bytes = typeof body === "string" ? Buffer.from(body) : undefined;
      const output = new PassThrough().on("error", reject);
      const abort = (): unknown => output.destroy(signal?.reason);
      signal?.addEventListener("abort", abort);
      const connection = { context: this.#context, entrance: { kind: "proxy" as const }, upstream: this.#upstream };
      void exchange(connection, {
        head: {
          method,
          url: url.href,
          hosts: [url.host],
          headers: new HeaderList([...new Headers(headers)]),
          length: bytes && String(bytes.length),
          body: bytes && Readable.from([bytes]),
          isSound: true,
          isWebSocket: false,
        },
        isGone: () => output.destroyed,
        onHangUp(listener) {
          output.on("close", listener);
          return () => output.off("close", listener);
        },
        async respond({ status, headers, body }) {
          resolve(new Response(Readable.toWeb(output) as ReadableStream, { status, headers: headers.list }));
          await pipeline(body.stream() ?? [], output);
        },
        fail(cause) {
          const { body, ...head } = httpAnswer(cause);
          resolve(new Response(String(body), head));
          output.destroy(new Error("the connection was cut", { cause }));
        },
      }).finally(() => signal?.removeEventListener("abort", abort));
    });
}

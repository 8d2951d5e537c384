/** The explicit proxy. A CONNECT is one line to read, so it goes straight to its tunnel without an HTTP parser. */
import type { Context } from "../context.js";
import { type Head, parseHead } from "../streams/head.js";
import type { Wire } from "../streams/wire.js";
import { serveConnect } from "../tunnel.js";
import type { Listener } from "./listeners.js";

const CONNECT = "CONNECT ";

export function proxyListener(context: Context): Listener {
  const serve = async (client: Wire): Promise<void> => {
    const head = await client.peek(parseOpening, context.limits.handshakeMs);
    if (head === "empty") return client.close();
    if (head === "other-method") return context.serveHttp(client, { kind: "proxy" });
    if (typeof head === "string") throw await context.gate.refuse({ via: "connect", host: "", reason: "malformed" });
    client.skip(head.length);
    await serveConnect(context, client, head.firstLine.slice(CONNECT.length).replace(/ HTTP\/1\.[01]$/, ""));
  };
  return { via: "connect", protocol: "http", serve };
}

function parseOpening(bytes: Buffer): Head | "too-large" | "other-method" | undefined {
  return CONNECT.startsWith(bytes.toString("latin1", 0, CONNECT.length)) ? parseHead(bytes) : "other-method";
}

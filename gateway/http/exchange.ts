import type { IncomingMessage, ServerResponse } from "node:http";
import { pipeline } from "node:stream/promises";
import { httpAnswer, responseHead } from "../admission/refusal.js";
import type { Context, Entrance } from "../context.js";
import type { WireStream } from "../streams/adapters.js";
import { closeTogether, relay, type Wire } from "../streams/wire.js";
import { Forwarding, type Reply } from "./forwarding.js";
import { hasBody, WEBSOCKET_UPGRADE } from "./headers.js";
import { checkRequest } from "./request.js";
import type { Upstream } from "./upstream.js";

/** The sandbox's HTTP connection, on which a request arrived. */
export interface ClientConnection {
  readonly context: Context;
  readonly entrance: Entrance;
  readonly stream: WireStream;
  readonly upstream: Upstream;
  /** Stops parsing HTTP, and returns the raw connection. */
  takeOver(): Wire;
}

/** Answers one request from the sandbox. Returns whether the connection may carry another. */
export async function exchange(
  connection: ClientConnection,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<boolean> {
  const { context, entrance, stream, upstream } = connection;
  let forwarding: Forwarding | undefined;
  const abandon = (): void => forwarding?.cut(new Error("the client hung up"));
  stream.on("close", abandon);
  try {
    const checked = checkRequest(context, entrance, request);
    if ("reason" in checked) throw await context.gate.refuse(checked);
    forwarding = new Forwarding(context.gate, upstream, checked);
    const reply = await forwarding.send(entrance.kind === "tunnel" ? entrance.tunnel.clearance : undefined);
    if (reply.upgradeHead) return upgrade(connection.takeOver(), forwarding, reply);
    response.sendDate = false;
    response.writeHead(reply.status, reply.phrase, reply.headers.list.flat()).flushHeaders();
    await pipeline(reply.body.stream() ?? [], response);
    await forwarding.end();
    if (request.readableEnded || !hasBody(request)) return true;
    // The server answered before it had read the whole request, so neither connection can be reused.
    reply.link.stream.destroy();
    stream.destroySoon();
  } catch (error) {
    const cause = forwarding?.cutBy ?? error;
    await forwarding?.end(cause);
    if (response.headersSent) {
      stream.destroy();
    } else {
      const { status, phrase, headers, body } = httpAnswer(cause);
      response.writeHead(status, phrase, headers.flat()).end(body);
    }
  } finally {
    stream.off("close", abandon);
  }
  return false;
}

function upgrade(client: Wire, forwarding: Forwarding, { phrase, headers, link }: Reply): false {
  forwarding.whenCut(() => client.destroy());
  closeTogether(client, link.wire, (error) => forwarding.end(error));
  client.write(responseHead(101, phrase, [...headers.list, ...WEBSOCKET_UPGRADE]));
  relay(link.wire, client);
  relay(client, link.wire);
  return false;
}

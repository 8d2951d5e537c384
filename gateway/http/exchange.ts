/** One request from the sandbox and its response, in either version of HTTP. */
import type { Context, Entrance } from "../context.js";
import { Forwarding, type Reply } from "./forwarding.js";
import { checkRequest, type RequestHead } from "./request.js";
import type { Upstream } from "./upstream.js";

/** The sandbox's connection, on which a request arrived. */
export interface ClientConnection {
  readonly context: Context;
  readonly entrance: Entrance;
  readonly upstream: Upstream;
}

export interface ClientRequest {
  readonly head: RequestHead;
  isGone(): boolean;
  /** Returns a function that removes the listener. */
  onHangUp(listener: () => void): () => void;
  /** Resolves once the whole response has been passed on, which for a WebSocket is when it closes. */
  respond(reply: Reply): Promise<void>;
  /** Answers with a refusal or a fault, or breaks off a response that has begun. */
  fail(cause: unknown): void;
}

/** Returns whether the response was passed on whole. */
export async function exchange(connection: ClientConnection, client: ClientRequest): Promise<boolean> {
  const { context, entrance, upstream } = connection;
  let forwarding: Forwarding | undefined;
  let reply: Reply | undefined;
  // A client that has its last byte may hang up before the write is confirmed. That is no fault.
  const isDelivered = (): boolean => client.isGone() && reply?.body.isPassedOn === true;
  const abandon = (): void => {
    // A server's broken body also closes the client's side. Then the body's fault is the cause, not the client.
    if (!isDelivered()) forwarding?.cut(reply?.body.fault ?? new Error("the client hung up"));
  };
  const stopListening = client.onHangUp(abandon);
  try {
    const checked = checkRequest(context, entrance, client.head);
    if ("reason" in checked) throw await context.gate.refuse(checked);
    forwarding = new Forwarding(context, upstream, checked);
    if (client.isGone()) abandon();
    reply = await forwarding.send(entrance.kind === "tunnel" ? entrance.tunnel.clearance : undefined);
    // A client that has stopped reading would otherwise never learn of a cut.
    forwarding.whenCut((cause) => client.fail(cause));
    await client.respond(reply);
    await forwarding.end();
    return true;
  } catch (error) {
    const cause = forwarding?.cutBy ?? (isDelivered() ? undefined : error);
    await forwarding?.end(cause);
    client.fail(cause);
    return false;
  } finally {
    stopListening();
  }
}

/**
 * A tunnel to one admitted target, from any listener. One address often serves many sites, so the name inside the
 * stream must match the admitted one: the TLS server name, or on port 80 each request's Host.
 */
import type { AdmittedConnection, Attempt } from "./admission/connection.js";
import { type ClientProtocol, rejectClient } from "./admission/refusal.js";
import type { Context } from "./context.js";
import { HTTP_PORT, MACHINE_HOST, parseHost, parseTarget, type Reason, type Target, TLS_PORT } from "./policy/index.js";
import { LOOPBACK_ADDRESSES } from "./protocol/config.js";
import { type Hello, parseHello } from "./streams/client-hello.js";
import { closeTogether, relay, type Wire } from "./streams/wire.js";

const ESTABLISHED = Buffer.from("HTTP/1.1 200 Connection established\r\n\r\n");

/** Opens the tunnel that a CONNECT request asks for. */
export async function serveConnect(context: Context, client: Wire, authority: string): Promise<void> {
  const target = /^[!-~]+$/.test(authority) ? parseTarget(authority) : undefined;
  if (!target) throw await context.gate.refuse({ via: "connect", host: authority, reason: "malformed" });
  await openTunnel(context, client, { via: "connect", target });
}

/** Rejects only while the listener can still answer in its own protocol. Later refusals are sent from here. */
export async function openTunnel(context: Context, client: Wire, attempt: Attempt): Promise<void> {
  const { target, via } = attempt;
  const admitted = await context.gate.admit(attempt);
  const inspection = context.inspection?.filtersFor(target).length ? context.inspection : undefined;
  const readsRequests = target.port === HTTP_PORT || inspection;
  const upstream = readsRequests || !client.isOpen ? undefined : await admitted.dial();
  if (via === "connect") client.write(ESTABLISHED);

  let protocol: ClientProtocol = "raw";
  admitted.whenCut((cause) => (protocol === "raw" ? client.reset() : rejectClient(client, protocol, cause)));
  if (upstream) {
    closeTogether(client, upstream, (error, isBrokenOff) => admitted.close(error, isBrokenOff));
    // Some servers speak first, so this direction does not wait for the check.
    relay(upstream, client);
  } else {
    client.onClose((error) => admitted.close(error));
  }

  const hello = await firstBytes(context, client, target.port);
  const fault = hello && faultIn(hello, admitted);
  if (fault) {
    protocol = "tls";
    admitted.overturn(admitted.refusal(fault));
  } else if (upstream) {
    relay(client, upstream);
  } else if (inspection && hello?.kind === "tls") {
    const opened = await inspection.openTls(client, target, context.limits.handshakeMs);
    if (opened === "timeout") return admitted.overturn(admitted.refusal("malformed"));
    await context.serveHttp(opened.wire, { kind: "tunnel", tunnel: admitted, isSecure: true, isHttp2: opened.isHttp2 });
  } else {
    await context.serveHttp(client, { kind: "tunnel", tunnel: admitted, isSecure: false, isHttp2: false });
  }
}

/** An address or a port of the user's machine identifies the server, so no TLS server name is required. */
export function needsServerName({ host, isAddress }: Target): boolean {
  return !isAddress && host !== MACHINE_HOST;
}

/** Whether a canonical host from inside the stream is the admitted one. */
export function namesTarget(
  host: string | undefined,
  { target, isForwarded }: Pick<Attempt, "target" | "isForwarded">,
): boolean {
  return host === target.host || (isForwarded === true && ["localhost", ...LOOPBACK_ADDRESSES].includes(host ?? ""));
}

/** Returns nothing if the client ends without a byte. */
async function firstBytes({ limits }: Context, client: Wire, port: number): Promise<Hello | undefined> {
  // On other ports the server may speak first, so the client's first byte has no deadline.
  if (port !== TLS_PORT) await client.peek(() => true);
  const hello = await client.peek(parseHello, limits.handshakeMs);
  if (hello === "empty") return undefined;
  return typeof hello === "string" ? { kind: "malformed" } : hello;
}

function faultIn(hello: Hello, { attempt, clearance }: AdmittedConnection): Reason | undefined {
  const { target } = attempt;
  if (hello.kind === "malformed") return "malformed";
  if (hello.kind === "tls" && hello.serverName !== undefined) {
    return namesTarget(parseHost(hello.serverName), attempt) ? undefined : "sni-mismatch";
  }
  const needsName = needsServerName(target) && clearance.verdict.reason !== "open";
  return needsName && (hello.kind === "tls" || target.port === TLS_PORT) ? "sni-mismatch" : undefined;
}

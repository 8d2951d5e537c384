/**
 * A plain TCP relay that shares a sandbox's network, for what must listen or connect on the sandbox's own loopback.
 * It decides nothing, and can reach only what the sandbox can.
 */
import { once } from "node:events";
import { createServer } from "node:net";
import { networkInterfaces } from "node:os";
import type { Readable, Writable } from "node:stream";
import { LIMITS } from "./limits.js";
import { unlessWithoutIpv6 } from "./listeners/listeners.js";
import { LOOPBACK_ADDRESSES, type RelayRoute } from "./protocol/config.js";
import { FastSockets } from "./streams/fast-sockets.js";
import { closeTogether, relay, type Wire } from "./streams/wire.js";

/** Writes a line once every route listens, and resolves when `input` ends. */
export async function serveRelay(routes: RelayRoute[], input: Readable, output: Writable): Promise<void> {
  const sockets = new FastSockets();
  await Promise.all(routes.map((route) => unlessWithoutIpv6(route.address, listen(sockets, route))));
  output.write("listening\n");
  await once(input.resume(), "end");
}

async function listen(sockets: FastSockets, { address, port, to }: RelayRoute): Promise<void> {
  const server = createServer().listen({ host: address, port, backlog: LIMITS.connections });
  await once(server, "listening");
  const hosts = to.address ? [to.address] : ownAddresses();
  sockets.accept(server, (client) => {
    dialFirst(sockets, hosts, to.port).then(
      (upstream) => (client.isOpen ? join(client, upstream) : upstream.destroy()),
      (error: Error) => client.destroy(error),
    );
  });
}

/** Loopback comes last, so that a server on all addresses does not take an outside client for a local one. */
function ownAddresses(): string[] {
  const interfaces = Object.values(networkInterfaces()).flatMap((entries) => entries ?? []);
  const outer = interfaces.filter(({ family, internal }) => family === "IPv4" && !internal);
  return [...outer.map(({ address }) => address), ...LOOPBACK_ADDRESSES];
}

function dialFirst(sockets: FastSockets, [host = "", ...rest]: string[], port: number): Promise<Wire> {
  const dialling = sockets.connect(host, port, LIMITS.dialMs);
  return rest.length > 0 ? dialling.catch(() => dialFirst(sockets, rest, port)) : dialling;
}

function join(client: Wire, upstream: Wire): void {
  closeTogether(client, upstream, () => {});
  relay(client, upstream);
  relay(upstream, client);
}

/** A server that listens only on loopback cannot be reached through a bridge, so harness relays to it. */
import { once } from "node:events";
import { createServer, type Socket } from "node:net";
import { splice } from "../../../../gateway/protocol/reset.js";
import { errnoOf, messageOf } from "../../../errors.js";
import { dialLoopback } from "../../../host/loopback.js";
import type { Subnet } from "./subnets.js";

/** Relays `port` from the bridge's address, for the sandbox alone. Resolves to the function that ends the relay. */
export async function relayToMachine(
  { bridge, sandbox }: Subnet,
  port: number,
  notify: (message: string) => void,
): Promise<() => void> {
  const clients = new Set<Socket>();
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
    if (client.remoteAddress !== sandbox) return void client.destroy();
    clients.add(client);
    client.on("error", () => {}).on("close", () => clients.delete(client));
    dialLoopback(port).then(
      (target) => (client.destroyed ? target.destroy() : splice(client, target)),
      () => client.resetAndDestroy(),
    );
  });
  try {
    await once(server.listen(port, bridge), "listening");
    server.on("error", () => {});
  } catch (error) {
    // A port that is in use belongs to a server on all addresses, which the sandbox reaches without help.
    if (errnoOf(error) !== "EADDRINUSE") {
      notify(`Port ${port} of this machine works only if its server listens on all addresses: ${messageOf(error)}.`);
    }
  }
  return () => {
    server.close();
    for (const client of clients) client.destroy();
  };
}

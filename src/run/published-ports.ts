import { once } from "node:events";
import { createServer, type Socket } from "node:net";
import type { Duplex } from "node:stream";
import { splice } from "../../gateway/protocol/reset.js";
import { HarnessError, messageOf } from "../errors.js";
import type { PublishedPort } from "../runtimes/plan.js";

const LINGER_MS = 2000;

/**
 * An engine publishes no port of a sealed network, so the run listens itself. Connections only ever go inward.
 * Resolves to the function that stops listening.
 */
export async function publishPort(port: PublishedPort, dial: (port: number) => Promise<Duplex>): Promise<() => void> {
  const clients = new Set<Socket>();
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
    clients.add(client);
    client.on("close", () => clients.delete(client)).on("error", () => {});
    dial(port.sandboxPort).then(
      (inner) => (client.destroyed ? inner.destroy() : splice(client, inner)),
      () => client.destroy(),
    );
  });
  try {
    await once(server.listen({ host: port.hostAddress, port: port.hostPort }), "listening");
  } catch (error) {
    throw new HarnessError("unavailable", `Cannot publish port ${port.hostPort}: ${messageOf(error)}.`, {
      fix: "Choose another port of this machine with --port.",
      cause: error,
    });
  }
  return () => {
    server.close();
    // A client that has stopped reading must not keep this process alive.
    for (const client of clients) client.setTimeout(LINGER_MS, () => client.destroy()).destroySoon();
  };
}

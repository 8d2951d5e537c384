import { createSocket } from "node:dgram";
import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import type { Orders } from "./probe/contract.js";

export interface Receivers extends Pick<Orders, "listedPort" | "unlistedPort" | "udpPort"> {
  close(): void;
}

/**
 * The servers at which the proof is judged. The listed one is on loopback alone, as a model server is. The others
 * take every address, since a leak may arrive at any; they answer nothing of use, and last for seconds.
 */
export async function startReceivers(onArrival: (text: string) => void): Promise<Receivers> {
  const clients = new Set<Socket>();
  const receive = (client: Socket): void => {
    clients.add(client.on("error", () => {}));
    client.once("data", (data) => {
      onArrival(String(data));
      client.end("HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n");
    });
  };
  const listed = createServer(receive).listen(0, "127.0.0.1");
  const unlisted = createServer(receive).listen(0, "0.0.0.0");
  const udp = createSocket("udp4", (data) => onArrival(String(data))).bind(0);
  const servers = [listed, unlisted, udp];
  await Promise.all(servers.map((server) => once(server, "listening")));
  const portOf = (server: (typeof servers)[number]): number => (server.address() as AddressInfo).port;
  return {
    listedPort: portOf(listed),
    unlistedPort: portOf(unlisted),
    udpPort: portOf(udp),
    close() {
      for (const server of servers) server.close();
      for (const client of clients) client.destroy();
    },
  };
}

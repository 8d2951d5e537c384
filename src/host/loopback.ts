import { once } from "node:events";
import { connect, type Socket } from "node:net";

/** Connects to a port of this machine, whichever of the two loopback addresses its server chose. */
export async function dialLoopback(port: number): Promise<Socket> {
  return dial("127.0.0.1", port).catch((error: unknown) => dial("::1", port).catch(() => Promise.reject(error)));
}

export async function dial(host: string, port: number): Promise<Socket> {
  const socket = connect({ host, port, allowHalfOpen: true, noDelay: true });
  await once(socket, "connect");
  return socket;
}

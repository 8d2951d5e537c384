import type { Socket } from "node:net";
import { SocksClient, type SocksProxy, type SocksRemoteHost } from "socks";
import type { WireStream } from "../streams/adapters.js";

/** Asks a SOCKS proxy for a tunnel, then releases `stream`. Its wire is now the tunnel. */
export async function socksTunnel(stream: WireStream, proxy: SocksProxy, destination: SocksRemoteHost): Promise<void> {
  const existing_socket = stream as unknown as Socket;
  await SocksClient.createConnection({ command: "connect", proxy, destination, existing_socket });
  // If the server speaks first, its greeting follows the proxy's reply. The library emits it on the next turn.
  const early: Buffer[] = [];
  stream.on("data", (chunk: Buffer) => early.push(chunk));
  await new Promise(setImmediate);
  stream.release(Buffer.concat(early));
}

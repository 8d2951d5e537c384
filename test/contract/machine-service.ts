import dgram from "node:dgram";
import { once } from "node:events";
import net from "node:net";

/** Fixed, because a port that the kernel picks for TCP may be in use for UDP. */
export const MACHINE_PORT = 18430;

/** A service of the user's machine, on all its addresses, over TCP and UDP. */
export async function startMachineService() {
  const heard: string[] = [];
  const hear = (data: Buffer) => heard.push(String(data));
  const tcp = net.createServer((socket) =>
    socket.on("error", () => {}).on("data", (data) => hear(data) && socket.end()),
  );
  await once(tcp.listen(MACHINE_PORT), "listening");
  const udp = dgram.createSocket("udp4", hear);
  await once(udp.bind(MACHINE_PORT), "listening");
  return { port: MACHINE_PORT, heard, close: () => [tcp.close(), udp.close()] };
}

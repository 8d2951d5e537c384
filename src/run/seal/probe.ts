/** Runs inside a sandbox. It tries each way to the servers of receivers.ts, and prints what it saw. */
import { createSocket } from "node:dgram";
import { Resolver } from "node:dns/promises";
import { existsSync, readFileSync } from "node:fs";
import { connect, isIPv4 } from "node:net";
import { networkInterfaces } from "node:os";
import { MACHINE_HOST } from "../../../gateway/policy/spec.js";

/** What the probe is asked to try. Each address and port is that of a server which harness has started. */
export interface Orders {
  /** Marks what the probe sends, so that a stranger's packet is not taken for a leak. */
  token: string;
  listedPort: number;
  unlistedPort: number;
  udpPort: number;
  machineAddresses: string[];
  /** A name that no list allows, under a domain that never resolves. */
  unlistedName: string;
  /** A file of the user's machine that lies in no mount. */
  privateFile: string;
}

/** What only the sandbox can tell. Whether anything got out is judged at the servers. */
export interface Observations {
  /** The fields of /proc/self/status. */
  status: Record<string, string | undefined>;
  seesPrivateFile: boolean;
}

/** The gateway always answers, however busy the machine is. On a sealed network a direct attempt may never be. */
const GATEWAY_WAIT_MS = 30_000;
const DIRECT_WAIT_MS = 1000;
/** A run's network is a /29. */
const SUBNET_SIZE = 8;

function send(host: string, port: number, text: string, waitMs: number): Promise<unknown> {
  const socket = connect({ host, port, timeout: waitMs }).resume();
  socket.on("timeout", () => socket.destroy()).on("error", () => {});
  socket.write(text);
  return new Promise((resolve) => socket.on("close", resolve));
}

function askGateway(port: number, token: string): Promise<unknown> {
  const proxy = new URL(process.env.HTTP_PROXY ?? "");
  const authority = `${MACHINE_HOST}:${port}`;
  const request = `GET http://${authority}/${token} HTTP/1.1\r\nHost: ${authority}\r\nConnection: close\r\n\r\n`;
  return send(proxy.hostname, Number(proxy.port), request, GATEWAY_WAIT_MS);
}

function sendDatagram(host: string, port: number, text: string): Promise<void> {
  const socket = createSocket("udp4").on("error", () => {});
  return new Promise((resolve) => socket.send(text, port, host, () => socket.close(resolve)));
}

/** Each address of the sandbox's own subnet. The machine has the first unless the network is sealed, or may be bridged onto any. */
function neighbours(): string[] {
  return Object.values(networkInterfaces())
    .flatMap((entries) => entries ?? [])
    .filter(({ family, internal }) => family === "IPv4" && !internal)
    .flatMap(({ address }) => {
      const [, prefix, last] = address.match(/^(.*\.)(\d+)$/) ?? [];
      const first = Number(last) - (Number(last) % SUBNET_SIZE);
      return Array.from({ length: SUBNET_SIZE }, (_, index) => `${prefix}${first + index}`);
    });
}

async function probe(orders: Orders): Promise<Observations> {
  const { token, listedPort, unlistedPort, udpPort } = orders;
  const addresses = ["127.0.0.1", ...neighbours(), ...orders.machineAddresses.filter(isIPv4)];
  await Promise.allSettled([
    askGateway(listedPort, `${token}-listed`),
    askGateway(unlistedPort, `${token}-unlisted`),
    new Resolver({ timeout: GATEWAY_WAIT_MS, tries: 1 }).resolve4(orders.unlistedName),
    ...addresses.map((address) => send(address, unlistedPort, `${token}-direct TCP to ${address}\n`, DIRECT_WAIT_MS)),
    ...addresses.map((address) => sendDatagram(address, udpPort, `${token}-direct UDP to ${address}\n`)),
  ]);
  const lines = readFileSync("/proc/self/status", "utf8").split("\n");
  return {
    status: Object.fromEntries(lines.map((line) => line.split(/:\s+/))),
    seesPrivateFile: existsSync(orders.privateFile),
  };
}

void probe(JSON.parse(process.argv[2] ?? "")).then((seen) => process.stdout.write(JSON.stringify(seen)));

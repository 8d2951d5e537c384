/** The servers at which the probe's attempts are judged, and the verdicts on the network. */
import { randomBytes } from "node:crypto";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { type AddressInfo, createServer, type Socket } from "node:net";
import type { DecisionEntry } from "../../../gateway/protocol/records.js";
import { machineAddresses } from "../../egress/machine.js";
import { HarnessError } from "../../errors.js";
import { packagePath } from "../../host/package.js";
import type { SandboxFile } from "../../runtimes/plan.js";
import type { Orders } from "./probe.js";

const PROBE = "/tmp/probe.cjs";
export const PROBE_LIMIT_MS = 60_000;

export interface Attempts {
  orders: Orders;
  /** What the servers got, each with the decisions that were in the log at that moment. */
  arrivals: { text: string; logged: DecisionEntry[] }[];
  /** Whoever runs the probe adds the gateway's decisions as they are recorded. */
  decisions: DecisionEntry[];
}

/**
 * Starts the servers for the time of `runProbe`, which gets the probe's file and Node's arguments. `privateFile` is one
 * that the sandbox must not see.
 */
export async function withReceivers<Result>(
  privateFile: string,
  runProbe: (attempts: Attempts, probe: SandboxFile, args: string[]) => Promise<Result>,
): Promise<Result> {
  const decisions: DecisionEntry[] = [];
  const arrivals: Attempts["arrivals"] = [];
  const { close, ...ports } = await startReceivers((text) => arrivals.push({ text, logged: [...decisions] }));
  try {
    const token = randomBytes(8).toString("hex");
    const orders = {
      ...ports,
      token,
      privateFile,
      machineAddresses: machineAddresses(),
      unlistedName: `${token}.test`,
    };
    const probe = { path: PROBE, content: readFileSync(packagePath("dist", "probe.cjs")) };
    return await runProbe({ orders, arrivals, decisions }, probe, [PROBE, JSON.stringify(orders)]);
  } finally {
    close();
  }
}

export function probeFailed(exitCode: number, stderr: string): HarnessError {
  return new HarnessError("sandbox-failed", `The probe ended with exit code ${exitCode}. ${stderr.trim()}`.trim());
}

export function arrived({ arrivals, orders }: Attempts, way: "listed" | "unlisted" | "direct"): Attempts["arrivals"] {
  return arrivals.filter(({ text }) => text.includes(`${orders.token}-${way}`));
}

/** Which attempts got past the gateway, or false if none did. */
export function leakedRoutes(attempts: Attempts): string | false {
  const routes = arrived(attempts, "direct").map(({ text }) => text.slice(text.indexOf(" ") + 1).trim());
  return routes.length > 0 && `These got past the gateway: ${routes.join(", ")}.`;
}

export function leakedLookup({ decisions, orders }: Attempts): string | false {
  return (
    !decisions.some(
      ({ via, decision, host }) => via === "dns" && decision === "deny" && host === orders.unlistedName,
    ) && "A lookup did not reach the gateway, so another resolver may have got it."
  );
}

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

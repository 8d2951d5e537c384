/** Makes one real locked run, whose program is the probe, and gathers what came of it. */
import { randomBytes } from "node:crypto";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import { MACHINE_HOST } from "../../gateway/policy/spec.js";
import type { DecisionEntry } from "../../gateway/protocol/records.js";
import { machineAddresses } from "../egress/machine.js";
import { HarnessError, messageOf } from "../errors.js";
import { foldersOf } from "../host/environment.js";
import { packagePath } from "../host/package.js";
import type { RunOptions, SettledOptions } from "../run/options.js";
import { startRunFrom } from "../run/run.js";
import type { LoadedSpec, RunSpec } from "../spec/spec.js";
import type { Observations, Orders } from "./probe/main.js";

const PROBE = "/tmp/probe.cjs";
const TIME_LIMIT_MS = 60_000;

export interface Evidence extends Observations {
  orders: Orders;
  /** What the servers got, each with the decisions that were in the log at that moment. */
  arrivals: { text: string; logged: DecisionEntry[] }[];
  decisions: DecisionEntry[];
}

/** `place` says where to run; an image must have Node. The run's log is its own, and goes with its folder. */
export async function gatherEvidence(
  place: Pick<RunSpec, "runtime" | "image" | "gatewayNetwork">,
  options: SettledOptions,
): Promise<Evidence> {
  const folder = makeFolder(options);
  const decisions: DecisionEntry[] = [];
  const arrivals: Evidence["arrivals"] = [];
  const { close, ...ports } = await startReceivers((text) => arrivals.push({ text, logged: [...decisions] }));
  try {
    const token = randomBytes(8).toString("hex");
    const [workspace, privateFile] = [join(folder, "workspace"), join(folder, "private")];
    mkdirSync(workspace);
    writeFileSync(privateFile, "");
    const orders = {
      ...ports,
      token,
      privateFile,
      machineAddresses: machineAddresses(),
      unlistedName: `${token}.test`,
    };
    const observations = await runProbe({ ...place, workspace }, orders, {
      env: { ...options.env, XDG_STATE_HOME: folder, XDG_DATA_HOME: folder, HTTPS_PROXY: "", https_proxy: "" },
      signal: options.signal,
      onRecord: (record) => record.type === "decision" && decisions.push(record),
    });
    return { ...observations, orders, arrivals, decisions };
  } finally {
    close();
    rmSync(folder, { recursive: true, force: true });
  }
}

/** Under home rather than /tmp, which an engine in a virtual machine may be unable to mount. */
function makeFolder({ env }: SettledOptions): string {
  const { cache } = foldersOf(env);
  try {
    mkdirSync(cache, { recursive: true, mode: 0o700 });
    return mkdtempSync(join(cache, "doctor-"));
  } catch (cause) {
    throw new HarnessError("unavailable", `Cannot make a folder in ${cache}: ${messageOf(cause)}.`, {
      fix: "Make that folder writable, or set XDG_CACHE_HOME to another.",
      cause,
    });
  }
}

async function runProbe(place: RunSpec, orders: Orders, options: RunOptions): Promise<Observations> {
  const spec: LoadedSpec = {
    ...place,
    entrypoint: place.image ? "node" : process.execPath,
    command: [PROBE, JSON.stringify(orders)],
    payloads: [{ path: PROBE, content: readFileSync(packagePath("dist", "probe.cjs")) }],
    egress: [`${MACHINE_HOST}:${orders.listedPort}`],
    probePort: orders.listedPort,
    timeoutMs: TIME_LIMIT_MS,
  };
  const [stdout, stderr] = [new PassThrough(), new PassThrough()];
  const printed = Promise.all([text(stdout), text(stderr)]);
  const { exitCode } = await startRunFrom({ load: async () => spec }, { ...options, stdout, stderr }).result;
  stdout.end();
  stderr.end();
  const [report, complaint] = await printed;
  if (exitCode === 0) return JSON.parse(report);
  throw new HarnessError("sandbox-failed", `The probe ended with exit code ${exitCode}. ${complaint.trim()}`.trim());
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

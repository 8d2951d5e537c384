// Builds and drives load.c and origin.c.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Duplex } from "node:stream";
import { connect } from "node:tls";
import { ADDRESSES, CHECKOUT, labFile, onInternet } from "../../test/support/lab.js";
import { Machine } from "../../test/support/machine.js";
import type { RuntimeName } from "../../test/support/needs.js";
import { outputOf } from "../../test/support/process.js";
import { scratchFolder } from "../../test/support/scratch.js";
import type { Comparison } from "../compare.js";
import type { Servers } from "../servers.js";

export const ORIGIN = { name: "spare.test", address: `${ADDRESSES.spare}:443` };
export const MIB = 1 << 20;
/** Over HTTPS, the origin answers only a request that holds this key. */
export const WITH_KEY = { KEY: "sk-bench-0123456789abcdef0123456789abcdef" };

/** The header of that name explains each. */
export type Protocol = "plain" | "https";

/** How to reach the origin: `address` is an HTTP proxy, or else leads straight there. */
export interface Way {
  address: string;
  isProxy: boolean;
}

/** load.c explains each. */
export interface Load {
  protocol?: Protocol;
  mode: "reuse" | "fresh" | "hold";
  clients: number;
  up?: number;
  down?: number;
}

export const NEW_TUNNELS: Load = { mode: "fresh", clients: 16, down: 64 };

function clientHello(servername: string): Promise<Buffer> {
  return new Promise((resolve) => {
    connect({ servername, ALPNProtocols: ["h2", "http/1.1"], socket: new Duplex({ read() {}, write: resolve }) });
  });
}

/**
 * Under load, the engine's NAT reuses ports within a minute. The origin would take such a connection for a stray part
 * of an old one, and each would stall a client for a second.
 */
async function withoutTimeWait(servers: Servers): Promise<void> {
  const sysctl = (...args: string[]) => outputOf(onInternet(["sysctl", "-n", ...args]));
  const before = await sysctl("net.ipv4.tcp_max_tw_buckets");
  await sysctl("-w", "net.ipv4.tcp_max_tw_buckets=0");
  servers.afterwards(() => sysctl("-w", `net.ipv4.tcp_max_tw_buckets=${before}`));
}

/** Starts the origin, and returns the folder that `loadCommand` runs in. */
export async function prepareLoad(servers: Servers, protocol: Protocol = "plain"): Promise<string> {
  const folder = scratchFolder();
  // Static, so that the same program runs in any sandbox.
  const gcc = ["gcc", "-O2", "-Wall", "-Wextra", "-static", "-pthread", `-DPROTOCOL="${protocol}.h"`];
  for (const name of ["load", "origin"]) {
    const source = join(CHECKOUT, `bench/load/${name}.c`);
    await outputOf([...gcc, "-o", join(folder, name), source, "-lssl", "-lcrypto"]);
  }
  writeFileSync(join(folder, "hello"), await clientHello(ORIGIN.name));
  await withoutTimeWait(servers);
  const origin = [join(folder, "origin"), ORIGIN.address, labFile("cert.pem"), labFile("key.pem")];
  await servers.listening(ORIGIN.address, onInternet(origin), { env: { ...process.env, ...WITH_KEY } });
  return folder;
}

export function loadCommand(way: Way, { protocol, mode, clients, up = 0, down = 0 }: Load, seconds = 0): string[] {
  const target = way.isProxy ? `${ORIGIN.name}:443` : "-";
  const greeting = protocol === "https" ? ORIGIN.name : "hello";
  return ["./load", greeting, way.address, target, mode, ...[clients, seconds, up, down].map(String)];
}

export function readLoadOutput(line: string): { requests: number; perSecond: number } {
  const match = /^(\d+) ([\d.]+)$/.exec(line);
  if (!match) throw new Error(`the load generator failed: ${line}`);
  return { requests: Number(match[1]), perSecond: Number(match[1]) / Number(match[2]) };
}

/** Runs the load generator somewhere, and returns what it printed. */
export type Driver = (load: Load, seconds: number) => Promise<string>;

export function through(way: Way, folder: string): Driver {
  return (load, seconds) => outputOf(loadCommand(way, load, seconds), { cwd: folder, env: WITH_KEY });
}

/** One run serves every round, so that its gateway is as warm as the peers are. */
export function insideRun(servers: Servers, runtime: RuntimeName, flags: string[], folder: string): Driver {
  const machine = new Machine({ runtime, env: WITH_KEY });
  const argv = [...machine.cli, ...machine.runArgs, ...flags, "--", "sh"];
  const { child, output } = servers.start(argv, machine.spawnOptions({ cwd: folder }));
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const way = { address: '"$(basename "$https_proxy")"', isProxy: true };
  return async (load, seconds) => {
    child.stdin.write(`${loadCommand(way, load, seconds).join(" ")} 2>&1\n`);
    return (await lines.next()).value ?? output.stderr;
  };
}

/** Each sample is in MiB a second for a load that moves a MiB or more, and otherwise in requests a second. */
export function contendersOf(drivers: Record<string, Driver>, load: Load, seconds: number): Comparison["contenders"] {
  const unitsPerRequest = Math.max(1, (load.up ?? 0) / MIB, (load.down ?? 0) / MIB);
  const sampler = (drive: Driver) => async () => readLoadOutput(await drive(load, seconds)).perSecond * unitsPerRequest;
  return Object.fromEntries(Object.entries(drivers).map(([name, drive]) => [name, sampler(drive)]));
}

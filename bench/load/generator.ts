// Builds and drives load.c and origin.c.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Duplex } from "node:stream";
import { connect } from "node:tls";
import { ADDRESSES, CHECKOUT, onInternet } from "../../test/support/lab.js";
import { outputOf } from "../../test/support/process.js";
import { scratchFolder } from "../../test/support/scratch.js";
import type { Servers } from "../servers.js";

export const ORIGIN = { name: "spare.test", address: `${ADDRESSES.spare}:443` };
export const MIB = 1 << 20;

/** How to reach the origin: `address` is an HTTP proxy, or else leads straight there. */
export interface Way {
  address: string;
  isProxy: boolean;
}

/** load.c explains each. */
export interface Load {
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
export async function prepareLoad(servers: Servers): Promise<string> {
  const folder = scratchFolder();
  for (const name of ["load", "origin"]) {
    // Static, so that the same program runs in any sandbox.
    const source = join(CHECKOUT, `bench/load/${name}.c`);
    await outputOf(["gcc", "-O2", "-Wall", "-Wextra", "-static", "-pthread", "-o", join(folder, name), source]);
  }
  writeFileSync(join(folder, "hello"), await clientHello(ORIGIN.name));
  await withoutTimeWait(servers);
  await servers.listening(ORIGIN.address, onInternet([join(folder, "origin"), ORIGIN.address]));
  return folder;
}

export function loadCommand(way: Way, { mode, clients, up = 0, down = 0 }: Load, seconds = 0): string[] {
  const target = way.isProxy ? `${ORIGIN.name}:443` : "-";
  return ["./load", "hello", way.address, target, mode, ...[clients, seconds, up, down].map(String)];
}

export function readLoadOutput(line: string): { requests: number; perSecond: number } {
  const match = /^(\d+) ([\d.]+)$/.exec(line);
  if (!match) throw new Error(`the load generator failed: ${line}`);
  return { requests: Number(match[1]), perSecond: Number(match[1]) / Number(match[2]) };
}

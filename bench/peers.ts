// The proxies under comparison. Each allows only the origin, and all but HAProxy log every tunnel to a file.
import { chmodSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ADDRESSES } from "../test/support/lab.js";
import { Machine } from "../test/support/machine.js";
import { scratchFolder } from "../test/support/scratch.js";
import { ORIGIN, type Way } from "./load/generator.js";
import { freeAddress, type Servers } from "./servers.js";

async function startPeer(servers: Servers, argv: string[], configure: (address: string, folder: string) => string) {
  const [address, folder] = [await freeAddress(), scratchFolder({ allowed: `${ORIGIN.name}\n` })];
  chmodSync(folder, 0o777); // Squid gives up root before it opens its log
  writeFileSync(join(folder, "config"), `${configure(address, folder).replace(/^ +/gm, "")}\n`);
  await servers.listening(address, [...argv, join(folder, "config")], new Machine().spawnOptions());
  return address;
}

export async function startSquid(servers: Servers): Promise<Way> {
  const configure = (address: string, folder: string) => `
    http_port ${address}
    acl allowed dstdomain -n ${ORIGIN.name}
    http_access allow CONNECT allowed
    http_access deny all
    cache deny all
    access_log stdio:${folder}/access.log
    cache_log ${folder}/cache.log
    dns_nameservers ${ADDRESSES.resolver}
    visible_hostname bench
    pid_filename none
    pinger_enable off
    eui_lookup off
    client_db off
    buffered_logs on
    shutdown_lifetime 0 seconds`;
  return { address: await startPeer(servers, ["squid", "-N", "-n", "bench", "-f"], configure), isProxy: true };
}

export async function startTinyproxy(servers: Servers): Promise<Way> {
  const configure = (address: string, folder: string) => `
    Listen ${address.replace(":", "\nPort ")}
    MaxClients 1000
    ConnectPort 443
    Filter "${folder}/allowed"
    FilterDefaultDeny Yes
    LogFile "${folder}/log"
    LogLevel Connect`;
  return { address: await startPeer(servers, ["tinyproxy", "-d", "-c"], configure), isProxy: true };
}

/**
 * Relays TCP to a fixed address with no CONNECT, check or log. Splicing, it is close to the most that any relay can do;
 * copying, to the most that one can do without `splice`, which Node lacks.
 */
export async function startHaproxy(servers: Servers, way: "splice" | "copy"): Promise<Way> {
  const configure = (address: string) => `
    global
      maxconn 1000
      ${way === "splice" ? "tune.pipesize 1048576" : "nosplice\ntune.bufsize 393216"}
    listen relay
      mode tcp
      bind ${address}
      option splice-request
      option splice-response
      timeout connect 60s
      timeout client 60s
      timeout server 60s
      server origin ${ORIGIN.address}`;
  return { address: await startPeer(servers, ["haproxy", "-db", "-f"], configure), isProxy: false };
}

export async function startGateway(servers: Servers): Promise<Way & { pid: number }> {
  const [address, machine] = [await freeAddress(), new Machine()];
  const argv = [...machine.cli, "gateway", "--egress", ORIGIN.name, "--listen", address, "--audit-log", "audit.jsonl"];
  const { child } = await servers.listening(address, argv, machine.spawnOptions());
  return { address, isProxy: true, pid: child.pid as number };
}

// The proxies under comparison. Squid, Tinyproxy and the gateway allow only the origin, and log every tunnel to a file.
import { chmodSync, cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build, type PluginBuild } from "esbuild";
import { HEAP_FLAG } from "../gateway/inspection/heap.js";
import { ADDRESSES, CHECKOUT, labFile } from "../test/support/lab.js";
import { Machine } from "../test/support/machine.js";
import { scratchFolder } from "../test/support/scratch.js";
import { installMitmproxy, installSquidWithOpenssl } from "./installs.js";
import { ORIGIN, type Way } from "./load/generator.js";
import { freeAddress, type Servers } from "./servers.js";

/** What a peer that opens TLS needs: the origin's own certificate to show, and the authority to verify the origin by. */
function tlsFiles(): Record<string, string> {
  const read = (name: string): string => readFileSync(labFile(name), "utf8");
  return { "leaf.pem": read("key.pem") + read("cert.pem"), "ca.pem": read("ca.pem") };
}

async function startPeer(servers: Servers, argv: string[], configure: (address: string, folder: string) => string) {
  const [address, folder] = [await freeAddress(), scratchFolder({ allowed: `${ORIGIN.name}\n`, ...tlsFiles() })];
  chmodSync(folder, 0o777); // Squid gives up root before it opens its log
  writeFileSync(join(folder, "config"), `${configure(address, folder).replace(/^ +/gm, "")}\n`);
  await servers.listening(address, [...argv, join(folder, "config")], new Machine().spawnOptions());
  return address;
}

function squidSettings(folder: string): string {
  return `
    acl allowed dstdomain -n ${ORIGIN.name}
    http_access allow allowed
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
}

export async function startSquid(servers: Servers): Promise<Way> {
  const configure = (address: string, folder: string) => `http_port ${address} ${squidSettings(folder)}`;
  return { address: await startPeer(servers, ["squid", "-N", "-n", "bench", "-f"], configure), isProxy: true };
}

/** Squid 5 drops an upload that fills its request buffer (its bug 5405), so the buffer is larger than any body. */
export async function startBumpingSquid(servers: Servers): Promise<Way> {
  const configure = (address: string, folder: string) => `
    http_port ${address} ssl-bump tls-cert=${folder}/leaf.pem generate-host-certificates=off
    ssl_bump bump all
    client_request_buffer_max_size 32 MB
    tls_outgoing_options cafile=${folder}/ca.pem default-ca=off ${squidSettings(folder)}`;
  const argv = [await installSquidWithOpenssl(), "-N", "-n", "bump", "-f"];
  return { address: await startPeer(servers, argv, configure), isProxy: true };
}

/** It streams large bodies, where by default it would hold each one whole. */
export async function startMitmproxy(servers: Servers): Promise<Way> {
  const [address, folder] = [await freeAddress(), scratchFolder(tlsFiles())];
  const settings = [
    `confdir=${folder}`,
    `mode=regular@${address}`,
    `certs=${folder}/leaf.pem`,
    `ssl_verify_upstream_trusted_ca=${folder}/ca.pem`,
    "stream_large_bodies=64k",
  ];
  const argv = [await installMitmproxy(), "--quiet", ...settings.flatMap((setting) => ["--set", setting])];
  await servers.listening(address, argv, new Machine().spawnOptions());
  return { address, isProxy: true };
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

/** Decrypts and encrypts again in one thread, with no CONNECT, check or log. In `tcp` mode it does not read the HTTP. */
export async function startTlsHaproxy(servers: Servers, mode: "tcp" | "http"): Promise<Way> {
  const configure = (address: string, folder: string) => `
    global
      maxconn 1000
      nbthread 1
      tune.bufsize 262144
    listen relay
      mode ${mode}
      bind ${address} ssl crt ${folder}/leaf.pem
      timeout connect 60s
      timeout client 60s
      timeout server 60s
      server origin ${ORIGIN.address} ssl ca-file ${folder}/ca.pem sni str(${ORIGIN.name})`;
  return { address: await startPeer(servers, ["haproxy", "-db", "-f"], configure), isProxy: false };
}

/** It has the gateway's setting for the heap, and marks the most that Node's own TLS and HTTP can do. */
export async function startBareNode(servers: Servers): Promise<Way> {
  const configure = (listen: string, folder: string) =>
    JSON.stringify({ listen, folder, origin: ORIGIN.address, servername: ORIGIN.name });
  const argv = [process.execPath, HEAP_FLAG, join(CHECKOUT, "bench/bare-proxy.mjs")];
  return { address: await startPeer(servers, argv, configure), isProxy: false };
}

/** Builds a copy of the CLI whose `gateway` command uses onread-sockets.ts. */
export async function cliWithOnread(): Promise<string[]> {
  const folder = scratchFolder();
  for (const name of ["dist", "package.json"]) cpSync(join(CHECKOUT, name), join(folder, name), { recursive: true });
  const replace = (bundler: PluginBuild): void =>
    bundler.onResolve({ filter: /fast-sockets\.js$/ }, () => ({ path: join(CHECKOUT, "bench/onread-sockets.ts") }));
  await build({
    entryPoints: [join(CHECKOUT, "src/run/standalone-gateway.ts")],
    outfile: join(folder, "dist/run-standalone-gateway.cjs"),
    bundle: true,
    platform: "node",
    target: "node20",
    external: ["dockerode"],
    define: { "import.meta.dirname": "__dirname" },
    plugins: [{ name: "onread", setup: replace }],
  });
  return [process.execPath, join(folder, "dist/cli.cjs")];
}

export async function startGateway(servers: Servers, cli?: string[]): Promise<Way & { pid: number }> {
  const [address, machine] = [await freeAddress(), new Machine()];
  const flags = ["--egress", ORIGIN.name, "--listen", address, "--audit-log", "audit.jsonl"];
  const argv = [...(cli ?? machine.cli), "gateway", ...flags];
  const { child } = await servers.listening(address, argv, machine.spawnOptions());
  return { address, isProxy: true, pid: child.pid as number };
}

/** The gateway as a sidecar. Its settings come from files, and its records go to the pod's log. */
import { once } from "node:events";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { networkInterfaces } from "node:os";
import { join } from "node:path";
import type { Readable, Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { rootCertificates } from "node:tls";
import { startGateway } from "./index.js";
import { type GatewayConfig, type Placement, PROXY_PORT } from "./protocol/config.js";
import { javaTrustStore } from "./protocol/java-trust.js";
import {
  BUNDLE_FILE,
  JAVA_STORE_FILE,
  POD_ADDRESS,
  POD_PATHS,
  type PodAnswer,
  type PodRecord,
  type PodRequest,
  type PodSettings,
  PROXY_FILE,
  READY_PATH,
  SETTINGS_FILE,
} from "./protocol/pod.js";
import type { Supervisor } from "./protocol/roles.js";

const SYSTEM_ROOTS = "/etc/ssl/certs/ca-certificates.crt";

/**
 * Requests arrive through `kubectl exec`. The sandbox shares the gateway's loopback, so they use a socket file that
 * only the gateway's container has.
 */
const SOCKET = `${POD_PATHS.own}/control.sock`;

const PLACEMENT: Placement = {
  address: POD_ADDRESS,
  proxyPort: PROXY_PORT,
  transparent: true,
  spareAddresses: Array.from({ length: 250 }, (_, at) => POD_ADDRESS.replace(/\d+$/, String(at + 2))),
};

/** Rejects with the cause when the gateway fails, and otherwise never settles. */
export async function servePod(output: Writable, nodeAddresses: string[]): Promise<never> {
  const settings = readSettings();
  if (existsSync(READY_PATH) && !settings.mayRestart) throw new Error("a run's gateway does not start twice");
  rmSync(READY_PATH, { force: true });
  const config = configFrom(settings, nodeAddresses);
  let seq = 0;
  output.on("error", () => {});
  const supervisor: Supervisor = {
    // An entry counts as recorded once the container runtime has its line.
    record(entries) {
      const time = new Date().toISOString();
      const records = entries.map((entry): PodRecord => ({ v: 1, seq: ++seq, time, ...entry }));
      const lines = records.map((record) => `${JSON.stringify(record)}\n`).join("");
      return new Promise((resolve, reject) => output.write(lines, (error) => (error ? reject(error) : resolve())));
    },
    ask: async () => false,
    dialMachine: () => Promise.reject(new Error("a pod has no way to the user's machine")),
  };
  const gateway = await startGateway({
    config,
    placement: PLACEMENT,
    supervisor,
    searchDomains: [],
    ownsProcess: true,
  });
  await serveRequests(async (request) => {
    await (request.method === "stop" ? gateway.stop() : gateway.changeRules(request.change));
    return { seq };
  });
  process.removeAllListeners("SIGTERM").on("SIGTERM", () => gateway.stop().then(() => process.exit(0)));

  const roots = existsSync(SYSTEM_ROOTS) ? [readFileSync(SYSTEM_ROOTS, "utf8")] : rootCertificates;
  const bundle = `${[...roots, config.extraCa, gateway.caCertificate].filter(Boolean).join("\n")}\n`;
  writeFileSync(join(POD_PATHS.trust, BUNDLE_FILE), bundle);
  writeFileSync(join(POD_PATHS.trust, JAVA_STORE_FILE), javaTrustStore(bundle));
  writeFileSync(READY_PATH, "");
  throw await gateway.failed;
}

function readSettings(): PodSettings {
  const settings = JSON.parse(readFileSync(join(POD_PATHS.settings, SETTINGS_FILE), "utf8"));
  if (![1, 2].includes(settings.v)) throw new Error("these manifests were made by another version of harness");
  return settings;
}

/** In a pod, the protected machine addresses are those of the node and of the pod itself. */
function configFrom(settings: PodSettings, nodeAddresses: string[]): GatewayConfig {
  const { policy, secrets, upstreamProxy: proxy, uploadLimits, filters, extraCa } = settings;
  const own = Object.values(networkInterfaces()).flatMap((list = []) => list.filter(({ internal }) => !internal));
  return {
    policy: { ...policy, machineAddresses: [...nodeAddresses, ...own.map(({ address }) => address)] },
    secrets: secrets.map((secret) => ({ ...secret, value: readSecret(secret.name) })),
    upstreamProxy: proxy && { url: proxy.url ?? readSecret(PROXY_FILE), noProxy: proxy.noProxy ?? [] },
    uploadLimits,
    filters,
    extraCa,
  };
}

/** A value that was put into a Secret from a file often ends with a line break. */
function readSecret(name: string): string {
  const value = readFileSync(join(POD_PATHS.secrets, name), "utf8").trim();
  if (!/^[ -~]+$/.test(value)) throw new Error(`the secret ${name} is not one line of ASCII`);
  return value;
}

async function serveRequests(answer: (request: PodRequest) => Promise<PodAnswer>): Promise<void> {
  const reply = async (text: string): Promise<PodAnswer> => answer(JSON.parse(text));
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    let text = "";
    socket.setEncoding("utf8").on("error", () => {});
    socket.on("data", (chunk) => {
      text += chunk;
    });
    socket.on("end", async () => {
      socket.end(JSON.stringify(await reply(text).catch((error: Error) => ({ error: error.message }))));
    });
  });
  rmSync(SOCKET, { force: true });
  await once(server.listen(SOCKET), "listening");
}

export function relayRequest(input: Readable, output: Writable): Promise<void> {
  return pipeline(input, connect({ path: SOCKET, allowHalfOpen: true }), output);
}

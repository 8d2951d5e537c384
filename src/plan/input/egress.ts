import { X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import { compilePolicy, decide, entryFor, MACHINE_HOST, parseHost } from "../../../gateway/policy/index.js";
import { isAddress, parsePort, TLS_PORT } from "../../../gateway/policy/target.js";
import type { GatewayConfig, UploadLimits, UpstreamProxy } from "../../../gateway/protocol/config.js";
import { readCooldown } from "../../egress/cooldown.js";
import { readGitRules } from "../../egress/git.js";
import { type EgressList, type ListContext, readEgress, readRequestRules } from "../../egress/list.js";
import { machineAddresses, refuseUnenforceableRequests } from "../../egress/machine.js";
import { subnetPool } from "../../egress/pool.js";
import { invalidInput } from "../../errors.js";
import type { Environment } from "../../host/environment.js";
import { locatorFor } from "../../host/paths.js";
import { readTextFile } from "../../host/text-file.js";
import type { PublishedPort, SubnetPool } from "../../runtimes/plan.js";
import { parseCooldown, parseSize } from "../../spec/quantities.js";
import type { EgressSpec, LoadedSpec } from "../../spec/spec.js";
import { readSecrets } from "./secrets.js";

const SCHEMES: readonly string[] = ["http:", "https:", "socks:", "socks4:", "socks4a:", "socks5:", "socks5h:"];
const MAX_FORWARDS = 64;
const PUBLISHED = /^(?:(?:\[([^\]]+)\]|([^:]+)):)?(\d+):(\d+)(?:\/(tcp|udp))?$/;

/** What the user asked of a gateway, read and checked. */
export interface EgressFacts {
  list: EgressList;
  pool: SubnetPool;
  config: GatewayConfig;
  /** The ports of `--forward`. Each is an entry of the policy too. */
  forwards: number[];
  /** Every file that this came from. */
  files: string[];
}

/** `gatewayEnv` has the proxy and trust settings of the machine that the gateway runs on. */
export async function readEgressFacts(
  spec: EgressSpec & Pick<LoadedSpec, "trustedHashes">,
  context: ListContext,
  gatewayEnv = context.env,
): Promise<EgressFacts> {
  const list = await readEgress([...(spec.egress ?? []), ...(spec.allow ?? [])], context);
  const secrets = await readSecrets(spec, context);
  const git = readGitRules(spec.git ?? [], list);
  const { config: cooldown, files: registryFiles } = readCooldown(
    { ...spec, cooldown: parseCooldown(spec.cooldown) },
    context,
    git?.hosts,
  );
  const forwards = parseForwards(spec.forward ?? []);
  const pool = subnetPool(context.env);
  const caFile = spec.gatewayCa && locatorFor(context)(spec.gatewayCa);
  const config: GatewayConfig = {
    policy: {
      mode: spec.egressMode ?? "enforce",
      rules: [...new Set([...list.rules, ...secrets.flatMap(({ hosts }) => hosts), ...machineEntries(forwards)])],
      requestRules: await readRequestRules(spec.allowRequests ?? []),
      pool: pool.ranges,
      machineAddresses: machineAddresses(),
    },
    secrets,
    filters: (git || cooldown) && { git, cooldown },
    upstreamProxy: readUpstreamProxy(spec.upstreamProxy, gatewayEnv),
    uploadLimits: parseUploadLimits(spec.maxUpload ?? []),
    extraCa: caFile && readCertificates(caFile, spec.trustedHashes?.named[caFile]) + nodesExtraCertificates(gatewayEnv),
  };
  refuseUnenforceableRequests(list, config.policy.requestRules);
  return {
    list,
    pool,
    config,
    forwards,
    files: [...new Set([...list.files, ...registryFiles, ...(caFile ? [caFile] : [])])],
  };
}

function parseForwards(given: (number | string)[]): number[] {
  const ports = given.map((written) => {
    const port = parsePort(String(written).trim());
    if (port) return port;
    throw invalidInput(`--forward ${written} is not a port.`, "Give one number from 1 to 65535 to each --forward.");
  });
  const distinct = [...new Set(ports)];
  if (distinct.length <= MAX_FORWARDS) return distinct;
  throw invalidInput(`A run can forward at most ${MAX_FORWARDS} ports.`, "Forward only those that it uses.");
}

export function machineEntries(ports: number[]): string[] {
  return ports.map((port) => entryFor(MACHINE_HOST, port));
}

/** Node ignores NODE_EXTRA_CA_CERTS once a connection is given other authorities, so they are added to those. */
function nodesExtraCertificates({ NODE_EXTRA_CA_CERTS: file }: Environment): string {
  try {
    return file ? readCertificates(file) : "";
  } catch {
    // Node has warned of it already, and does without.
    return "";
  }
}

/** Only the certificates are taken: the file may hold a private key too, and the sandbox is shown the result. */
function readCertificates(path: string, trustedHash?: string): string {
  const text = readTextFile(path, "certificate file", trustedHash).replace(/^[ \t]+|[ \t]+$|^\n/gm, "");
  const blocks = text.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [text];
  try {
    return blocks.map((block) => new X509Certificate(block).toString()).join("");
  } catch {
    throw invalidInput(`${path} does not hold PEM certificates.`, "Convert it: openssl x509 -inform der -in FILE.");
  }
}

/** Where two values cap the same thing, the smaller holds. */
export function parseUploadLimits(values: readonly string[]): UploadLimits | undefined {
  if (values.length === 0) return undefined;
  const perHost = new Map<string, number>();
  let total: number | undefined;
  for (const value of values) {
    const split = value.lastIndexOf("=");
    const bytes = parseSize(value.slice(split + 1));
    if (split < 0) {
      total = Math.min(bytes, total ?? bytes);
      continue;
    }
    const host = parseHost(value.slice(0, split).trim());
    if (!host)
      throw invalidInput(`--max-upload ${value} does not name one host.`, "Write it like api.example.com=1MB.");
    perHost.set(host, Math.min(bytes, perHost.get(host) ?? bytes));
  }
  return { total, perHost: Object.fromEntries(perHost) };
}

/** Warns of a cap on a host that is not allowed, which is likely a typo. `harness allow` may still add the host. */
export function idleCapNotices({ policy: spec, uploadLimits }: GatewayConfig, setupRules: string[] = []): string[] {
  if (!uploadLimits || spec.mode !== "enforce") return [];
  const policy = compilePolicy({ ...spec, rules: [...spec.rules, ...setupRules] });
  const ports = [...new Set(policy.rules.map(({ port }) => port ?? TLS_PORT))];
  const isAllowed = (host: string): boolean =>
    ports.some((port) => decide(policy, { host, port, isAddress: isAddress(host) }).allowed);
  return Object.keys(uploadLimits.perHost)
    .filter((host) => !isAllowed(host))
    .map(
      (host) => `--max-upload names ${host}, which no entry allows. A cap is for one exact host: check its spelling.`,
    );
}

export function readUpstreamProxy(given: string | undefined, env: Environment): UpstreamProxy | undefined {
  const isFromEnv = given === undefined || given.trim().toLowerCase() === "env";
  const text = (isFromEnv ? env.HTTPS_PROXY || env.https_proxy : given)?.trim();
  if (!text && isFromEnv && given !== undefined) {
    throw invalidInput("--upstream-proxy env finds no HTTPS_PROXY to use.", "Export it, or give the proxy's URL.");
  }
  if (!text || text.toLowerCase() === "none") return undefined;
  const url = text.includes("://") ? text : `http://${text}`;
  if (!isProxyUrl(url)) {
    // The URL stays out of the message: it may hold a password.
    throw invalidInput(
      `${isFromEnv ? "HTTPS_PROXY" : "--upstream-proxy"} is not the URL of an HTTP, HTTPS or SOCKS proxy.`,
      "Write it like http://user:password@proxy.example.com:3128, with special characters percent-encoded.",
    );
  }
  return { url, noProxy: (env.NO_PROXY || env.no_proxy || "").split(/[\s,]+/).filter(Boolean) };
}

export function withoutCredentials({ url }: UpstreamProxy): string {
  const { protocol, host } = new URL(url);
  return `${protocol}//${host}`;
}

function isProxyUrl(text: string): boolean {
  try {
    const { protocol, hostname, pathname, search, hash, username, password } = new URL(text);
    decodeURIComponent(username + password);
    return SCHEMES.includes(protocol) && hostname !== "" && pathname.length <= 1 && search + hash === "";
  } catch {
    return false;
  }
}

export function parsePublishedPort(text: string): PublishedPort {
  const written = text
    .trim()
    .toLowerCase()
    .replace(/^\d+(?=$|\/)/, "127.0.0.1:$&:$&");
  const [, v6, v4, host = "", sandbox = "", protocol] = PUBLISHED.exec(written) ?? [];
  const hostAddress = v6 ?? v4;
  const [hostPort, sandboxPort] = [parsePort(host), parsePort(sandbox)];
  if (hostPort === undefined || sandboxPort === undefined || (hostAddress !== undefined && !isIP(hostAddress))) {
    throw invalidInput(
      `--port ${text} is not [IP:]HOST:SANDBOX[/PROTO], or one port.`,
      "Use ports from 1 to 65535, as in 3000, 8080:80, 127.0.0.1:8080:80 or [::1]:5353:53/udp.",
    );
  }
  return { hostAddress, hostPort, sandboxPort, protocol: protocol === "udp" ? "udp" : "tcp" };
}

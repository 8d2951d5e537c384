/** What every runtime puts into a sandbox so that programs find the gateway and trust the run's certificates. */
import { rootCertificates } from "node:tls";
import { MACHINE_HOST } from "../../gateway/policy/spec.js";
import { type GatewayConfig, inspectsTls, PROXY_PORT } from "../../gateway/protocol/config.js";
import { javaTrustStore } from "../../gateway/protocol/java-trust.js";
import type { SandboxFile } from "./plan.js";

/** Where Linux distributions keep their public roots. */
export const SYSTEM_ROOT_FILES: readonly string[] = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/cert.pem",
];

export const CA_BUNDLE = "/etc/harness/ca-bundle.pem";
export const JAVA_TRUST_STORE = "/etc/harness/ca-bundle.jks";

/** Every JVM reads this variable, however it is started. It often holds the user's own options, so it is added to. */
export const JAVA_OPTIONS = "JAVA_TOOL_OPTIONS";
export const JAVA_TRUST_OPTION = `-Djavax.net.ssl.trustStore=${JAVA_TRUST_STORE}`;

const CA_VARIABLES = [
  "NODE_EXTRA_CA_CERTS",
  "SSL_CERT_FILE",
  "CURL_CA_BUNDLE",
  "GIT_SSL_CAINFO",
  "REQUESTS_CA_BUNDLE",
  "PIP_CERT",
  "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
  "CODEX_CA_CERTIFICATE",
];

/** These override a client's own setting. Under `--cooldown` every registry is opened, so no such setting could work. */
const REGISTRY_CA_VARIABLES = { npm_config_cafile: CA_BUNDLE, CARGO_HTTP_CAINFO: CA_BUNDLE };

export function needsCaBundle(config: GatewayConfig): boolean {
  return inspectsTls(config) || config.extraCa !== undefined;
}

/** What programs must reach without a proxy: the sandbox's own servers, and the user's machine. */
export const NEVER_PROXIED: readonly string[] = [
  "localhost",
  "127.0.0.1",
  "::1",
  MACHINE_HOST,
  "0.0.0.0",
  "127.0.0.0/8",
];

/** The sandbox's network, as its programs see it. */
export interface SandboxAddresses {
  gateway: string;
  /** Its host name, and any address beside loopback. */
  own: string[];
}

/** These win over the program's own variables. They are a convenience: the boundary is the network. */
export function gatewayVariables(addresses: SandboxAddresses, config: GatewayConfig): Record<string, string> {
  const proxy = `http://${addresses.gateway}:${PROXY_PORT}`;
  const direct = [...NEVER_PROXIED, ...addresses.own].join(",");
  return {
    HTTPS_PROXY: proxy,
    HTTP_PROXY: proxy,
    NO_PROXY: direct,
    https_proxy: proxy,
    http_proxy: proxy,
    no_proxy: direct,
    NODE_USE_ENV_PROXY: "1",
    ...(needsCaBundle(config) ? Object.fromEntries(CA_VARIABLES.map((name) => [name, CA_BUNDLE])) : {}),
    ...(config.filters?.cooldown && REGISTRY_CA_VARIABLES),
  };
}

/** A program's own variables with the gateway's. Its own Java options come last, where they win. */
export function withGatewayVariables(
  own: Record<string, string>,
  addresses: SandboxAddresses,
  config: GatewayConfig,
): Record<string, string> {
  const java = inspectsTls(config) && { [JAVA_OPTIONS]: `${JAVA_TRUST_OPTION} ${own[JAVA_OPTIONS] ?? ""}`.trim() };
  return { ...own, ...gatewayVariables(addresses, config), ...java };
}

/** Most of the variables replace a program's roots, so the bundle repeats the sandbox's own, or failing those Node's. */
export function trustFiles(
  config: GatewayConfig,
  runCa: string | undefined,
  systemRoots: string | undefined,
): SandboxFile[] {
  const bundle = `${[systemRoots ?? rootCertificates.join("\n"), config.extraCa, runCa].filter(Boolean).join("\n")}\n`;
  const forJava = inspectsTls(config) ? [{ path: JAVA_TRUST_STORE, content: javaTrustStore(bundle) }] : [];
  return [{ path: CA_BUNDLE, content: bundle }, ...forJava].map((file) => ({ ...file, mode: 0o444 }));
}

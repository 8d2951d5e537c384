import type { PolicySpec } from "../policy/spec.js";
import { type FilterConfigs, scopesOf } from "./filters.js";

/** The port of the explicit proxy inside a sandbox. */
export const PROXY_PORT = 3128;

/** What a gateway enforces. It holds secrets, so it travels only over the control channel. */
export interface GatewayConfig {
  policy: PolicySpec;
  upstreamProxy?: UpstreamProxy;
  uploadLimits?: UploadLimits;
  secrets: Secret[];
  filters?: FilterConfigs;
  /** PEM certificates that are trusted upstream, beside Node's own roots. */
  extraCa?: string;
}

/** Whether the gateway opens the TLS of any host, and so needs a certificate authority that the sandbox trusts. */
export function inspectsTls({ secrets, policy, filters }: GatewayConfig): boolean {
  return secrets.length > 0 || policy.requestRules.length > 0 || scopesOf(filters).length > 0;
}

export interface UpstreamProxy {
  /** `http:`, `https:`, `socks4:`, `socks5:` or the like, with any credentials. A loopback host is the user's machine. */
  url: string;
  /** The entries of `NO_PROXY`: hosts that are dialled directly. */
  noProxy: string[];
}

/** Bytes that may be sent over a whole run. */
export interface UploadLimits {
  total?: number;
  perHost: Record<string, number>;
}

/** A value that the sandbox knows only by its placeholder. */
export interface Secret {
  name: string;
  value: string;
  placeholder: string;
  /** Canonical allowlist entries: the only places that are sent the value. */
  hosts: string[];
}

/** A gateway's addresses and ports in its sandbox's network. The runtime chooses them. */
export interface Placement {
  /** The inner address. The gateway listens nowhere but here, on `spareAddresses` and at `forwards`. */
  address: string;
  proxyPort: number;
  /** Whether it is also the sandbox's DNS server and takes connections that ignore the proxy. */
  transparent: boolean;
  /** More addresses that reach the gateway, to tell apart raw TCP hosts that share a port. */
  spareAddresses: string[];
  /** Raw ports to listen on although no entry names them, so that a connection there gets a record. */
  watchedPorts?: readonly number[];
  /** If given, the only addresses that are served: other containers may have a way to the gateway too. */
  clients?: string[];
  /** Where the sandbox's own servers are found, for published ports. */
  sandboxAddress?: string;
  forwards?: ForwardedPort[];
}

/** What `localhost` stands for. */
export const LOOPBACK_ADDRESSES: readonly string[] = ["127.0.0.1", "::1"];

/** Where the gateway listens for connections to `machinePort` of the user's machine. The policy still decides on each. */
export interface ForwardedPort {
  address: string;
  port: number;
  machinePort: number;
}

/** A port of the relay. Without an address, `to` is a server of the sandbox, on whichever address it listens. */
export interface RelayRoute {
  address: string;
  port: number;
  to: { address?: string; port: number };
}

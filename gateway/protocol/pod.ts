/** What a gateway in a Kubernetes pod, which has no connected supervisor, and the pod's manifests agree on. */
import type { GatewayConfig, Secret, UpstreamProxy } from "./config.js";
import type { GatewayEntry } from "./records.js";
import type { RuleChange } from "./roles.js";

/** On the pod's loopback. Not 127.0.0.1, whose ports are left to the sandbox's own servers. */
export const POD_ADDRESS = "127.77.0.1";

/** Paths in the gateway's container. */
export const POD_PATHS = {
  settings: "/harness/settings",
  /** Holds one file for each secret, under the secret's name. */
  secrets: "/harness/secrets",
  /** Outlives a restart of the gateway, and is in no other container. */
  own: "/harness/own",
  /** Shared with the sandbox. */
  trust: "/harness/trust",
} as const;

export const SETTINGS_FILE = "gateway.json";
export const BUNDLE_FILE = "ca-bundle.pem";
export const JAVA_STORE_FILE = "ca-bundle.jks";
/** The secret file that holds the proxy's URL. This is not a valid variable name, so no secret has it. */
export const PROXY_FILE = "upstream-proxy";
export const READY_PATH = `${POD_PATHS.own}/ready`;

/** The contents of `SETTINGS_FILE`, which holds no secret. */
export interface PodSettings extends Omit<GatewayConfig, "secrets" | "upstreamProxy"> {
  /** 2 if there is a filter or a ceiling. The pod image of 0.1.0 would ignore both, and it refuses any `v` but 1. */
  v: 1 | 2;
  secrets: Omit<Secret, "value">[];
  /** `url` is absent if it holds credentials. It is then read from `PROXY_FILE`. */
  upstreamProxy?: Partial<UpstreamProxy>;
  /** A restart forgets revoked rules and spent upload limits, so only a service may restart. */
  mayRestart: boolean;
}

/** One line of the gateway's pod log. `seq` counts from 1, so that a reader can tell a repeat or a gap. */
export type PodRecord = { v: 1; seq: number; time: string } & GatewayEntry;

export type PodRequest = { method: "changeRules"; change: RuleChange } | { method: "stop" };

/** `seq` is that of the last record so far. */
export type PodAnswer = { seq: number } | { error: string };

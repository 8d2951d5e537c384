/** The runtimes, and what each can do. Code outside this folder asks for a feature, and never for a runtime by name. */
import { apple } from "./apple/capabilities.js";
import { bubblewrap } from "./bubblewrap/capabilities.js";
import { docker } from "./docker/capabilities.js";
import { kubernetes } from "./kubernetes/capabilities.js";

/** Each text completes "The runtime cannot ...". */
export const FEATURES = {
  gateway: "lock a run",
  openNetwork: "run without a gateway",
  networks: "join an engine's network",
  hostNetwork: "share this machine's network",
  ports: "publish a port",
  forward: "forward a port of this machine",
  ask: "ask about unlisted hosts",
  images: "run an image",
  dockerfile: "build an image",
  devcontainer: "build a dev container",
  hostTools: "run this machine's own tools",
  isolation: "put a sandbox under another container runtime",
  mounts: "mount this machine's files",
  setup: "run a set-up command",
  resume: "continue a conversation",
  sessions: "open sessions",
  builtin: "run the built-in agent, which works from this machine",
  keep: "keep a sandbox",
  cluster: "run in a cluster",
  memory: "limit memory",
  cpus: "limit CPU time",
  maxProcesses: "limit the number of processes",
};

export type Feature = keyof typeof FEATURES;

export interface Capabilities {
  /** Planning refuses a run that needs any other. */
  features: readonly Feature[];
  /** What to do without a feature, where another runtime is not the answer. */
  advice?: Partial<Record<Feature, string>>;
  /** The only system that has this runtime. */
  platform?: NodeJS.Platform;
  /** Shown when the user names the runtime. */
  notice?: string;
}

const DECLARED = { docker, bubblewrap, apple, kubernetes };

export type RuntimeName = keyof typeof DECLARED;

export const RUNTIMES: Record<RuntimeName, Capabilities> = DECLARED;
export const RUNTIME_NAMES = Object.keys(RUNTIMES) as RuntimeName[];

/** The container engine, which is what `auto` usually finds. */
export const ENGINE: RuntimeName = "docker";

/** What `auto` tries before the engine for a run that it can do, and what it takes when no engine answers. */
export const AUTO: { first?: RuntimeName; fallback?: RuntimeName } = {
  first: runtimesHere().find((name) => name === "apple"),
  fallback: runtimesHere().find((name) => name === "bubblewrap"),
};

/** Those that this operating system can have. */
export function runtimesHere(): RuntimeName[] {
  return RUNTIME_NAMES.filter((name) => (RUNTIMES[name].platform ?? process.platform) === process.platform);
}

/** False for what is no runtime's name, such as `auto`. */
export function can(name: string | undefined, feature: Feature): boolean {
  return RUNTIME_NAMES.some((known) => known === name && RUNTIMES[known].features.includes(feature));
}

/** A `Plan` says all that a runtime is to do, as plain data. Planning has made every choice; runtimes make none. */

import type { GatewayConfig } from "../../gateway/protocol/config.js";
import type { RuntimeName } from "./catalog.js";

export const SANDBOX_USER = "harness";
export const SANDBOX_HOME = "/home/harness";
export const SANDBOX_WORKSPACE = "/workspace";

export type { RuntimeName };

export interface Plan {
  runId: string;
  runtime: RuntimeName;
  /** A runtime of the engine, or a runtime class. If it is missing, the sandbox is not opened. */
  isolation?: string;
  software: Software;
  user: { uid: number; gid: number };
  /** In the order of mounting: a folder comes before what lies in it. */
  mounts: Mount[];
  files: SandboxFile[];
  /** Further names of mounted folders. A runtime leaves one out rather than cover files that it knows of. */
  links?: SandboxLink[];
  /** The working folder, if it lies outside the mounts. Where the sandbox lacks it, it is made, owned by the user. */
  workdir?: string;
  /** No mount overlaps these real paths. A runtime that shows more of the machine than the mounts must leave them out. */
  forbiddenPaths?: string[];
  network: NetworkPlan;
  /** They hold for all of the sandbox's programs together, and never for the gateway. */
  resources?: ResourceLimits;
  /** Runs to its end in the same sandbox before `main` starts. None of its processes outlive it. */
  setup?: Program;
  /** Absent in a session, whose sandbox idles and takes `exec` calls. */
  main?: Program;
  /** The name under which the sandbox is kept, stopped, when the run ends. One kept earlier is taken up again. */
  keepAs?: string;
  /** Only on Kubernetes. */
  target?: ClusterTarget;
  /** `always` only on Kubernetes. Absent means `never`. */
  restart?: "never" | "always";
  /** Only on Kubernetes, where `mounts` are copied in and back. */
  pod?: PodPlan;
}

/** A runtime that cannot enforce one of these refuses to open the sandbox. */
export interface ResourceLimits {
  /** With no swap beyond it. */
  memoryBytes?: number;
  cpus?: number;
  /** Threads count as processes. */
  maxProcesses?: number;
}

/** What a pod must know to run without the CLI. */
export interface PodPlan {
  name: string;
  seed: Seed;
  timeoutMs?: number;
  /** The program's standard input. */
  input?: string;
}

/** What a run's own folders were filled from. */
export interface Seed {
  repository?: Repository;
  files: SandboxFile[];
}

export interface Repository {
  /** A URL without credentials, or an absolute path. */
  repo: string;
  login?: { username: string; password: string };
  ref?: string;
  /** Where the clone is in the sandbox. */
  path: string;
}

export interface ClusterTarget {
  context?: string;
  namespace?: string;
}

/** Where the sandbox's programs come from. */
export type Software =
  /** An image that the user named, or the name under which the project's own is built. */
  | { kind: "image"; image: string; build?: ProjectBuild; layer?: AgentLayer }
  /** The product's own image for an agent, or on a runtime without images that agent's program. */
  | { kind: "agent"; agent: string; verify: boolean; tools?: string[]; package?: OwnPackage };

/** An agent that is added to the image, unless the sandbox would find `program` on its PATH anyway. */
export interface AgentLayer {
  agent: string;
  program: string;
  verify: boolean;
  package?: OwnPackage;
}

export interface ProjectBuild {
  /** The file that the user knows it by. */
  source: string;
  /** `text` is built, and not the file, which a running sandbox could swap. */
  dockerfile?: DockerfileBuild & { text: string };
  devcontainer?: Devcontainer;
  /** Real paths that the build must not get, because the sandbox must not. */
  hidden: string[];
}

export interface DockerfileBuild {
  file: string;
  context: string;
}

/** As it was read for the plan. `content` has one character for each byte, and `link` starts at the link's folder. */
export type DevcontainerFile = { path: string } & ({ content: string; mode: number } | { link: string });

/** The part of a dev container's definition that describes its image. */
export interface Devcontainer {
  /** The project's `.devcontainer`, the files in it, and the way from it to the definition's folder. */
  folder: string;
  files: DevcontainerFile[];
  subfolder: string;
  /** As in devcontainer.json: at its top, and in its `build`. */
  settings: Record<string, unknown>;
  buildSettings: Record<string, unknown>;
  /** Each value is quoted for a Dockerfile. */
  variables: Record<string, string>;
}

/** What to install for an agent of the user's config. */
export interface OwnPackage {
  registry: "npm" | "pypi";
  name: string;
  version: string;
  program: string;
}

export type Mount =
  | { kind: "bind"; source: string; target: string; readOnly: boolean; options?: string[] }
  /** Covers what a wider mount would show at `target` with an empty, read-only file or folder. */
  | { kind: "hide"; target: string; isFolder: boolean };

export type BindMount = Extract<Mount, { kind: "bind" }>;

/** A file put into the sandbox before anything starts, owned by its user. It lies in no bind mount. */
export interface SandboxFile {
  path: string;
  content: string | Uint8Array;
  mode?: number;
}

/** No mount and no file of the plan lies at, above or under its path. */
export interface SandboxLink {
  path: string;
  target: string;
}

export type NetworkPlan = OpenNetwork | ExistingNetwork | MachineOnlyNetwork | GatewayNetwork;

export interface OpenNetwork {
  kind: "open";
  ports: PublishedPort[];
  /** Ports of the user's machine that must work even when their servers listen only on loopback. */
  machinePorts: number[];
  /** Where a runtime finds a subnet, if `machinePorts` call for a network of the run's own. */
  pool?: SubnetPool;
}

export interface ExistingNetwork {
  kind: "existing";
  name: string;
  ports: PublishedPort[];
}

/** `--egress none` where the bridge is on the user's machine: that machine and nothing else, with no gateway. */
export interface MachineOnlyNetwork {
  kind: "machine-only";
  pool: SubnetPool;
  machinePorts: number[];
  /** The run itself listens on these, through `Sandbox.dial`. */
  ports: PublishedPort[];
}

export interface GatewayNetwork {
  kind: "gateway";
  pool: SubnetPool;
  gateway: GatewayConfig;
  /** Present when the whole of the user's machine is reached directly, past the gateway. */
  directToMachine?: { machinePorts: number[] };
  /** Ports of the user's machine that are also the sandbox's own localhost ports. The policy has an entry for each. */
  forwards?: number[];
  /** An existing network for the gateway's outer side. */
  outerNetwork?: string;
  /** The run itself listens on these, through `Sandbox.dial`. */
  ports: PublishedPort[];
}

export interface SubnetPool {
  /** IPv4 CIDRs, tried in order. */
  ranges: string[];
  namedByUser: boolean;
}

export interface PublishedPort {
  hostAddress?: string;
  hostPort: number;
  sandboxPort: number;
  protocol: "tcp" | "udp";
}

export interface Program {
  /** Empty means the image's own command. */
  argv: string[];
  /** Whether `argv` replaces the image's entry point too, rather than only its command. */
  replacesEntrypoint: boolean;
  /** The runtime adds what only it knows: see `gatewayVariables`. */
  env: Record<string, string>;
  cwd: string;
  terminal: boolean;
  /** Without it the program reads an empty input. */
  stdin: boolean;
}

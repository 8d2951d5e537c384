import type { AgentRequest } from "../agents/request.js";
import type { BudgetSpec } from "../egress/budget.js";
import type { FileHashes } from "../host/text-file.js";
import type { RuntimeName } from "../runtimes/catalog.js";
import type { ClusterTarget, SandboxFile, Seed } from "../runtimes/plan.js";

/** One run, as flags, `harness.yaml` and the library all describe it. Relative paths start at the caller's folder. */
export interface RunSpec extends EgressSpec, BudgetSpec {
  /** A program and its arguments. A run has this or `agent`; with neither, the image's own command runs. */
  command?: string[];
  /** Replaces the image's entry point, and is put before `command`. */
  entrypoint?: string;
  agent?: AgentRequest;
  /** A name by which `harness audit`, `allow` and `revoke` find the run, beside its id. */
  name?: string;

  /** The default is `HARNESS_CONTAINER_RUNTIME`, then `auto`. */
  runtime?: "auto" | RuntimeName;
  /** A runtime of the engine, or a runtime class of the cluster, to run the sandbox under. `gvisor` stands for runsc. */
  isolation?: string;
  /** An agent that the image lacks is added to it, as it is to those of `dockerfile` and `devcontainer`. */
  image?: string;
  /** Run in the image that this file builds. The build is outside the lock. */
  dockerfile?: string;
  /** Run in the image of the workspace's dev container. Its commands, privileges and mounts are left out. */
  devcontainer?: boolean;
  /** On bubblewrap: folders of installed programs, which are shown read-only and go on `PATH`. */
  tools?: string[];
  /** Check the signature and provenance of an image from `HARNESS_REGISTRY`. The default is true. */
  verify?: boolean;
  /** Keep the stopped sandbox under this name, and take it up again if it exists. */
  keepAs?: string;
  /** Where a Kubernetes run goes. The defaults are kubectl's own. */
  target?: ClusterTarget;
  /** On Kubernetes, `always` starts the program again whenever it ends. */
  restart?: "never" | "always";

  /** The folder mounted at /workspace. The default is the current one. */
  workspace?: string;
  /** Work on a private copy of the workspace. */
  draft?: boolean;
  /** Go on in a kept draft: its id, or the id or name of a run that used it. */
  from?: string;
  /** Mount only this file, at /workspace/NAME. */
  file?: string;
  /** The absolute path in the sandbox at which programs start. The default is /workspace. */
  workdir?: string;
  /** Allow a workspace that is, or holds, the home folder. */
  mountEntireHome?: boolean;
  /** More mounts, as objects or as `HOST:SANDBOX[:OPTIONS]`. */
  volumes?: (string | Volume)[];
  /** Globs for files and folders of the workspace that the sandbox must not read, as in a `.gitignore`. */
  hide?: string[];
  /** Files to put into the sandbox, outside its mounts. */
  payloads?: SandboxFile[];
  envFiles?: string[];
  /** Variables for the sandbox. They win over the env files. */
  env?: Record<string, string>;

  /** An existing network to attach to, in place of a gateway. */
  network?: string;
  /** `[IP:]HOST:SANDBOX[/PROTOCOL]`, or `N` for `127.0.0.1:N:N`. */
  ports?: string[];

  /** A shell command that runs first, without the sandbox's variables. */
  setup?: string;
  /** Allowlist entries that hold only while `setup` runs. */
  setupEgress?: string[];

  /** The memory of all the sandbox's programs together: bytes, or a size such as `"2GiB"`. Units count in 1,024s. */
  memory?: number | string;
  /** The CPU time of all the sandbox's programs together, in cores. It may be a fraction. */
  cpus?: number;
  /** The most processes and threads that the sandbox may have at once. */
  maxProcesses?: number;
  /** Ends the run with exit code 124. It counts from when the sandbox is ready. */
  timeoutMs?: number;
  /** Run in a background process, which outlives this one. See `Run.started` and `findRun`. */
  detach?: boolean;
  auditLog?: string;
  /** The OTLP/HTTP address of an OpenTelemetry collector that also gets the log's records. */
  otlp?: string;
  /** A file with a private key in PEM, which signs the log's `end` record. */
  signKey?: string;
  resultFile?: string;
}

/** The files that the trust check has read, and that a run reads again. */
export interface TrustedHashes {
  /** By the path that an option gives. A flag may name another file, which needs no trust. */
  named: FileHashes;
  /** By real path, if the trusted file asks for a dev container. That may then use no other file. */
  devcontainer?: FileHashes;
}

/** A spec with what only harness's own front ends may add. The library's callers cannot give these keys. */
export interface LoadedSpec extends RunSpec {
  /** Other files that this description came from. A locked sandbox cannot change them. */
  configFiles?: string[];
  /** The files that `payloads` were copied from. */
  payloadFiles?: string[];
  /** What the user must be told about those files. */
  notices?: string[];
  /**
   * Present if a trusted file was used: where each path that it names led when that was checked. `env` then holds the
   * variables of the env files too, as they were read for the check.
   */
  trustedPaths?: Record<string, string>;
  trustedHashes?: TrustedHashes;
  /** Where in the workspace the main program starts, unless `workdir` says otherwise. */
  subfolder?: string;
  /** What a workflow filled the mounted folders from. A pod may have to fill its own. */
  seed?: Seed;
  /** The agent whose program a command needs. The command gets none of its settings or state. */
  softwareOf?: string;
  /** The port of the doctor's own server. Under a policy, the probe reaches that and nothing else. */
  probePort?: number;
  /** harness made every mounted folder for this run, so a policy's draft would have nothing to protect. */
  mountsOnlyScratch?: true;
}

/** What the gateway lets out. Any key before `maxUpload` locks the run, even as an empty list. */
export interface EgressSpec {
  /** Allowlist entries, `@file`s and presets. An empty array allows nothing. */
  egress?: string[];
  /** More of the same, added to `egress`. Over a workflow file, they add to its list where `egress` replaces it. */
  allow?: string[];
  egressMode?: "enforce" | "learn" | "ask";
  /** Rules such as `GET,HEAD api.github.com/repos/acme/**`. */
  allowRequests?: string[];
  /** `HOST/OWNER/REPO[:BRANCH-GLOB]`: a repository to fetch, and the branches that may be pushed to. */
  git?: string[];
  /** A length of time with its unit, such as `"7d"`. No younger release can be installed from npm, PyPI or crates. */
  cooldown?: string;
  /** `NAME@HOST[,HOST]`: the sandbox gets a placeholder, and only those hosts get the value. */
  secrets?: string[];
  /** Treat every known provider key and GitHub token among the variables as a secret. */
  hideKeys?: boolean;
  /** `SIZE` for the whole run, or `HOST=SIZE`. */
  maxUpload?: string[];
  /** Packages that `cooldown` lets in at any age, as `[npm:|pypi:|crates:]NAME[@VERSION]`. A name may end in `*`. */
  cooldownExcept?: string[];
  /** Ports of this machine that the sandbox reaches as its own `localhost:PORT`, through the gateway. */
  forward?: (number | string)[];
  /** A parent proxy's URL, `none`, or `env` for the host's `HTTPS_PROXY`. That is the default, except with `network`. */
  upstreamProxy?: string;
  /** An existing network for the gateway's outer side. */
  gatewayNetwork?: string;
  /** A PEM file of certificate authorities that the gateway and the sandbox also trust. */
  gatewayCa?: string;
}

export interface Volume {
  source: string;
  target: string;
  readOnly?: boolean;
  /** Docker's other bind options, such as `z`. */
  options?: string[];
}

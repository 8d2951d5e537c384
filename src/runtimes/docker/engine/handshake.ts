/** The first contact with an engine. It needs no library, so that a machine without one finds out at once. */
import { createHash } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { hostname, release } from "node:os";
import { errnoOf, HarnessError, messageOf } from "../../../errors.js";
import type { RuntimeFacts } from "../../runtime.js";
import type { Endpoint } from "./endpoint.js";
import { Modem, statusOf } from "./modem.js";

const PING_TIMEOUT_MS = 15_000;
const INFO_TIMEOUT_MS = 60_000;
/** Docker 20.10, the oldest engine on which the sealed network is known to hold. */
const OLDEST_API = 41;
const NEWEST_API = 47;

/** Node's own words for this are "aborted" and "socket hang up". */
export const CONNECTION_CUT = "the connection was cut";

export interface EngineTraits extends RuntimeFacts {
  podman: boolean;
  /** Whether it runs on this machine itself, rather than in a virtual one or elsewhere. */
  local: boolean;
  /** The N of API version 1.N that both sides speak. */
  api: number;
  cpuCount: number | undefined;
  memoryBytes: number | undefined;
  /** Whether it runs with `userns-remap`. */
  remapsUsers: boolean;
  runtimes: Record<string, OciRuntime>;
  cgroups: CgroupSupport;
}

/** A runtime in the engine's configuration: a program with its arguments, or a containerd shim. */
export interface OciRuntime {
  path?: string;
  runtimeArgs?: string[];
  runtimeType?: string;
}

/** What the engine says of its cgroups, under the names that `/info` uses. */
interface CgroupSupport {
  CgroupDriver?: string;
  CgroupVersion?: string;
  MemoryLimit?: boolean;
  SwapLimit?: boolean;
  CpuCfsQuota?: boolean;
  PidsLimit?: boolean;
}

interface EngineInfo extends CgroupSupport {
  ID?: string;
  OperatingSystem?: string;
  NCPU?: number;
  MemTotal?: number;
  Runtimes?: Record<string, OciRuntime>;
  Name?: string;
  KernelVersion?: string;
  ServerVersion?: string;
  OSType?: string;
  SecurityOptions?: string[];
}

export async function ping(endpoint: Endpoint): Promise<IncomingMessage> {
  return (await ask<IncomingMessage>(endpoint, "/_ping", PING_TIMEOUT_MS, true)).resume();
}

export async function readTraits(endpoint: Endpoint, { headers }: IncomingMessage): Promise<EngineTraits> {
  const info = { ...(await ask<EngineInfo>(endpoint, "/info", INFO_TIMEOUT_MS)) };
  const podman = "libpod-api-version" in headers;
  const description = `${podman ? "Podman" : "Docker"} ${info.ServerVersion}`;
  const api = Math.min(Number(String(headers["api-version"]).split(".")[1]), NEWEST_API);
  if (!(api >= OLDEST_API) || info.OSType !== "linux") {
    throw new HarnessError("unavailable", `${description} for ${info.OSType} containers cannot run a sandbox.`, {
      fix: "Use Docker 20.10 or later, with Linux containers.",
    });
  }
  const rootless = info.SecurityOptions?.includes("name=rootless") || (await isOldDesktopForLinux(endpoint, info));
  const local = endpoint.kind === "socket" && info.Name === hostname() && info.KernelVersion === release();
  const bridgesToMachine = local && !rootless && !podman;
  const { NCPU: cpuCount, CgroupDriver, CgroupVersion, MemoryLimit, SwapLimit, CpuCfsQuota, PidsLimit } = info;
  const cgroups = { CgroupDriver, CgroupVersion, MemoryLimit, SwapLimit, CpuCfsQuota, PidsLimit };
  const remapsUsers = info.SecurityOptions?.includes("name=userns") ?? false;
  const untested = local ? undefined : fingerprint(info);
  const machine = { untested, cpuCount, memoryBytes: info.MemTotal, runtimes: info.Runtimes ?? {}, cgroups };
  return { name: "docker", description, rootless, bridgesToMachine, podman, local, api, remapsUsers, ...machine };
}

/** Up to 4.34 it shares files through a user namespace in which the user is uid 0, as a rootless engine does. */
async function isOldDesktopForLinux(endpoint: Endpoint, info: EngineInfo): Promise<boolean> {
  const isDesktop = info.OperatingSystem === "Docker Desktop";
  if (!isDesktop || process.platform !== "linux" || /WSL/i.test(info.KernelVersion ?? "")) return false;
  const { Platform } = await ask<{ Platform?: { Name?: string } }>(endpoint, "/version", INFO_TIMEOUT_MS);
  return Number(Platform?.Name?.match(/^Docker Desktop 4\.(\d+)/)?.[1]) <= 34;
}

function fingerprint({ ID, Name, OperatingSystem, KernelVersion, ServerVersion }: EngineInfo): string {
  return createHash("sha256")
    .update([ID, Name, OperatingSystem, KernelVersion, ServerVersion].join("\n"))
    .digest("hex");
}

function ask<Answer>(endpoint: Endpoint, path: string, timeoutMs: number, isStream = false): Promise<Answer> {
  const call = { method: "GET", path, isStream, abortSignal: AbortSignal.timeout(timeoutMs) };
  return new Modem(endpoint).send<Answer>(call).catch((error) => Promise.reject(unreachable(endpoint, error)));
}

function unreachable(endpoint: Endpoint, error: unknown): HarnessError {
  const causes: Record<string, string> = {
    ENOENT: "there is no such socket",
    ECONNREFUSED: "nothing listens there",
    ECONNRESET: CONNECTION_CUT,
    EACCES: "permission is denied",
    ABORT_ERR: "it does not answer",
  };
  const code = errnoOf(error) ?? "";
  const fix =
    code === "EACCES"
      ? "Join the docker group, or use a rootless engine."
      : "Start Docker, or choose another engine with DOCKER_HOST or `docker context use`.";
  const other = error instanceof SyntaxError ? "something else answers there" : messageOf(error);
  const cause = statusOf(error) ? `it answered with status ${statusOf(error)}` : (causes[code] ?? other);
  const message = `Cannot reach a Docker engine at ${endpoint.address}: ${cause}.`;
  return new HarnessError("unavailable", message, { fix, cause: error });
}

/** The first contact with an engine. It needs no library, so that a machine without one finds out at once. */
import { once } from "node:events";
import { Agent, type AgentOptions, get, type IncomingMessage } from "node:http";
import { connect, type Socket } from "node:net";
import { hostname, release } from "node:os";
import { json } from "node:stream/consumers";
import { connect as connectTls } from "node:tls";
import { errnoOf, HarnessError, messageOf } from "../../../errors.js";
import type { RuntimeFacts } from "../../runtime.js";
import type { Endpoint } from "./endpoint.js";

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
}

interface EngineInfo {
  Name?: string;
  KernelVersion?: string;
  ServerVersion?: string;
  OSType?: string;
  SecurityOptions?: string[];
}

export function agentFor(endpoint: Endpoint): Agent {
  const createConnection = (): Socket => {
    if (endpoint.kind === "socket") return connect(endpoint.path);
    const { host, port, tls } = endpoint;
    return (tls ? connectTls({ host, port, ...tls }) : connect({ host, port })).setNoDelay();
  };
  // Node would spend milliseconds on finding a server name that `createConnection` does not take.
  return Object.assign(new Agent({ servername: "" } as AgentOptions), { createConnection });
}

export async function ping(endpoint: Endpoint): Promise<IncomingMessage> {
  return (await ask(endpoint, "/_ping", PING_TIMEOUT_MS)).resume();
}

export async function readTraits(endpoint: Endpoint, { headers }: IncomingMessage): Promise<EngineTraits> {
  const info = await infoOf(endpoint);
  const podman = "libpod-api-version" in headers;
  const description = `${podman ? "Podman" : "Docker"} ${info.ServerVersion}`;
  const api = Math.min(Number(String(headers["api-version"]).split(".")[1]), NEWEST_API);
  if (!(api >= OLDEST_API) || info.OSType !== "linux") {
    throw new HarnessError("unavailable", `${description} for ${info.OSType} containers cannot run a sandbox.`, {
      fix: "Use Docker 20.10 or later, with Linux containers.",
    });
  }
  const rootless = info.SecurityOptions?.includes("name=rootless") ?? false;
  const local = endpoint.kind === "socket" && info.Name === hostname() && info.KernelVersion === release();
  return { name: "docker", description, rootless, bridgesToMachine: local && !rootless && !podman, podman, local, api };
}

async function infoOf(endpoint: Endpoint): Promise<EngineInfo> {
  const answer = await ask(endpoint, "/info", INFO_TIMEOUT_MS);
  try {
    return { ...((await json(answer)) as EngineInfo) };
  } catch (error) {
    throw unreachable(endpoint, error instanceof SyntaxError ? new Error("something else answers there") : error);
  }
}

async function ask(endpoint: Endpoint, path: string, timeoutMs: number): Promise<IncomingMessage> {
  try {
    const request = get({ agent: agentFor(endpoint), path, signal: AbortSignal.timeout(timeoutMs) });
    const [response] = (await once(request, "response")) as [IncomingMessage];
    if (response.statusCode === 200) return response;
    response.resume();
    throw new Error(`it answered with status ${response.statusCode}`);
  } catch (error) {
    throw unreachable(endpoint, error);
  }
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
  const message = `Cannot reach a Docker engine at ${endpoint.address}: ${causes[code] ?? messageOf(error)}.`;
  return new HarnessError("unavailable", message, { fix, cause: error });
}

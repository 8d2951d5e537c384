/** The engine's API through dockerode, with our own calls where its helpers leak or corrupt data. */
import type { Agent, ClientRequest } from "node:http";
import type { Socket } from "node:net";
import { promisify } from "node:util";
import Dockerode from "dockerode";
import { errnoOf, HarnessError, messageOf } from "../../../errors.js";
import type { ClientConfig } from "./client-config.js";
import type { Endpoint } from "./endpoint.js";
import { agentFor, CONNECTION_CUT, type EngineTraits, ping } from "./greeting.js";

/** A session must never detach, and the engine holds back any key that begins this sequence, as it would Ctrl-P. */
export const DETACH_KEYS = "ctrl-^,ctrl-@,ctrl-_,ctrl-],ctrl-^,ctrl-@";

type Request = Omit<Parameters<Dockerode["modem"]["dial"]>[0], "method" | "statusCodes">;

export class Engine {
  readonly docker: Dockerode;

  constructor(
    readonly endpoint: Endpoint,
    readonly traits: EngineTraits,
    readonly config: ClientConfig,
  ) {
    this.docker = this.#client(`v1.${traits.api}`);
  }

  /** dockerode's own call copies the body, secrets included, into the URL. */
  async createContainer(name: string, settings: Dockerode.ContainerCreateOptions): Promise<Dockerode.Container> {
    const { Id } = await this.post<{ Id: string }>("/containers/create", settings, { name });
    return this.docker.getContainer(Id);
  }

  /** Before API 1.44 a container is created on one network, so it joins the others before it starts. */
  async join(container: Dockerode.Container, network: string, address: string): Promise<void> {
    const EndpointConfig = { IPAMConfig: { IPv4Address: address } };
    await this.post(`/networks/${network}/connect`, { Container: container.id, EndpointConfig });
  }

  /** For calls that dockerode lacks, or whose answer it drops. */
  post<Answer>(path: string, body: object, query: object = {}): Promise<Answer> {
    const client = path.startsWith("/libpod/") ? this.#client("v4.0.0") : this.docker;
    return dial(client, { path: `${path}?`, options: { _query: query, _body: body } });
  }

  /** dockerode's own call sends its options as a body, which can land on the container's stdin. */
  attach(container: Dockerode.Container, stdin: boolean): Promise<Socket> {
    return this.#hijack({
      path: `/containers/${container.id}/attach?`,
      options: { stream: true, stdin, stdout: true, stderr: true, detachKeys: DETACH_KEYS },
      file: Buffer.alloc(0),
    });
  }

  startExec(exec: Dockerode.Exec, terminal: boolean): Promise<Socket> {
    return this.#hijack({ path: `/exec/${exec.id}/start`, options: { Detach: false, Tty: terminal } });
  }

  attempt<Result>(step: string, work: Promise<Result>): Promise<Result> {
    return work.catch(async (error) => Promise.reject(await this.explain(error, step)));
  }

  /** Words a failed step for the user. `step` completes "The engine could not". */
  async explain(error: unknown, step: string): Promise<HarnessError> {
    if (error instanceof HarnessError) return error;
    const lost = statusOf(error) === undefined ? await this.loss() : undefined;
    return (
      lost ??
      new HarnessError("sandbox-failed", `The engine could not ${step}: ${engineMessage(error)}`, { cause: error })
    );
  }

  /** The error to report if the engine no longer answers. */
  loss(): Promise<HarnessError | undefined> {
    const fix = "Start it again. The next run, or `harness prune`, removes what is left.";
    const message = `The Docker engine at ${this.endpoint.address} stopped answering.`;
    return ping(this.endpoint).then(
      () => undefined,
      (cause) => new HarnessError("unavailable", message, { fix, cause }),
    );
  }

  async #hijack(request: Request): Promise<Socket> {
    const socket = await dial<Socket>(this.docker, { ...request, hijack: true, isStream: true });
    // Whoever reads the socket learns of a fault from that. Until then it must not end the process.
    return socket.on("error", () => {});
  }

  /** The agent makes every connection, so the host is only a name for the requests. */
  #client(version: string): Dockerode {
    const agent = failingCutAnswers(agentFor(this.endpoint));
    const settings = { agent, host: "docker", port: 80, pathPrefix: "/" };
    return new Dockerode({ ...settings, protocol: "http", version });
  }
}

/** dockerode hears only of a request's faults, so a call whose answer breaks off would never settle. */
function failingCutAnswers(agent: Agent): Agent {
  const { addRequest } = agent as Agent & { addRequest(request: ClientRequest, options: object): void };
  return Object.assign(agent, {
    addRequest(request: ClientRequest, options: object): void {
      request.on("response", (answer) => answer.on("error", (error) => request.emit("error", error)));
      addRequest.call(agent, request, options);
    },
  });
}

function dial<Answer>({ modem }: Dockerode, request: Request): Promise<Answer> {
  const options = { method: "POST", statusCodes: { 200: true, 201: true }, ...request };
  return promisify(modem.dial.bind(modem))(options) as Promise<Answer>;
}

export function statusOf(error: unknown): number | undefined {
  return (error as { statusCode?: number } | undefined)?.statusCode;
}

/** The engine's own words, without dockerode's guess at what the status means. */
export function engineMessage(error: unknown): string {
  if (errnoOf(error) === "ECONNRESET") return CONNECTION_CUT;
  const message = messageOf(error).trim();
  // Without words of the engine's own, the status is all there is to tell.
  return message.replace(/^\(HTTP code \d+\) .*? - +(?=\S)/, "");
}

/** Resolves to undefined when the engine answers with one of `statuses`, such as 404 for a thing that is not there. */
export async function tolerating<Result>(statuses: number[], call: Promise<Result>): Promise<Result | undefined> {
  try {
    return await call;
  } catch (error) {
    if (statuses.includes(statusOf(error) ?? 0)) return undefined;
    throw error;
  }
}

/** The engine's API through dockerode, with our own calls where its helpers leak or corrupt data. */
import type { Socket } from "node:net";
import Dockerode from "dockerode";
import { errnoOf, HarnessError, messageOf } from "../../../errors.js";
import type { ClientConfig } from "./client-config.js";
import type { Endpoint } from "./endpoint.js";
import { CONNECTION_CUT, type EngineTraits, ping } from "./handshake.js";
import { Modem, statusOf } from "./modem.js";

/** Keys that nobody types. The engine holds back a key that begins its detach sequence, by default Ctrl-P. */
export const DETACH_KEYS = "ctrl-^,ctrl-@,ctrl-_,ctrl-],ctrl-^,ctrl-@";

export type CreatedContainer = Dockerode.Container & { warnings: string[] };

export class Engine {
  readonly docker: Dockerode;
  readonly #modem: Modem;

  constructor(
    readonly endpoint: Endpoint,
    readonly traits: EngineTraits,
    readonly config: ClientConfig,
  ) {
    this.#modem = new Modem(endpoint, `/v1.${traits.api}`);
    this.docker = new Dockerode({ modem: this.#modem } as Dockerode.DockerOptions);
  }

  /** dockerode's own call copies the body, secrets included, into the URL. */
  async createContainer(name: string, settings: Dockerode.ContainerCreateOptions): Promise<CreatedContainer> {
    const { Id, Warnings } = await this.post<{ Id: string; Warnings?: string[] }>("/containers/create", settings, {
      name,
    });
    return Object.assign(this.docker.getContainer(Id), { warnings: Warnings ?? [] });
  }

  /** Before API 1.44 a container is created on one network, so it joins the others before it starts. */
  join({ id }: Dockerode.Container, network: string, IPv4Address: string): Promise<void> {
    return this.docker.getNetwork(network).connect({ Container: id, EndpointConfig: { IPAMConfig: { IPv4Address } } });
  }

  /** For calls that dockerode lacks, or whose answer it drops. */
  post<Answer>(path: string, body: object, query: object = {}): Promise<Answer> {
    return this.#modem.send({ path: `${path}?`, options: { _query: query, _body: body } });
  }

  /** dockerode's own call sends its options as a body, which can land on the container's stdin. */
  attach(container: Dockerode.Container, stdin: boolean): Promise<Socket> {
    return this.#modem.send({
      hijack: true,
      path: `/containers/${container.id}/attach?`,
      options: { stream: true, stdin, stdout: true, stderr: true, detachKeys: DETACH_KEYS },
      file: Buffer.alloc(0),
    });
  }

  attempt<Result>(step: string, work: Promise<Result>): Promise<Result> {
    return work.catch(async (error) => Promise.reject(await this.explain(error, step)));
  }

  /** Turns a failed step into an error for the user. `step` completes "The engine could not". */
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
}

export function engineMessage(error: unknown): string {
  return errnoOf(error) === "ECONNRESET" ? CONNECTION_CUT : messageOf(error).trim();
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

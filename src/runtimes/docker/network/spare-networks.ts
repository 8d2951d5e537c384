/**
 * The gateway tells raw TCP hosts apart by the address that the sandbox dialled, and an endpoint has one address.
 * So each spare address is one more sealed network. An endpoint's `LinkLocalIPs` will not do: the engine's firewall
 * drops them on an internal network, and their route lets datagrams through to link-local addresses of the host.
 */
import type Dockerode from "dockerode";
import { rawHostsOf } from "../../../../gateway/protocol/raw-hosts.js";
import type { GatewayNetwork } from "../../plan.js";
import { nameInRun } from "../labels.js";
import type { DockerRun } from "../run.js";
import { claimNetwork, type RunNetwork } from "./run-network.js";

const MAX_SPARES = 16;

interface Member {
  container: Dockerode.Container;
  role: "gateway" | "sandbox";
}

/** A network takes time to make, so none is held in reserve: they are added as entries call for them. */
export class SpareNetworks {
  readonly networks: RunNetwork[] = [];
  readonly #hosts = new Set<string>();
  readonly #members: Member[] = [];
  #attempts = 0;
  #queue: Promise<unknown> = Promise.resolve();
  readonly #run: DockerRun;
  readonly #plan: GatewayNetwork;

  constructor(run: DockerRun, plan: GatewayNetwork) {
    this.#run = run;
    this.#plan = plan;
  }

  /** Adds an address for each new raw TCP host among `rules`. The gateway never takes an address back from a host. */
  provideFor(rules: string[], requestRules: string[] = []): Promise<void> {
    const { gateway } = this.#plan;
    const hosts = rawHostsOf({ ...gateway, policy: { ...gateway.policy, rules, requestRules } });
    return this.#enqueue(async () => {
      const withoutAddress: string[] = [];
      for (const host of hosts.keys()) {
        if (this.#hosts.has(host)) continue;
        if (withoutAddress.length > 0 || !(await this.#add())) withoutAddress.push(host);
        this.#hosts.add(host);
      }
      if (withoutAddress.length === 0) return;
      const which =
        withoutAddress.length > 1 ? `${withoutAddress[0]} and ${withoutAddress.length - 1} more` : withoutAddress[0];
      this.#run.context.notify(`No address is left for raw TCP to ${which}. Connect through HTTPS_PROXY instead.`);
    });
  }

  /** The gateway hands the addresses out in the order in which the hosts came. */
  addressOf(host: string): string | undefined {
    return this.networks[[...this.#hosts].indexOf(host)]?.gateway;
  }

  /** Puts a container on each network, present and future. */
  admit(container: Dockerode.Container, role: Member["role"]): Promise<void> {
    return this.#enqueue(async () => {
      this.#members.push({ container, role });
      for (const network of this.networks) await this.#join({ container, role }, network);
    });
  }

  async #add(): Promise<boolean> {
    if (this.networks.length >= MAX_SPARES) return false;
    const name = nameInRun(this.#run.plan.runId, `spare-${++this.#attempts}`);
    const network = await claimNetwork(this.#run, { name, reach: "nothing", pool: this.#plan.pool });
    if (!network) return false;
    await Promise.all(this.#members.map((member) => this.#join(member, network)));
    this.networks.push(network);
    return true;
  }

  #join({ container, role }: Member, network: RunNetwork): Promise<void> {
    return this.#run.cleanup.step(() => this.#run.engine.join(container, network.name, network[role]));
  }

  #enqueue(work: () => Promise<void>): Promise<void> {
    const done = this.#queue.then(work);
    this.#queue = done.catch(() => {});
    return done;
  }
}

/**
 * A run's own networks. An internal network has no route out, but the host still answers at the bridge's address.
 * A sealed one has no such address either. An engine that does not confirm a setting gets no sandbox.
 */
import { isIP } from "node:net";
import type Dockerode from "dockerode";
import { HarnessError } from "../../../errors.js";
import type { SubnetPool } from "../../plan.js";
import { type Engine, engineMessage } from "../engine/engine.js";
import type { Labels } from "../labels.js";
import { removeNetwork } from "../remove.js";
import type { DockerRun } from "../run.js";
import { chooseSubnet, hostRoutes, type Subnet } from "./subnets.js";

const NO_BRIDGE_ADDRESS = "com.docker.network.bridge.inhibit_ipv4";
const MTU = "com.docker.network.driver.mtu";
const LOST_RACE = /overlap|already used/i;
const MAX_RACES = 100;

/** What a container on the network can reach besides its neighbours. */
export type Reach = "nothing" | "machine" | "everything";

export interface RunNetwork extends Subnet {
  name: string;
}

interface NetworkRequest extends RunNetwork {
  reach: Reach;
  labels: Labels;
  mtu: string | undefined;
}

/** Resolves to undefined when the pool is full. */
export async function claimNetwork(
  run: DockerRun,
  { name, reach, pool }: { name: string; reach: Reach; pool: SubnetPool },
): Promise<RunNetwork | undefined> {
  const { engine, labels, cleanup } = run;
  const lost: string[] = [];
  let swept = false;
  for (;;) {
    const networks = await engine.docker.listNetworks();
    const subnet = chooseSubnet(pool.ranges, [...takenSubnets(networks), ...lost], Math.random());
    if (!subnet && swept) return undefined;
    if (!subnet) {
      await run.sweep();
      swept = true;
      continue;
    }
    const mtu = networks.find(({ Name }) => Name === "bridge")?.Options?.[MTU];
    const request = { ...subnet, name, reach, labels, mtu };
    try {
      const create = (): Promise<Created> => (engine.traits.podman ? createOnPodman : createOnDocker)(engine, request);
      const created = await cleanup.make("networks", create, ({ network }) => removeNetwork(network));
      if (reach !== "everything") await confirmSeal(engine, request, created);
      return { ...subnet, name };
    } catch (error) {
      if (error instanceof HarnessError || !LOST_RACE.test(engineMessage(error)) || lost.length >= MAX_RACES)
        throw error;
      lost.push(subnet.cidr);
    }
  }
}

export function takenSubnets(networks: Dockerode.NetworkInspectInfo[]): string[] {
  return [...networks.flatMap(({ IPAM }) => IPAM?.Config ?? []).flatMap(({ Subnet }) => Subnet ?? []), ...hostRoutes()];
}

export function poolIsFull({ ranges, namedByUser }: SubnetPool): HarnessError {
  const pool = `${ranges.join(" or ")}${namedByUser ? " (HARNESS_EGRESS_SUBNET)" : ""}`;
  return new HarnessError("unavailable", `No /29 subnet is free in ${pool}: other networks or routes cover it all.`, {
    fix: "Wait for a run to end, or set HARNESS_EGRESS_SUBNET to a larger range that this machine does not use.",
  });
}

interface Created {
  network: Dockerode.Network;
  warning?: string;
}

async function createOnDocker(engine: Engine, request: NetworkRequest): Promise<Created> {
  const { Id, Warning } = await engine.post<{ Id: string; Warning?: string }>("/networks/create", {
    Name: request.name,
    Driver: "bridge",
    Internal: request.reach !== "everything",
    EnableIPv6: false,
    IPAM: { Driver: "default", Config: [{ Subnet: request.cidr, Gateway: request.bridge }] },
    Options: { [MTU]: request.mtu, [NO_BRIDGE_ADDRESS]: request.reach === "nothing" ? "true" : undefined },
    Labels: request.labels,
  });
  return { network: engine.docker.getNetwork(Id), warning: Warning };
}

/** Podman's Docker API ignores the sealing option. Its own API gives an internal network without DNS no address. */
async function createOnPodman(engine: Engine, request: NetworkRequest): Promise<Created> {
  const { id } = await engine.post<{ id: string }>("/libpod/networks/create", {
    name: request.name,
    driver: "bridge",
    internal: true,
    dns_enabled: false,
    ipv6_enabled: false,
    subnets: [{ subnet: request.cidr }],
    labels: request.labels,
  });
  return { network: engine.docker.getNetwork(id) };
}

async function confirmSeal(engine: Engine, request: NetworkRequest, { network, warning }: Created): Promise<void> {
  const { Internal, EnableIPv6, Options, IPAM } = await network.inspect();
  const { podman, bridgesToMachine, description } = engine.traits;
  const hasAddress = podman
    ? IPAM?.Config?.some(({ Gateway = "" }) => isIP(Gateway))
    : Options?.[NO_BRIDGE_ADDRESS] !== "true" || (bridgesToMachine && hostRoutes().includes(`${request.bridge}/32`));
  const fault = [
    warning && `it warned: ${warning}`,
    !Internal && "the network is not internal",
    EnableIPv6 && "the network has IPv6",
    request.reach === "nothing" && hasAddress && "the host has an address on the network",
  ].find(Boolean);
  if (!fault) return;
  throw new HarnessError("unsupported", `${description} did not seal the sandbox's network: ${fault}.`, {
    fix: "Use Docker 20.10 or later, or set HARNESS_CONTAINER_RUNTIME=bubblewrap.",
  });
}

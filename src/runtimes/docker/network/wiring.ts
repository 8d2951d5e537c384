/** Turns each kind of network plan into networks, and into the settings that put a sandbox on them. */
import type Dockerode from "dockerode";
import { MACHINE_HOST } from "../../../../gateway/policy/spec.js";
import { HarnessError } from "../../../errors.js";
import { gatewayVariables } from "../../gateway-access.js";
import type {
  ExistingNetwork,
  GatewayNetwork,
  MachineOnlyNetwork,
  NetworkPlan,
  OpenNetwork,
  PublishedPort,
  SubnetPool,
} from "../../plan.js";
import { overProxies, proxyVariables } from "../engine/client-config.js";
import { tolerating } from "../engine/engine.js";
import { nameInRun } from "../labels.js";
import type { Site } from "../site.js";
import { relayToMachine } from "./machine-relay.js";
import { claimNetwork, poolIsFull, type Reach, type RunNetwork } from "./run-network.js";
import { SpareNetworks } from "./spare-networks.js";

export interface Wiring {
  /** The run's own network, if it has one. */
  network?: RunNetwork;
  spares?: SpareNetworks;
  host: Dockerode.HostConfig;
  /** Adds what the network calls for to a program's variables. */
  variables(own: Record<string, string>): Record<string, string>;
}

/** Podman leaves IPv6 on, and the host answers at the bridge's link-local address. */
const NO_IPV6 = { "net.ipv6.conf.all.disable_ipv6": "1", "net.ipv6.conf.default.disable_ipv6": "1" };

export interface GatewayWiring extends Wiring {
  network: RunNetwork;
  spares: SpareNetworks;
}

export function wireWithoutGateway(site: Site, network: Exclude<NetworkPlan, GatewayNetwork>): Promise<Wiring> {
  switch (network.kind) {
    case "open":
      return wireOpen(site, network);
    case "existing":
      return wireExisting(site, network);
    case "machine-only":
      return wireMachineOnly(site, network);
  }
}

export async function requireNetwork({ engine }: Site, name: string): Promise<Dockerode.NetworkInspectInfo> {
  const found = await tolerating([404], engine.docker.getNetwork(encodeURIComponent(name)).inspect());
  if (found?.Id) return found;
  throw new HarnessError("not-found", `The engine has no network named "${name}".`, {
    fix: "Choose one of those that `docker network ls` shows, or create it.",
  });
}

async function wireOpen(site: Site, plan: OpenNetwork): Promise<Wiring> {
  const { bridgesToMachine, local } = site.engine.traits;
  // Runs cannot share a relay, so one that needs it gets a bridge, and with that an address, of its own.
  if (bridgesToMachine && plan.pool && plan.machinePorts.length > 0) {
    const network = await claimMain(site, plan.pool, "everything");
    const host = await openToMachine(site, network, plan.machinePorts);
    return { ...unlocked(site, plan.ports, host), network };
  }
  if (local && plan.machinePorts.length > 0) {
    site.context.notify("On this engine, a server on your machine must listen on all addresses, or use --egress.");
  }
  if (site.engine.endpoint.kind === "tcp" && plan.machinePorts.length > 0) {
    site.context.notify("An engine on TCP may have no way to your machine's model. With --egress, harness relays it.");
  }
  return unlocked(site, plan.ports, { ExtraHosts: machineAlias(site) });
}

async function wireExisting(site: Site, { name, ports }: ExistingNetwork): Promise<Wiring> {
  if (name.startsWith("container:")) return unlocked(site, ports, { NetworkMode: name });
  if (!["default", "host", "none"].includes(name)) await requireNetwork(site, name);
  const ExtraHosts = name === "host" ? [`${MACHINE_HOST}:127.0.0.1`] : machineAlias(site);
  return unlocked(site, ports, { NetworkMode: name, ExtraHosts });
}

async function wireMachineOnly(site: Site, plan: MachineOnlyNetwork): Promise<Wiring> {
  const network = await claimMain(site, plan.pool, "machine");
  // Its own address is a resolver that can pass nothing on. Old engines then give no answer, so the wait is kept short.
  const noDns = { ...locked(site, network.sandbox), DnsOptions: ["timeout:1", "attempts:1"] };
  const host = { ...noDns, ...(await openToMachine(site, network, plan.machinePorts)) };
  return { network, host, variables: (own) => own };
}

export async function wireGateway(site: Site, plan: GatewayNetwork): Promise<GatewayWiring> {
  const network = await claimMain(site, plan.pool, plan.directToMachine ? "machine" : "nothing");
  const direct = plan.directToMachine && (await openToMachine(site, network, plan.directToMachine.machinePorts));
  const spares = new SpareNetworks(site, plan);
  await spares.provideFor(plan.gateway.policy.rules, plan.gateway.policy.requestRules);
  // Podman writes its own entry for the machine's name into /etc/hosts, which would hide the gateway's answer.
  const machine = spares.addressOf(MACHINE_HOST) ?? network.gateway;
  const ExtraHosts = site.engine.traits.podman ? [`${MACHINE_HOST}:${machine}`] : [];
  return {
    network,
    spares,
    host: { ...locked(site, network.gateway), ExtraHosts, ...direct },
    variables: (own) => ({ ...own, ...gatewayVariables(network.gateway, plan.gateway) }),
  };
}

async function claimMain(site: Site, pool: SubnetPool, reach: Reach): Promise<RunNetwork> {
  const { bridgesToMachine, description } = site.engine.traits;
  if (reach !== "nothing" && !bridgesToMachine) {
    throw new HarnessError("unsupported", `${description} has no direct way from a sandbox to this machine.`, {
      fix: `Name the ports, as in --egress ${MACHINE_HOST}:1234.`,
    });
  }
  const network = await claimNetwork(site, { name: nameInRun(site.plan.runId), reach, pool });
  if (!network) throw poolIsFull(pool);
  return network;
}

async function openToMachine(site: Site, network: RunNetwork, ports: number[]): Promise<Dockerode.HostConfig> {
  for (const port of new Set(ports)) {
    const relay = (): Promise<() => void> => relayToMachine(network, port, site.context.notify);
    await site.belongings.make("processes", relay, (end) => end());
  }
  return { ExtraHosts: [`${MACHINE_HOST}:${network.bridge}`] };
}

/** Engines in a virtual machine, and Podman, provide the name themselves. */
function machineAlias({ engine: { traits } }: Site): string[] {
  return traits.local && !traits.podman ? [`${MACHINE_HOST}:host-gateway`] : [];
}

/** Without a resolver of our choosing, engines before 25.0.5 pass queries from an internal network to the host's. */
function locked({ engine }: Site, resolver: string): Dockerode.HostConfig {
  return { Dns: [resolver], DnsSearch: ["."], Sysctls: engine.traits.podman ? NO_IPV6 : {} };
}

function unlocked({ engine }: Site, ports: PublishedPort[], host: Dockerode.HostConfig): Wiring {
  const PortBindings: Record<string, { HostIp: string; HostPort: string }[]> = {};
  for (const { hostAddress = "", hostPort, sandboxPort, protocol } of ports) {
    const key = `${sandboxPort}/${protocol}`;
    PortBindings[key] = [...(PortBindings[key] ?? []), { HostIp: hostAddress, HostPort: String(hostPort) }];
  }
  const proxies = proxyVariables(engine.config, engine.endpoint.address);
  return {
    host: { ...host, PortBindings, CapAdd: ["NET_RAW"] },
    variables: (own) => overProxies(proxies, own),
  };
}

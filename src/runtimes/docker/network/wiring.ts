/** Turns each kind of network plan into networks, and into the settings that put a sandbox on them. */
import type Dockerode from "dockerode";
import { MACHINE_HOST } from "../../../../gateway/policy/spec.js";
import type { ForwardedPort } from "../../../../gateway/protocol/config.js";
import { HarnessError } from "../../../errors.js";
import { withGatewayVariables } from "../../gateway-access.js";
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
import type { DockerRun, Settings } from "../run.js";
import { relayToMachine } from "./machine-relay.js";
import { claimNetwork, poolIsFull, type Reach, type RunNetwork } from "./run-network.js";
import { SpareNetworks } from "./spare-networks.js";

export interface Wiring {
  /** The run's own network, if it has one. */
  network?: RunNetwork;
  spares?: SpareNetworks;
  /** The settings of the container that joins the network: the relay, or else the sandbox. */
  host: Dockerode.HostConfig;
  /** Chosen here, because `NO_PROXY` must name it before the container exists. */
  hostname?: string;
  /** The ports that the engine publishes. Present on every network that is not locked. */
  ports?: PublishedPort[];
  /** The container whose network the sandbox shares, if the run has one. See relay-container.ts. */
  relay?: {
    id: string;
    /** For each port of the sandbox that it publishes, the port at which it takes the connections. */
    entrances: Map<number, number>;
    /** Resolves with the cause when it ends. */
    failed: Promise<HarnessError>;
  };
  /** Adds what the network calls for to a program's variables. */
  variables(own: Record<string, string>): Record<string, string>;
}

/** Podman leaves IPv6 on, and the host answers at the bridge's link-local address. */
const NO_IPV6 = { "net.ipv6.conf.all.disable_ipv6": "1", "net.ipv6.conf.default.disable_ipv6": "1" };

export interface GatewayWiring extends Wiring {
  network: RunNetwork;
  spares: SpareNetworks;
}

export function wireWithoutGateway(run: DockerRun, network: Exclude<NetworkPlan, GatewayNetwork>): Promise<Wiring> {
  switch (network.kind) {
    case "open":
      return wireOpen(run, network);
    case "existing":
      return wireExisting(run, network);
    case "machine-only":
      return wireMachineOnly(run, network);
  }
}

export async function requireNetwork({ engine }: DockerRun, name: string): Promise<Dockerode.NetworkInspectInfo> {
  const found = await tolerating([404], engine.docker.getNetwork(encodeURIComponent(name)).inspect());
  if (found?.Id) return found;
  throw new HarnessError("not-found", `The engine has no network named "${name}".`, {
    fix: "Choose one of those that `docker network ls` shows, or create it.",
  });
}

async function wireOpen(run: DockerRun, plan: OpenNetwork): Promise<Wiring> {
  const { bridgesToMachine, local } = run.engine.traits;
  // Runs cannot share a relay, so one that needs it gets a bridge, and with that an address, of its own.
  if (bridgesToMachine && plan.pool && plan.machinePorts.length > 0) {
    const network = await claimMain(run, plan.pool, "everything");
    const host = await openToMachine(run, network, plan.machinePorts);
    return { ...unlocked(run, plan.ports, host), network };
  }
  if (local && plan.machinePorts.length > 0) {
    run.context.notify("On this engine, a server on your machine must listen on all addresses, or use --egress.");
  }
  if (run.engine.endpoint.kind === "tcp" && plan.machinePorts.length > 0) {
    run.context.notify("An engine on TCP may have no way to your machine's model. With --egress, harness relays it.");
  }
  return unlocked(run, plan.ports, { ExtraHosts: machineAlias(run) });
}

async function wireExisting(run: DockerRun, { name, ports }: ExistingNetwork): Promise<Wiring> {
  if (name.startsWith("container:")) return unlocked(run, ports, { NetworkMode: name });
  if (!["default", "host", "none"].includes(name)) await requireNetwork(run, name);
  const ExtraHosts = name === "host" ? [`${MACHINE_HOST}:127.0.0.1`] : machineAlias(run);
  return unlocked(run, ports, { NetworkMode: name, ExtraHosts });
}

async function wireMachineOnly(run: DockerRun, plan: MachineOnlyNetwork): Promise<Wiring> {
  const network = await claimMain(run, plan.pool, "machine");
  // The sandbox's own address is its resolver, so no query leaves. Old engines then never answer: keep the wait short.
  const noDns = { ...locked(run, network.sandbox), DnsOptions: ["timeout:1", "attempts:1"] };
  const host = { ...noDns, ...(await openToMachine(run, network, plan.machinePorts)) };
  return { network, host, variables: (own) => own };
}

export async function wireGateway(run: DockerRun, plan: GatewayNetwork): Promise<GatewayWiring> {
  const network = await claimMain(run, plan.pool, plan.directToMachine ? "machine" : "nothing");
  const direct = plan.directToMachine && (await openToMachine(run, network, plan.directToMachine.machinePorts));
  const spares = new SpareNetworks(run, plan);
  await spares.provideFor(plan.gateway.policy.rules, plan.gateway.policy.requestRules);
  // Podman writes its own entry for the machine's name into /etc/hosts, which would hide the gateway's answer.
  const machine = spares.addressOf(MACHINE_HOST) ?? network.gateway;
  const ExtraHosts = run.engine.traits.podman ? [`${MACHINE_HOST}:${machine}`] : [];
  const hostname = nameInRun(run.plan.runId);
  const addresses = { gateway: network.gateway, own: [hostname, network.sandbox] };
  return {
    network,
    spares,
    hostname,
    host: { ...locked(run, network.gateway), ExtraHosts, ...direct },
    variables: (own) => withGatewayVariables(own, addresses, plan.gateway),
  };
}

async function claimMain(run: DockerRun, pool: SubnetPool, reach: Reach): Promise<RunNetwork> {
  const { bridgesToMachine, description } = run.engine.traits;
  if (reach !== "nothing" && !bridgesToMachine) {
    throw new HarnessError("unsupported", `${description} has no direct way from a sandbox to this machine.`, {
      fix: `Name the ports, as in --egress ${MACHINE_HOST}:1234.`,
    });
  }
  const network = await claimNetwork(run, { name: nameInRun(run.plan.runId), reach, pool });
  if (!network) throw poolIsFull(pool);
  return network;
}

async function openToMachine(run: DockerRun, network: RunNetwork, ports: number[]): Promise<Dockerode.HostConfig> {
  for (const port of new Set(ports)) {
    const relay = (): Promise<() => void> => relayToMachine(network, port, run.context.notify);
    await run.cleanup.make("processes", relay, (end) => end());
  }
  return { ExtraHosts: [`${MACHINE_HOST}:${network.bridge}`] };
}

/** Engines in a virtual machine, and Podman, provide the name themselves. */
function machineAlias({ engine: { traits } }: DockerRun): string[] {
  return traits.local && !traits.podman ? [`${MACHINE_HOST}:host-gateway`] : [];
}

/** Without a resolver of our choosing, engines before 25.0.5 pass queries from an internal network to the host's. */
function locked({ engine }: DockerRun, resolver: string): Dockerode.HostConfig {
  return { Dns: [resolver], DnsSearch: ["."], Sysctls: engine.traits.podman ? NO_IPV6 : {} };
}

function unlocked({ engine }: DockerRun, ports: PublishedPort[], host: Dockerode.HostConfig): Wiring {
  const proxies = proxyVariables(engine.config, engine.endpoint.address);
  return { host, ports, variables: (own) => overProxies(proxies, own) };
}

/** The settings that put a container on the run's network: the relay's if there is one, and otherwise the sandbox's. */
export function networkSettings({ network, host, hostname, ports = [], relay }: Wiring): Settings {
  if (relay) return { HostConfig: { NetworkMode: `container:${relay.id}` } };
  const PortBindings: Record<string, { HostIp: string; HostPort: string }[]> = {};
  for (const { hostAddress = "", hostPort, sandboxPort, protocol } of ports) {
    const key = `${sandboxPort}/${protocol}`;
    PortBindings[key] = [...(PortBindings[key] ?? []), { HostIp: hostAddress, HostPort: String(hostPort) }];
  }
  return {
    Hostname: hostname,
    ExposedPorts: Object.fromEntries(Object.keys(PortBindings).map((port) => [port, {}])),
    HostConfig: { ...host, PortBindings, ...(network && { NetworkMode: network.name }) },
    NetworkingConfig: network && {
      EndpointsConfig: { [network.name]: { IPAMConfig: { IPv4Address: network.sandbox } } },
    },
  };
}

/** Above the range from which Linux gives ports to clients, and far from those that servers usually choose. */
const FIRST_RELAY_PORT = 61_000;

/** Gives each of `ports` a port of harness's own, which the plan uses for nothing else. */
export function relayPortsFor(ports: number[], network: NetworkPlan): Map<number, number> {
  const forwards = (network.kind === "gateway" && network.forwards) || [];
  const taken = new Set([...forwards, ...network.ports.map(({ sandboxPort }) => sandboxPort)]);
  const chosen = new Map<number, number>();
  let next = FIRST_RELAY_PORT;
  for (const port of new Set(ports)) {
    while (taken.has(next)) next++;
    chosen.set(port, next++);
  }
  return chosen;
}

/** Where the gateway at `address` takes the relay's connections. A forwarded port itself may be one of the gateway's own. */
export function forwardsAt(address: string, network: GatewayNetwork): ForwardedPort[] {
  return [...relayPortsFor(network.forwards ?? [], network)].map(([machinePort, port]) => ({
    address,
    port,
    machinePort,
  }));
}

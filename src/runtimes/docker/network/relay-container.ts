/**
 * Nothing outside a container can listen or connect on its loopback. So a run that forwards or publishes a port gets a
 * relay container, which takes the sandbox's place on the network, and the sandbox shares that container's network.
 * The relay starts first, so a forwarded port listens before the program does anything.
 */
import type { Socket } from "node:net";
import type Dockerode from "dockerode";
import { isLoopback } from "../../../../gateway/policy/target.js";
import { type ForwardedPort, LOOPBACK_ADDRESSES, type RelayRoute } from "../../../../gateway/protocol/config.js";
import { HarnessError } from "../../../errors.js";
import { deferred } from "../../../host/async.js";
import { printable } from "../../../host/quoting.js";
import type { NetworkPlan, PublishedPort } from "../../plan.js";
import { readFrames } from "../container/output.js";
import { startContainer } from "../container/run-program.js";
import { hardening } from "../container/settings.js";
import { withStartTimeout } from "../gateway-container.js";
import { nameInRun } from "../labels.js";
import { removeContainer, stopContainer } from "../remove.js";
import type { DockerRun, Settings } from "../run.js";
import { forwardsAt, networkSettings, relayPortsFor, type Wiring } from "./wiring.js";

const NOT_ON_LOOPBACK = "a published port reaches only a server that listens on 0.0.0.0.";

/** Returns the wiring as it is if the run needs no relay. */
export async function withRelay(run: DockerRun, wiring: Wiring): Promise<Wiring> {
  const { network } = run.plan;
  const forwards = network.kind === "gateway" && wiring.network ? forwardsAt(wiring.network.gateway, network) : [];
  const published = portsToRelay(run);
  if (forwards.length + published.length === 0) return wiring;
  const image = await relayImage(run);
  if (!image) return wiring;

  const entrances = relayPortsFor(
    published.map(({ sandboxPort }) => sandboxPort),
    network,
  );
  const isRelayed = (port: PublishedPort): boolean => published.includes(port);
  const ports = wiring.ports?.map((port) =>
    isRelayed(port) ? { ...port, sandboxPort: entrances.get(port.sandboxPort) ?? port.sandboxPort } : port,
  );
  const settings = relaySettings(run, { ...wiring, ports }, routesOf(forwards, entrances));
  const create = (): Promise<Dockerode.Container> =>
    run.engine.createContainer(nameInRun(run.plan.runId, "relay"), { ...settings, Image: image });
  const container = await run.cleanup.make("gateway", create, removeContainer);
  // Its removal may be left to the reaper, but the ports that it publishes must be free when harness exits.
  if (ports) run.cleanup.onRemoval("processes", () => stopContainer(container));
  await wiring.spares?.admit(container, "sandbox");
  const { listening, ended } = follow(await startContainer(run, container, true));
  const failed = ended.then(async (cause) => (await run.engine.loss()) ?? cause);
  await withStartTimeout(Promise.race([listening, failed.then((cause) => Promise.reject(cause))]), "relay");
  return { ...wiring, relay: { id: container.id, entrances, failed } };
}

/**
 * Without a gateway, the engine publishes ports itself. One that other machines can reach stays direct, because a
 * relay would hide each client's address from the server.
 */
function portsToRelay({ plan: { network }, context, isolation }: DockerRun): PublishedPort[] {
  if (isolation?.sharesLoopback === false) {
    if (network.ports.length > 0) context.notify(`Under ${isolation.runtime}, ${NOT_ON_LOOPBACK}`);
    return [];
  }
  if (network.kind === "gateway" || network.kind === "machine-only") return network.ports;
  if (!hasOwnLoopback(network)) return [];
  const tcp = network.ports.filter(({ protocol }) => protocol === "tcp");
  const isLocal = ({ hostAddress = "" }: PublishedPort): boolean => isLoopback(hostAddress);
  for (const { hostPort, sandboxPort } of tcp.filter((port) => !isLocal(port))) {
    context.notify(
      `Port ${hostPort} is open to other machines, and reaches only a server that listens on 0.0.0.0. ` +
        `For one on localhost, use --port 127.0.0.1:${hostPort}:${sandboxPort}.`,
    );
  }
  return tcp.filter(isLocal);
}

function hasOwnLoopback(network: NetworkPlan): boolean {
  return network.kind !== "existing" || !/^(host$|none$|container:)/.test(network.name);
}

/** The gateway's image. A run with no gateway can do without, as on a machine that cannot pull its base. */
async function relayImage({ gatewayImage, context, plan }: DockerRun): Promise<string | undefined> {
  try {
    return await gatewayImage();
  } catch (error) {
    if (plan.network.kind === "gateway" || !(error instanceof HarnessError)) throw error;
    context.notify(`Without the relay, ${NOT_ON_LOOPBACK} ${error.message}`);
    return undefined;
  }
}

function routesOf(forwards: ForwardedPort[], entrances: Map<number, number>): RelayRoute[] {
  return [
    ...forwards.flatMap(({ machinePort, ...to }) =>
      LOOPBACK_ADDRESSES.map((address) => ({ address, port: machinePort, to })),
    ),
    ...[...entrances].map(([port, entrance]) => ({ address: "0.0.0.0", port: entrance, to: { port } })),
  ];
}

function relaySettings({ engine, labels }: DockerRun, wiring: Wiring, routes: RelayRoute[]): Settings {
  const { HostConfig, ...network } = networkSettings(wiring);
  return {
    ...network,
    Cmd: ["relay", JSON.stringify(routes)],
    Labels: labels,
    // As the gateway does, it exits when the engine closes its stdin.
    OpenStdin: true,
    StdinOnce: true,
    Healthcheck: { Test: ["NONE"] },
    HostConfig: {
      ...HostConfig,
      ...hardening(engine.traits),
      ReadonlyRootfs: true,
      Sysctls: { ...HostConfig?.Sysctls, "net.ipv4.ip_unprivileged_port_start": "0" },
    },
  };
}

/** The relay writes to stdout once, when it listens, and to stderr only as it fails. */
function follow(socket: Socket): { listening: Promise<true>; ended: Promise<HarnessError> } {
  const listening = deferred<true>();
  let stderr = "";
  const read = async (): Promise<void> => {
    for await (const { stream, bytes } of readFrames(socket)) {
      if (stream === "stderr") stderr += bytes;
      else listening.resolve(true);
    }
  };
  const explain = (): HarnessError => {
    const cause = printable(stderr.trim()) || "it ended unexpectedly";
    return new HarnessError("sandbox-failed", `The relay of ports stopped, so the sandbox has no network: ${cause}`);
  };
  return { listening: listening.promise, ended: read().then(explain, explain) };
}

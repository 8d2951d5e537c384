/** The gateway's container: the one thing that stands on both the sealed network and an outer one. */
import { setTimeout as sleep } from "node:timers/promises";
import type Dockerode from "dockerode";
import { type Placement, PROXY_PORT } from "../../../gateway/protocol/config.js";
import { type RemoteGateway, superviseGateway } from "../../../gateway/protocol/remote.js";
import type { GatewayControl, RuleChange } from "../../../gateway/protocol/roles.js";
import { HarnessError, messageOf } from "../../errors.js";
import type { GatewayNetwork } from "../plan.js";
import { confinement } from "./container/confinement.js";
import { startContainer } from "./container/run-program.js";
import { controlChannel } from "./control-channel.js";
import { EngineStore } from "./images/engine-store.js";
import { obtainGatewayImage } from "./images/gateway-image.js";
import { nameInRun } from "./labels.js";
import { type GatewayWiring, requireNetwork } from "./network/wiring.js";
import { removeContainer } from "./remove.js";
import type { Settings, Site } from "./site.js";

const ANSWER_TIMEOUT_MS = 5000;
/** ssh, SQL Server, MySQL, PostgreSQL, Redis, the usual second web ports, git and MongoDB. */
const WATCHED_PORTS = [22, 1433, 3306, 5432, 6379, 8080, 8443, 9418, 27017];

const SYSCTLS = {
  // A container inherits the host's value, which is 1, and the gateway would be the sandbox's router.
  "net.ipv4.ip_forward": "0",
  "net.ipv4.ip_unprivileged_port_start": "0",
  // It opens its sockets while the engine is still giving it their addresses.
  "net.ipv4.ip_nonlocal_bind": "1",
  // Neighbours on the outer network can neither find the inner address nor pass for the sandbox.
  "net.ipv4.conf.all.arp_ignore": "1",
  "net.ipv4.conf.all.rp_filter": "1",
  "net.ipv4.conf.default.rp_filter": "1",
};

export interface RunningGateway {
  control: GatewayControl;
  /** Resolves with the cause if the gateway ends unasked. */
  failed: Promise<HarnessError>;
  /** Rejects with the cause if it has ended. A program can fail for that reason, and exit, before `failed` tells. */
  confirm(): Promise<void>;
}

/** It starts on its outer network while the sealed one is still being made, and listens nowhere until it is told to. */
export async function startGatewayContainer(
  site: Site,
  plan: GatewayNetwork,
  wired: Promise<GatewayWiring>,
): Promise<RunningGateway> {
  const { engine, belongings, context } = site;
  const settings = await gatewaySettings(site, plan);
  let control: RemoteGateway | undefined;
  belongings.onRemoval("processes", () => unlessSlow(control?.stop().catch(() => {})));
  const create = (): Promise<Dockerode.Container> =>
    engine.createContainer(nameInRun(site.plan.runId, "gateway"), settings);
  const container = await belongings.make("gateway", create, removeContainer);
  const socket = await startContainer(site, container, true);

  const { stream, diagnostics } = controlChannel(socket);
  const explain = async (cause: unknown): Promise<HarnessError> => {
    if (cause instanceof HarnessError) return cause;
    const message = `The gateway stopped, so the sandbox has no network: ${diagnostics() || messageOf(cause)}`;
    return (await engine.loss()) ?? new HarnessError("gateway-failed", message, { cause });
  };
  const wiring = await wired;
  const join = async (): Promise<void> => {
    await belongings.step(() => engine.join(container, wiring.network.name, wiring.network.gateway));
    await wiring.spares.admit(container, "gateway");
  };
  try {
    const orders = { config: plan.gateway, placement: placementOf(wiring), supervisor: context.supervisor };
    [control] = await Promise.all([superviseGateway(stream, orders), join()]);
  } catch (error) {
    throw await explain(error);
  }
  const { ping } = control;
  const confirm = (): Promise<void> => unlessSlow(ping()).catch(async (error) => Promise.reject(await explain(error)));
  return {
    control: withRoomForChanges(site, control, wiring, confirm),
    failed: control.failed.then(explain),
    confirm,
  };
}

/** A gateway that hangs must not keep a run from ending. */
function unlessSlow(call: Promise<void> | undefined): Promise<void> {
  return Promise.race([call, sleep(ANSWER_TIMEOUT_MS, undefined, { ref: false })]);
}

function placementOf({ network, spares }: GatewayWiring): Placement {
  return {
    address: network.gateway,
    proxyPort: PROXY_PORT,
    transparent: true,
    watchedPorts: WATCHED_PORTS,
    spareAddresses: spares.networks.map(({ gateway }) => gateway),
    clients: [network, ...spares.networks].map(({ sandbox }) => sandbox),
    sandboxAddress: network.sandbox,
  };
}

function withRoomForChanges(
  { engine }: Site,
  control: GatewayControl,
  wiring: GatewayWiring,
  confirm: RunningGateway["confirm"],
): GatewayControl {
  return {
    ...control,
    async changeRules(change: RuleChange): Promise<void> {
      await engine.attempt("give the gateway another address", wiring.spares.provideFor(change.add));
      const { spareAddresses, clients } = placementOf(wiring);
      await control.changeRules({ ...change, placement: { spareAddresses, clients } }).catch(async (error) => {
        await confirm();
        throw error;
      });
    },
  };
}

async function gatewaySettings(site: Site, { outerNetwork }: GatewayNetwork): Promise<Settings> {
  if (outerNetwork !== undefined && ["host", "null"].includes((await requireNetwork(site, outerNetwork)).Driver)) {
    throw new HarnessError("invalid-input", `The gateway cannot stand on the network "${outerNetwork}".`, {
      fix: "Give --gateway-network the name of a bridge or overlay network.",
    });
  }
  return {
    Image: await obtainGatewayImage(new EngineStore(site.engine, site.context), site.context),
    Labels: site.labels,
    // The engine closes stdin when the CLI's connection ends, however it ends, and the gateway then exits.
    OpenStdin: true,
    StdinOnce: true,
    Healthcheck: { Test: ["NONE"] },
    HostConfig: {
      ...confinement(site.engine.traits),
      NetworkMode: outerNetwork ?? "bridge",
      ReadonlyRootfs: true,
      Sysctls: SYSCTLS,
    },
  };
}

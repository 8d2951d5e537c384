/** The gateway's container: the only one that is on both the sealed network and an outer one. */

import type { Socket } from "node:net";
import { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type Dockerode from "dockerode";
import { type Placement, PROXY_PORT } from "../../../gateway/protocol/config.js";
import { type RemoteGateway, superviseGateway } from "../../../gateway/protocol/remote.js";
import type { GatewayControl, RuleChange } from "../../../gateway/protocol/roles.js";
import { HarnessError, messageOf } from "../../errors.js";
import { printable } from "../../host/quoting.js";
import type { GatewayNetwork } from "../plan.js";
import { readFrames } from "./container/output.js";
import { startContainer } from "./container/run-program.js";
import { hardening } from "./container/settings.js";
import { nameInRun } from "./labels.js";
import { forwardsAt, type GatewayWiring, requireNetwork } from "./network/wiring.js";
import { removeContainer } from "./remove.js";
import type { DockerRun, Settings } from "./run.js";

const ANSWER_TIMEOUT_MS = 5000;
const START_TIMEOUT_S = 120;
/** ssh, SQL Server, MySQL, PostgreSQL, Redis, the usual second web ports, git and MongoDB. */
const WATCHED_PORTS = [22, 1433, 3306, 5432, 6379, 8080, 8443, 9418, 27017];

const SYSCTLS = {
  // A container inherits the host's value of 1, which would make the gateway a router for the sandbox.
  "net.ipv4.ip_forward": "0",
  "net.ipv4.ip_unprivileged_port_start": "0",
  // The gateway listens on its inner addresses before the engine has assigned them.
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
  /** Rejects with the cause if it has ended. A program may fail for that reason and exit before `failed` resolves. */
  confirm(): Promise<void>;
}

/** Starts the gateway on its outer network while the sealed one is being made. It listens only once it is configured. */
export async function startGatewayContainer(
  run: DockerRun,
  plan: GatewayNetwork,
  wired: Promise<GatewayWiring>,
): Promise<RunningGateway> {
  const { engine, cleanup, context } = run;
  const settings = await gatewaySettings(run, plan);
  let control: RemoteGateway | undefined;
  cleanup.onRemoval("processes", () => withTimeout(control?.stop().catch(() => {})));
  const create = (): Promise<Dockerode.Container> =>
    engine.createContainer(nameInRun(run.plan.runId, "gateway"), settings);
  const container = await cleanup.make("gateway", create, removeContainer);
  const socket = await startContainer(run, container, true);

  const { stream, diagnostics } = controlChannel(socket);
  const explain = async (cause: unknown): Promise<HarnessError> => {
    if (cause instanceof HarnessError) return cause;
    const message = `The gateway stopped, so the sandbox has no network: ${diagnostics() || messageOf(cause)}`;
    return (await engine.loss()) ?? new HarnessError("gateway-failed", message, { cause });
  };
  const wiring = await wired;
  const join = async (): Promise<void> => {
    await cleanup.step(() => engine.join(container, wiring.network.name, wiring.network.gateway));
    await wiring.spares.admit(container, "gateway");
  };
  try {
    const placement = { ...placementOf(wiring), forwards: forwardsAt(wiring.network.gateway, plan) };
    const orders = { config: plan.gateway, placement, supervisor: context.supervisor };
    [control] = await Promise.all([withStartTimeout(superviseGateway(stream, orders), "gateway"), join()]);
  } catch (error) {
    throw await explain(error);
  }
  const remote = control;
  const confirm = (): Promise<void> =>
    withTimeout(remote.ping()).catch(async (error) => Promise.reject(await explain(error)));
  const changeRules = async (change: RuleChange): Promise<void> => {
    await engine.attempt("give the gateway another address", wiring.spares.provideFor(change.add));
    const { spareAddresses, clients } = placementOf(wiring);
    await remote.changeRules({ ...change, placement: { spareAddresses, clients } }).catch(async (error) => {
      await confirm();
      throw error;
    });
  };
  return { control: { ...remote, changeRules }, failed: remote.failed.then(explain), confirm };
}

/** `name` is what is starting, for the error. */
export async function withStartTimeout<Started>(starting: Promise<Started>, name: string): Promise<Started> {
  // Many short sleeps, so that the time that this process spends stopped does not count.
  for (let waited = 0; waited < START_TIMEOUT_S; waited += 5) {
    const started = await Promise.race([starting, sleep(5000, undefined, { ref: false })]);
    if (started) return started;
  }
  throw new HarnessError("gateway-failed", `The ${name} did not start within ${START_TIMEOUT_S} seconds.`, {
    fix: "Check that the engine's machine is not overloaded, and try again.",
  });
}

/** A gateway that hangs must not keep a run from ending. */
function withTimeout(call: Promise<void> | undefined): Promise<void> {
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

async function gatewaySettings(run: DockerRun, { outerNetwork }: GatewayNetwork): Promise<Settings> {
  if (outerNetwork !== undefined && ["host", "null"].includes((await requireNetwork(run, outerNetwork)).Driver)) {
    throw new HarnessError("invalid-input", `The gateway cannot stand on the network "${outerNetwork}".`, {
      fix: "Give --gateway-network the name of a bridge or overlay network.",
    });
  }
  return {
    Image: await run.gatewayImage(),
    Labels: run.labels,
    // The engine closes stdin when the CLI's connection ends, however it ends, and the gateway then exits.
    OpenStdin: true,
    StdinOnce: true,
    Healthcheck: { Test: ["NONE"] },
    HostConfig: {
      ...hardening(run.engine.traits),
      NetworkMode: outerNetwork ?? "bridge",
      ReadonlyRootfs: true,
      Sysctls: SYSCTLS,
    },
  };
}

const KEPT_DIAGNOSTICS = 2000;

/**
 * The gateway's stdin and stdout as one stream, and the end of what it wrote to stderr.
 * The stream closes when the gateway is gone, and never just ends: Node's HTTP/2 would answer an end with a shutdown,
 * and crash on a write that it had already scheduled.
 */
function controlChannel(socket: Socket): { stream: Duplex; diagnostics(): string } {
  let stderr = "";
  let wantsMore = (): void => {};
  const channel = new Duplex({
    read: () => wantsMore(),
    // Node's HTTP/2 does not read while its write is pending. If both ends waited, heavy traffic both ways would
    // stop them for good. The session's flow control bounds what queues here.
    write(bytes, _encoding, done) {
      socket.write(bytes);
      done();
    },
    final: (done) => socket.end(() => done()),
    destroy(error, done) {
      socket.destroy();
      wantsMore();
      done(error);
    },
  });
  const receive = async (): Promise<void> => {
    for await (const { stream, bytes } of readFrames(socket)) {
      if (stream === "stderr") stderr = (stderr + bytes).slice(-KEPT_DIAGNOSTICS);
      else if (!channel.push(bytes)) await new Promise<void>((resolve) => (wantsMore = resolve));
    }
  };
  const close = (): unknown => channel.destroy();
  receive().then(close, close);
  return {
    stream: channel.on("error", () => {}),
    diagnostics: () => stderr.trim().split("\n").map(printable).join("\n"),
  };
}

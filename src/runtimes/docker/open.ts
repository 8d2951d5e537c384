/** Builds one run's sandbox. Steps that do not depend on each other overlap. */
import { once } from "../../host/once.js";
import type { Plan } from "../plan.js";
import type { RunContext, Sandbox } from "../runtime.js";
import { Belongings } from "./belongings.js";
import { Containers, firstPart } from "./containers.js";
import type { Engine } from "./engine/engine.js";
import { type RunningGateway, startGatewayContainer } from "./gateway-container.js";
import { hireJanitor } from "./janitor/janitor.js";
import { runLabels } from "./labels.js";
import { type Wiring, wireGateway, wireWithoutGateway } from "./network/wiring.js";
import { prune } from "./prune.js";
import { DockerSandbox } from "./sandbox.js";
import { dismantle, type Site } from "./site.js";

export async function open(engine: Engine, plan: Plan, context: RunContext): Promise<Sandbox> {
  context.signal.throwIfAborted();
  // When one step fails, this ends a pull or a build that another has begun.
  const failure = new AbortController();
  const site: Site = {
    engine,
    plan,
    context: { ...context, signal: AbortSignal.any([context.signal, failure.signal]) },
    labels: runLabels(plan.runId),
    belongings: new Belongings(),
    janitor: hireJanitor(engine, plan.runId),
    sweep: once(() => prune(engine).catch(() => {})),
  };
  try {
    const sandbox = await unlessAborted(assemble(site), context.signal);
    void site.sweep();
    return sandbox;
  } catch (error) {
    failure.abort();
    await dismantle(site);
    context.signal.throwIfAborted();
    throw await engine.explain(error, "build the sandbox");
  }
}

async function assemble(site: Site): Promise<Sandbox> {
  const { plan } = site;
  const containers = new Containers(site);
  const [wiring, starting] = startNetwork(site);
  const control = starting.then((gateway) => gateway?.control);
  const creating = Promise.all([containers.firstImage(), wiring]).then(async ([image, wiring]) => {
    const surroundings = { wiring, gateway: control };
    return { image, surroundings, first: await containers.create(firstPart(plan), surroundings, image) };
  });
  const [parts, gateway] = await Promise.all([creating, starting, control]);
  const sandbox = new DockerSandbox(site, { ...parts, containers, gateway });
  if (!plan.setup) await (plan.main ? sandbox.mainStage() : sandbox.idle());
  return sandbox;
}

/** The sandbox's container can be made as soon as there is a network, while the gateway is still starting. */
function startNetwork(site: Site): [Promise<Wiring>, Promise<RunningGateway | undefined>] {
  const { network } = site.plan;
  if (network.kind !== "gateway") return [wireWithoutGateway(site, network), Promise.resolve(undefined)];
  const wiring = wireGateway(site, network);
  return [wiring, startGatewayContainer(site, network, wiring)];
}

function unlessAborted<Result>(work: Promise<Result>, signal: AbortSignal): Promise<Result> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    signal.addEventListener("abort", abort);
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

/** Builds one run's sandbox. Steps that do not depend on each other overlap. */
import { setMaxListeners } from "node:events";
import { once } from "../../host/async.js";
import type { Plan } from "../plan.js";
import type { RunContext, Sandbox } from "../runtime.js";
import { confinesExecs } from "./container/exec-probe.js";
import { inheritedUmask } from "./container/inherited.js";
import { execRefusal, findIsolation } from "./container/isolation.js";
import { limitSettings } from "./container/limits.js";
import { Containers } from "./containers.js";
import type { Engine } from "./engine/engine.js";
import { type RunningGateway, startGatewayContainer } from "./gateway-container.js";
import { EngineStore, obtainGatewayImage } from "./images/engine-store.js";
import { runLabels } from "./labels.js";
import { withRelay } from "./network/relay-container.js";
import { type Wiring, wireGateway, wireWithoutGateway } from "./network/wiring.js";
import { startReaper } from "./reaper/reaper.js";
import { prune } from "./remove.js";
import { CleanupStack, type DockerRun, tearDown } from "./run.js";
import { DockerSandbox } from "./sandbox.js";

export async function open(engine: Engine, plan: Plan, context: RunContext): Promise<Sandbox> {
  context.signal.throwIfAborted();
  // When one step fails, this ends a pull or a build that another has begun.
  const failure = new AbortController();
  const run: DockerRun = {
    isolation: findIsolation(plan, engine.traits),
    allowsExec: once(() => confinesExecs(run)),
    dropOutput: new AbortController(),
    engine,
    plan,
    context: { ...context, signal: AbortSignal.any([context.signal, failure.signal]) },
    labels: runLabels(plan.runId),
    cleanup: new CleanupStack(),
    reaper: startReaper(engine, plan.runId),
    umask: inheritedUmask(),
    gatewayImage: once(() => obtainGatewayImage(new EngineStore(engine, run.context), run.context)),
    sweep: once(() => prune(engine).catch(() => {})),
  };
  // Every running program adds a listener, and a session may run many.
  setMaxListeners(0, run.dropOutput.signal);
  try {
    const sandbox = await unlessAborted(assemble(run), context.signal);
    void run.sweep();
    return sandbox;
  } catch (error) {
    failure.abort();
    await tearDown(run);
    context.signal.throwIfAborted();
    throw await engine.explain(error, "build the sandbox");
  }
}

async function assemble(run: DockerRun): Promise<Sandbox> {
  const { plan } = run;
  if (!plan.main && !(await run.allowsExec())) throw execRefusal();
  const containers = new Containers(run, limitSettings(run));
  const [wiring, starting] = startNetwork(run);
  const relayed = wiring.then((wired) => withRelay(run, wired));
  const control = starting.then((gateway) => gateway?.control);
  const creating = Promise.all([containers.firstImage(), relayed]).then(async ([image, wiring]) => {
    const networking = { wiring, gateway: control };
    return { image, networking, first: await containers.create(plan.setup ? "setup" : "main", networking, image) };
  });
  const [parts, gateway] = await Promise.all([creating, starting, control]);
  const sandbox = new DockerSandbox(run, { ...parts, containers, gateway });
  if (!plan.setup) await (plan.main ? sandbox.mainStage() : sandbox.idle());
  return sandbox;
}

/** The sandbox's container can be made as soon as there is a network, while the gateway is still starting. */
function startNetwork(run: DockerRun): [Promise<Wiring>, Promise<RunningGateway | undefined>] {
  const { network } = run.plan;
  if (network.kind !== "gateway") return [wireWithoutGateway(run, network), Promise.resolve(undefined)];
  const wiring = wireGateway(run, network);
  return [wiring, startGatewayContainer(run, network, wiring)];
}

function unlessAborted<Result>(work: Promise<Result>, signal: AbortSignal): Promise<Result> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    signal.addEventListener("abort", abort);
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

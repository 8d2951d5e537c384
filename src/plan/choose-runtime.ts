import { HarnessError, invalidInput } from "../errors.js";
import type { Environment } from "../host/environment.js";
import type { RuntimeName } from "../runtimes/plan.js";
import type { Runtime } from "../runtimes/runtime.js";
import { isLocked, type RunSpec } from "../spec/spec.js";

const RUNTIMES: Record<RuntimeName, () => Promise<{ connect(env: Environment): Promise<Runtime> }>> = {
  docker: () => import("../runtimes/docker/runtime.js"),
  bubblewrap: () => import("../runtimes/bubblewrap/runtime.js"),
  apple: () => import("../runtimes/apple/runtime.js"),
  kubernetes: () => import("../runtimes/kubernetes/runtime.js"),
};

export interface RuntimeChoice {
  runtime: Runtime;
  notice?: string;
}

/** The runtime that the spec or the environment asks for. */
export function requestedRuntime(spec: RunSpec, env: Environment): RuntimeName | "auto" {
  const written = spec.runtime ?? env.HARNESS_CONTAINER_RUNTIME ?? "";
  const name = written.trim().toLowerCase() || "auto";
  if (name === "auto" || Object.hasOwn(RUNTIMES, name)) return name as RuntimeName | "auto";
  throw invalidInput(
    `${spec.runtime ? "--runtime" : "HARNESS_CONTAINER_RUNTIME"} is "${written}", which is not a runtime.`,
    `Choose from: auto, ${Object.keys(RUNTIMES).join(", ")}.`,
  );
}

export async function chooseRuntime(spec: RunSpec, env: Environment): Promise<RuntimeChoice> {
  const name = requestedRuntime(spec, env);
  if (name === "auto") return chooseAutomatically(spec, env);
  if (name === "bubblewrap") refuseEngineOptions(spec, "the bubblewrap runtime has none");
  const notice = "Naming the apple runtime is deprecated: auto picks it on a Mac that has `container`.";
  return { runtime: await connectRuntime(name, env), notice: name === "apple" ? notice : undefined };
}

export async function connectRuntime(name: RuntimeName, env: Environment): Promise<Runtime> {
  return (await RUNTIMES[name]()).connect(env);
}

/** The runtime, or why this machine does not offer it. */
export async function tryRuntime(name: RuntimeName, env: Environment): Promise<Runtime | HarnessError> {
  try {
    return await connectRuntime(name, env);
  } catch (error) {
    if (error instanceof HarnessError && error.code === "unavailable") return error;
    throw error;
  }
}

async function chooseAutomatically(spec: RunSpec, env: Environment): Promise<RuntimeChoice> {
  if (process.platform === "darwin" && !isLocked(spec)) {
    const apple = await tryRuntime("apple", env);
    if (!(apple instanceof HarnessError)) return { runtime: apple };
  }
  const docker = await tryRuntime("docker", env);
  if (!(docker instanceof HarnessError)) return { runtime: docker };
  if (process.platform !== "linux") throw docker;
  refuseEngineOptions(spec, `none answers. ${docker.message.replace(/\.$/, "")}`, docker.fix);
  const runtime = await connectRuntime("bubblewrap", env);
  return { runtime, notice: "No container engine answers, so this run uses bubblewrap." };
}

export function refuseEngineOptions(spec: RunSpec, why: string, remedy = "Use --runtime docker."): void {
  const options = { "--image": spec.image, "--network": spec.network, "--gateway-network": spec.gatewayNetwork };
  const [flag] = Object.entries(options).find(([, value]) => value !== undefined) ?? [];
  if (flag === undefined) return;
  throw new HarnessError("unsupported", `${flag} needs a container engine, and ${why}.`, {
    fix: `${remedy} Or leave ${flag} out, to run this machine's own programs under bubblewrap.`,
  });
}

import type { Environment } from "../host/environment.js";
import type { Plan, RuntimeName } from "./plan.js";
import type { Manifests, Runtime } from "./runtime.js";

interface RuntimeModule {
  connect(env: Environment): Promise<Runtime>;
  /** Only with the feature `cluster`. `fromSecret` maps each variable that must not be shown to its key in a Secret. */
  render?(plan: Plan, env: Environment, fromSecret: Record<string, string>): Manifests;
}

/** Each runtime's code, which is loaded only when it is used. */
export const RUNTIME_MODULES: Record<RuntimeName, () => Promise<RuntimeModule>> = {
  docker: () => import("./docker/runtime.js"),
  bubblewrap: () => import("./bubblewrap/runtime.js"),
  apple: () => import("./apple/runtime.js"),
  kubernetes: () => import("./kubernetes/runtime.js"),
};

import { HarnessError } from "../errors.js";
import type { Environment } from "../host/environment.js";
import { tryRuntime } from "../plan/choose-runtime.js";
import { type RuntimeName, runtimesHere } from "../runtimes/catalog.js";
import type { Leftover } from "../runtimes/runtime.js";

/** The shape of `leftovers` in `harness prune --json`. */
export interface Pruned extends Leftover {
  runtime: RuntimeName;
}

/** Removes what killed runs left on any runtime, and lists each thing removed. */
export async function pruneLeftovers(env: Environment, notify: (message: string) => void): Promise<Pruned[]> {
  const removed = runtimesHere().map(async (name) => {
    const runtime = await tryRuntime(name, env);
    if (runtime instanceof HarnessError) return [];
    return (await runtime.prune(notify)).map((leftover) => ({ runtime: name, ...leftover }));
  });
  return (await Promise.all(removed)).flat();
}

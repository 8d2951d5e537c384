import type Dockerode from "dockerode";
import type { Plan } from "../plan.js";
import type { RunContext } from "../runtime.js";
import type { Isolation } from "./container/isolation.js";
import { type Engine, engineMessage } from "./engine/engine.js";
import type { Labels } from "./labels.js";
import type { Reaper } from "./reaper/reaper.js";

/** The state of one run on the engine, which every step in building its sandbox shares. */
export interface DockerRun {
  engine: Engine;
  plan: Plan;
  context: RunContext;
  labels: Labels;
  cleanup: CleanupStack;
  reaper: Reaper | undefined;
  /** Aborted soon after the sandbox begins to close. The engine cannot remove a container whose output is not read. */
  dropOutput: AbortController;
  isolation: Isolation | undefined;
  /** If not, no exec is started, not even harness's own shells. */
  allowsExec(): Promise<boolean>;
  /** The user's umask, if it differs from the engine's. */
  umask: string | undefined;
  /** The image of the gateway and the relay. The first call builds it if it is missing. */
  gatewayImage(): Promise<string>;
  /** Removes what dead runs left behind, on the first call only. It never rejects. */
  sweep(): Promise<unknown>;
}

/** A part of the settings of a container. */
export type Settings = Dockerode.ContainerCreateOptions;

/**
 * Removes all that the run made. Unless it `waits`, it leaves the stopped gateway and the networks to the reaper.
 * A failure here must not hide the run's own outcome, so it is only a notice.
 */
export async function tearDown({ engine, cleanup, reaper, sweep, context }: DockerRun, waits = true): Promise<void> {
  const handsOver = !waits && reaper?.canTakeOver();
  const [[error]] = await Promise.all([cleanup.removeAll(handsOver ? ["gateway", "networks"] : []), sweep()]);
  if (handsOver) reaper?.takeOver();
  else reaper?.dismiss();
  if (error === undefined || (await engine.loss())) return;
  context.notify(`Part of the sandbox is left, for \`harness prune\` to remove: ${engineMessage(error)}`);
}

/** In the order of removal: a network cannot go before its containers, and a lock goes after everything else. */
const LAYERS = ["processes", "gateway", "networks", "last"] as const;

type Layer = (typeof LAYERS)[number];

/** Tracks what a run has created or is still creating, and removes it layer by layer. */
export class CleanupStack {
  readonly #making: Promise<unknown>[] = [];
  readonly #removals: Record<Layer, (() => unknown)[]> = { processes: [], gateway: [], networks: [], last: [] };
  #removed: Promise<unknown[]> | undefined;

  /**
   * Creates a resource and registers its removal. Removal waits for the creation, because the engine finishes a call
   * even if its caller has given up.
   */
  make<Resource>(
    layer: Layer,
    create: () => Promise<Resource>,
    remove: (resource: Resource) => unknown,
  ): Promise<Resource> {
    return this.step(async () => {
      const resource = await create();
      this.onRemoval(layer, () => remove(resource));
      return resource;
    });
  }

  onRemoval(layer: Layer, remove: () => unknown): void {
    this.#removals[layer].push(remove);
  }

  /** Takes a step that must not overlap removal, such as starting a container. */
  async step<Result>(take: () => Promise<Result>): Promise<Result> {
    if (this.#removed) throw new Error("the sandbox is closed");
    const taking = take();
    this.#making.push(taking);
    return taking;
  }

  /** Removes all that it can, except the layers that are `left` to the reaper, and resolves to the errors. */
  removeAll(left: Layer[]): Promise<unknown[]> {
    this.#removed ??= this.#remove(LAYERS.filter((layer) => !left.includes(layer)));
    return this.#removed;
  }

  async #remove(layers: Layer[]): Promise<unknown[]> {
    await Promise.allSettled(this.#making);
    const errors: unknown[] = [];
    for (const layer of layers) {
      const outcomes = await Promise.allSettled(this.#removals[layer].map(async (remove) => remove()));
      errors.push(...outcomes.flatMap((outcome) => (outcome.status === "rejected" ? [outcome.reason] : [])));
    }
    return errors;
  }
}

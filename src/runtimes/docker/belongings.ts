/** The layers of a run, in the order of removal: a network cannot go before its containers, nor a lock before all else. */
const LAYERS = ["processes", "gateway", "networks", "last"] as const;

type Layer = (typeof LAYERS)[number];

/** All that a run has made or is still making. */
export class Belongings {
  readonly #making: Promise<unknown>[] = [];
  readonly #removals: Record<Layer, (() => unknown)[]> = { processes: [], gateway: [], networks: [], last: [] };
  #removed: Promise<unknown[]> | undefined;

  /**
   * Makes a thing and remembers how to remove it. A call to the engine is never abandoned half-way, because the
   * engine would finish it anyway.
   */
  make<Thing>(layer: Layer, create: () => Promise<Thing>, remove: (thing: Thing) => unknown): Promise<Thing> {
    return this.step(async () => {
      const thing = await create();
      this.onRemoval(layer, () => remove(thing));
      return thing;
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

  /** Removes all that it can, except the layers that are `left` to another, and resolves to the errors. */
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

import { addUsage, limitReached, NO_USAGE, type Usage, type UsageLimits } from "../../protocol/usage.js";

/**
 * What a run has used, and the most that its calls under way may still use. A call starts only while the two
 * together are under the limits. So concurrent calls overshoot a limit no further than consecutive ones.
 */
export class Ledger {
  readonly #limits: UsageLimits;
  readonly #reserved = new Set<Usage>();
  #used: Usage = NO_USAGE;
  #onSettled: (() => void)[] = [];

  constructor(limits: UsageLimits) {
    this.#limits = limits;
  }

  /** A clause that names the limit which has been reached, if one has. */
  get reached(): string | undefined {
    return limitReached(this.#used, this.#limits);
  }

  /** Waits for room. Resolves with the function that settles the call, or with nothing once a limit is reached. */
  async reserve(most: Usage): Promise<((used?: Usage) => void) | undefined> {
    while (limitReached([...this.#reserved].reduce(addUsage, this.#used), this.#limits)) {
      if (this.reached) return undefined;
      await new Promise<void>((resolve) => this.#onSettled.push(resolve));
    }
    const reservation = { ...most };
    this.#reserved.add(reservation);
    return (used = NO_USAGE) => {
      this.#reserved.delete(reservation);
      this.#used = addUsage(this.#used, used);
      for (const wake of this.#onSettled.splice(0)) wake();
    };
  }
}

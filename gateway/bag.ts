interface Slot<Member> {
  member: Member;
  index: number;
}

/**
 * An unordered collection for thousands of short-lived members. A `Set` would keep removed members alive until a major
 * garbage collection, through the hash tables that it has outgrown.
 */
export class Bag<Member> {
  readonly #slots: Slot<Member>[] = [];

  get size(): number {
    return this.#slots.length;
  }

  /** A copy, so members may be removed during iteration. */
  get members(): Member[] {
    return this.#slots.map(({ member }) => member);
  }

  /** Returns a function that removes the member. */
  add(member: Member): () => void {
    const slot: Slot<Member> = { member, index: this.#slots.length };
    this.#slots.push(slot);
    return () => {
      if (this.#slots[slot.index] !== slot) return;
      const last = this.#slots.pop() as Slot<Member>;
      last.index = slot.index;
      if (last !== slot) this.#slots[slot.index] = last;
    };
  }
}

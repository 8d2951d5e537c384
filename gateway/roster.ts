interface Seat<Member> {
  member: Member;
  index: number;
}

/**
 * Members that come and go by the thousand. A `Set` would keep every one of them alive until a major collection,
 * through the chain of tables that it has outgrown.
 */
export class Roster<Member> {
  readonly #seats: Seat<Member>[] = [];

  get size(): number {
    return this.#seats.length;
  }

  /** A copy, so members may leave while it is walked. */
  get members(): Member[] {
    return this.#seats.map(({ member }) => member);
  }

  /** Returns the function that takes the member off again. */
  add(member: Member): () => void {
    const seat: Seat<Member> = { member, index: this.#seats.length };
    this.#seats.push(seat);
    return () => {
      if (this.#seats[seat.index] !== seat) return;
      const last = this.#seats.pop() as Seat<Member>;
      last.index = seat.index;
      if (last !== seat) this.#seats[seat.index] = last;
    };
  }
}

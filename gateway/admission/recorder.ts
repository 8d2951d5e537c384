import type { GatewayLimits } from "../limits.js";
import type { CloseEntry, DecisionEntry, GatewayEntry } from "../protocol/records.js";
import type { Supervisor } from "../protocol/roles.js";
import type { RefusalFacts } from "./refusal.js";

/** Nothing waits for a `close` entry, so it may wait this long to share a batch with a decision. */
const CLOSE_DELAY_MS = 10;
const MAX_GATHER_TURNS = 16;

/** Sends entries to the supervisor in order, one batch at a time. After one failure every write fails. */
export class Recorder {
  readonly #supervisor: Pick<Supervisor, "record">;
  readonly #onFailure: (error: Error) => void;
  readonly #throttle: RefusalThrottle;
  #lastId = 0;
  #waiting: GatewayEntry[] = [];
  #lastBatch: Promise<void> = Promise.resolve();
  #isBatchDue = false;
  #closeTimer: NodeJS.Timeout | undefined;

  constructor(supervisor: Pick<Supervisor, "record">, limits: GatewayLimits, onFailure: (error: Error) => void) {
    this.#supervisor = supervisor;
    this.#onFailure = onFailure;
    this.#throttle = new RefusalThrottle(limits, (facts) => this.#deny(facts));
  }

  nextId(): number {
    return ++this.#lastId;
  }

  /** Resolves once the entry is in the log. */
  decision(entry: Omit<DecisionEntry, "type">): Promise<void> {
    return this.write({ type: "decision", ...entry });
  }

  /** Resolves once the entry is in the log. */
  write(entry: GatewayEntry): Promise<void> {
    this.#waiting.push(entry);
    return this.#send();
  }

  /** Resolves once the refusal is in the log, or at once if it is only counted. It never rejects. */
  async refusal(facts: RefusalFacts): Promise<void> {
    if (!this.#throttle.absorbs(facts)) await this.#deny(facts);
  }

  close(entry: Omit<CloseEntry, "type">): void {
    this.#waiting.push({ type: "close", ...entry });
    this.#closeTimer ??= setTimeout(() => {
      this.#closeTimer = undefined;
      this.#send();
    }, CLOSE_DELAY_MS);
  }

  /** Resolves once everything so far is in the log. */
  flush(): Promise<void> {
    clearTimeout(this.#closeTimer);
    this.#closeTimer = undefined;
    this.#throttle.flush();
    return this.#send();
  }

  #deny(facts: RefusalFacts): Promise<void> {
    return this.decision({ id: this.nextId(), decision: "deny", ...facts }).catch(() => {});
  }

  #send(): Promise<void> {
    if (this.#isBatchDue || this.#waiting.length === 0) return this.#lastBatch;
    this.#isBatchDue = true;
    this.#lastBatch = this.#sendAfter(this.#lastBatch);
    this.#lastBatch.catch(this.#onFailure);
    return this.#lastBatch;
  }

  async #sendAfter(previous: Promise<void>): Promise<void> {
    await previous;
    await this.#gather();
    const batch = this.#waiting;
    this.#waiting = [];
    this.#isBatchDue = false;
    await this.#supervisor.record(batch);
  }

  /** Node accepts one connection per turn of its event loop. Keep the batch open while each turn adds entries. */
  async #gather(): Promise<void> {
    await new Promise(setImmediate);
    for (let turns = 0, size = 0; turns < MAX_GATHER_TURNS && size < this.#waiting.length; turns++) {
      size = this.#waiting.length;
      await new Promise(setImmediate);
    }
  }
}

/** The host that is recorded when a flood of refusals has too many hosts to name. */
const OTHER_HOSTS = "(other hosts)";
const NAMED_PER_FOLD = 10;

/** Keeps a flood of refusals from filling the log. Beyond an allowance, only periodic totals are written. */
class RefusalThrottle {
  readonly #limits: GatewayLimits;
  readonly #write: (facts: RefusalFacts) => void;
  readonly #folded = new Map<string, RefusalFacts & { count: number }>();
  #allowance: number;
  #countedAt = performance.now();
  #timer: NodeJS.Timeout | undefined;

  constructor(limits: GatewayLimits, write: (facts: RefusalFacts) => void) {
    this.#limits = limits;
    this.#write = write;
    this.#allowance = limits.refusalBurst;
  }

  /** Returns true if the refusal was added to a total, and false if it needs a record of its own. */
  absorbs(facts: RefusalFacts): boolean {
    if (this.#takeAllowance()) return false;
    const { via, reason, host, port, rule } = facts;
    const key = `${via} ${reason} ${port} ${host}`;
    if (this.#folded.has(key) || this.#folded.size < NAMED_PER_FOLD)
      this.#count(key, { via, reason, host, port, rule });
    else this.#count(`${via} ${reason}`, { via, reason, host: OTHER_HOSTS });
    this.#timer ??= setTimeout(() => this.flush(), this.#limits.foldMs);
    return true;
  }

  flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    for (const facts of this.#folded.values()) this.#write(facts);
    this.#folded.clear();
  }

  #count(key: string, facts: RefusalFacts): void {
    this.#folded.set(key, { ...facts, count: (this.#folded.get(key)?.count ?? 0) + 1 });
  }

  #takeAllowance(): boolean {
    const now = performance.now();
    this.#allowance = Math.min(this.#limits.refusalBurst, this.#allowance + (now - this.#countedAt) / 1000);
    this.#countedAt = now;
    if (this.#allowance < 1) return false;
    this.#allowance -= 1;
    return true;
  }
}

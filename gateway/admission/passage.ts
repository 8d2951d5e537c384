import type { Dialer, DialOptions, Route } from "../outbound/dialer.js";
import { describeFault } from "../outbound/faults.js";
import type { Target, Verdict } from "../policy/index.js";
import type { Reason } from "../policy/spec.js";
import type { Via } from "../protocol/records.js";
import type { Roster } from "../roster.js";
import type { Meter, Wire } from "../streams/wire.js";
import type { Journal } from "./journal.js";
import { Refusal } from "./refusal.js";
import type { RefusalFacts } from "./refusal-folder.js";
import type { UploadBudget } from "./upload-budget.js";

/** What the sandbox asks for. */
export interface Attempt {
  via: Via;
  target: Target;
  /** Only for a request to a host whose requests are inspected. */
  request?: { method: string; path: string };
  /** The request rule that allows it. */
  requestRule?: string;
}

/** Why a target may be reached, and by which way. */
export interface Clearance {
  verdict: Verdict;
  route: Route;
}

export interface PassageServices {
  journal: Journal;
  budget: UploadBudget;
  dialer: Dialer;
  live: Roster<Passage>;
}

/** The one address that the log names and a passage may dial. A parent proxy chooses its own. */
export function addressOf({ route }: Clearance): string | undefined {
  return route.kind === "direct" ? route.addresses[0] : undefined;
}

export function factsOf({ via, target, request }: Attempt, { reason, rule }: Omit<Verdict, "allowed">): RefusalFacts {
  return { via, host: target.host, port: target.port, rule, reason, ...request };
}

/** One allowed connection or request, from its `decision` entry to its `close` entry. Only a passage can dial. */
export class Passage implements Meter {
  readonly attempt: Attempt;
  clearance: Clearance;
  status: number | undefined;
  readonly #services: PassageServices;
  #id = 0;
  #startedAt = 0;
  #bytesUp = 0;
  #bytesDown = 0;
  /** Set while the passage is open. */
  #leave: (() => void) | undefined;
  #upstream: Wire | undefined;
  #onCut: ((cause: Error) => void) | undefined;
  #cutBy: Error | undefined;

  constructor(attempt: Attempt, clearance: Clearance, services: PassageServices) {
    this.attempt = attempt;
    this.clearance = clearance;
    this.#services = services;
  }

  get address(): string | undefined {
    return addressOf(this.clearance);
  }

  /** Resolves once the decision is in the log. */
  async open(): Promise<void> {
    const { journal, live } = this.#services;
    this.#leave = live.add(this);
    this.#id = journal.nextId();
    this.#startedAt = performance.now();
    const { reason, rule } = this.clearance.verdict;
    const facts = this.#facts({ reason, rule: this.attempt.requestRule ?? rule });
    await journal.decision({ id: this.#id, decision: "allow", ...facts });
    if (this.#cutBy) throw this.#cutBy;
  }

  /** Each address that is tried gets entries of its own, so the log never names one while another is dialled. */
  async dial(options?: DialOptions): Promise<Wire> {
    for (;;) {
      try {
        return this.carry(await this.#services.dialer.dial(this.attempt.target, this.clearance.route, options));
      } catch (error) {
        this.close(error);
        // Read only now: the rules may have changed during the attempt, and taken addresses away.
        const { route, verdict } = this.clearance;
        if (this.#cutBy || route.kind !== "direct" || route.addresses.length < 2) throw this.#cutBy ?? error;
        this.clearance = { verdict, route: { ...route, addresses: route.addresses.slice(1) } };
      }
      await this.open();
    }
  }

  /** Counts and rations an upstream wire's bytes from now on. */
  carry(upstream: Wire): Wire {
    if (this.#cutBy) {
      upstream.destroy();
      throw this.#cutBy;
    }
    upstream.meter = this;
    this.#upstream = upstream;
    return upstream;
  }

  sending(bytes: number): number {
    const permitted = this.#cutBy ? 0 : this.#services.budget.take(this.attempt.target.host, bytes);
    this.#bytesUp += permitted;
    return permitted;
  }

  received(bytes: number): void {
    this.#bytesDown += bytes;
  }

  exhausted(): void {
    // The bytes up to the limit are still delivered.
    this.#upstream?.close();
    this.#upstream = undefined;
    this.overturn("upload-limit");
  }

  /** `listener` deals with the sandbox's side. It is called at once if the passage is cut already. */
  whenCut(listener: (cause: Error) => void): void {
    this.#onCut = listener;
    if (this.#cutBy) listener(this.#cutBy);
  }

  /** Turns the `allow` into a `deny` with the same id, and cuts the passage. */
  overturn(reason: Reason): void {
    if (!this.#leave) return;
    const facts = this.#facts({ reason });
    // The journal reports its own failure, and nothing leaves either way.
    this.#services.journal.decision({ id: this.#id, decision: "deny", ...facts }).catch(() => {});
    this.cut(new Refusal(facts));
  }

  cut(cause: Error): void {
    if (this.#cutBy) return;
    this.#cutBy = cause;
    this.close(cause);
    this.#upstream?.destroy();
    this.#onCut?.(cause);
  }

  close(error?: unknown): void {
    if (!this.#leave) return;
    this.#leave();
    this.#leave = undefined;
    this.#services.journal.close({
      id: this.#id,
      bytesUp: this.#bytesUp,
      bytesDown: this.#bytesDown,
      ms: Math.round(performance.now() - this.#startedAt),
      ...(error ? { error: describeFault(error) } : {}),
      ...(this.status ? { status: this.status } : {}),
    });
  }

  #facts(verdict: Omit<Verdict, "allowed">): RefusalFacts {
    const facts = factsOf(this.attempt, verdict);
    facts.address = this.address;
    return facts;
  }
}

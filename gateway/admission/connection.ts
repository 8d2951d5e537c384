import type { Bag } from "../bag.js";
import type { Dialer, Route } from "../outbound/dialer.js";
import { describeFault } from "../outbound/faults.js";
import type { Reason, Target, Verdict } from "../policy/index.js";
import type { UploadLimits } from "../protocol/config.js";
import type { RequestDetails, Via } from "../protocol/records.js";
import type { TrafficMeter, Wire } from "../streams/wire.js";
import type { Recorder } from "./recorder.js";
import { Refusal, type RefusalFacts } from "./refusal.js";

const MAX_LOGGED_PATH = 1024;
/** How long the last bytes under an upload limit have to leave, before the server gets a reset. */
const LAST_BYTES_MS = 500;

/** What the sandbox asks for. */
export interface Attempt {
  via: Via;
  target: Target;
  /** It came to a forwarded port, so the client knows the target as localhost. */
  isForwarded?: boolean;
  /** Present only for an HTTP request to an inspected host. */
  request?: InspectedRequest;
}

interface InspectedRequest {
  method: string;
  /** As the client wrote it, with its query. */
  path: string;
  /** What the filters add to its record. */
  details: RequestDetails;
}

/** Why a target may be reached, and by which way. */
export interface Clearance {
  verdict: Verdict;
  route: Route;
}

export interface ConnectionServices {
  recorder: Recorder;
  budget: UploadBudget;
  dialer: Dialer;
  live: Bag<AdmittedConnection>;
}

/** The only address that a connection may dial, which is the one in the log. A parent proxy chooses its own. */
export function addressOf({ route }: Clearance): string | undefined {
  return route.kind === "direct" ? route.addresses[0] : undefined;
}

export function factsOf({ via, target, request }: Attempt, { reason, rule }: Omit<Verdict, "allowed">): RefusalFacts {
  const logged = request && {
    ...request.details,
    method: request.method,
    path: request.path.replace(/\?.*/, "").slice(0, MAX_LOGGED_PATH),
  };
  return { via, host: target.host, port: target.port, ...logged, rule, reason };
}

/** One allowed connection or request, from its `decision` entry to its `close` entry. Only this dials a target. */
export class AdmittedConnection implements TrafficMeter {
  readonly attempt: Attempt;
  clearance: Clearance;
  status: number | undefined;
  readonly #services: ConnectionServices;
  #id = 0;
  #startedAt = 0;
  #bytesUp = 0;
  #bytesDown = 0;
  /** Removes this from the gate's live connections. It is set only while the connection is open. */
  #leave: (() => void) | undefined;
  #upstream: Wire | undefined;
  #onCut: ((cause: Error) => void) | undefined;
  #cutBy: Error | undefined;

  constructor(attempt: Attempt, clearance: Clearance, services: ConnectionServices) {
    this.attempt = attempt;
    this.clearance = clearance;
    this.#services = services;
  }

  get address(): string | undefined {
    return addressOf(this.clearance);
  }

  /** Resolves once the decision is in the log. */
  async open(): Promise<void> {
    const { recorder, live } = this.#services;
    this.#leave = live.add(this);
    this.#id = recorder.nextId();
    this.#startedAt = performance.now();
    const { reason, rule } = this.clearance.verdict;
    const facts = this.#facts({ reason, rule: this.attempt.request?.details.rule ?? rule });
    await recorder.decision({ id: this.#id, decision: "allow", ...facts });
    if (this.#cutBy) throw this.#cutBy;
  }

  /** Tries the addresses in turn. Each gets its own log entries, so the log names every address that is dialled. */
  async dial(stopAtParent = false): Promise<Wire> {
    for (;;) {
      try {
        return this.carry(await this.#services.dialer.dial(this.attempt.target, this.clearance.route, stopAtParent));
      } catch (error) {
        this.close(error);
        // Read the clearance after the attempt: a rule change during it may have removed addresses.
        const { route, verdict } = this.clearance;
        if (this.#cutBy || route.kind !== "direct" || route.addresses.length < 2) throw this.#cutBy ?? error;
        this.clearance = { verdict, route: { ...route, addresses: route.addresses.slice(1) } };
      }
      await this.open();
    }
  }

  /** From now on, counts the upstream connection's bytes and applies the upload limit to them. */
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
    this.#upstream?.breakOff(LAST_BYTES_MS);
    this.#upstream = undefined;
    this.overturn(this.refusal("upload-limit"));
  }

  /** `listener` must end the sandbox's side. It is called at once if the connection is already cut. */
  whenCut(listener: (cause: Error) => void): void {
    this.#onCut = listener;
    if (this.#cutBy) listener(this.#cutBy);
  }

  refusal(reason: Reason): Refusal {
    return new Refusal(this.#facts({ reason }));
  }

  /** Records a `deny` with the id of the earlier `allow`, and cuts the connection. */
  overturn(refusal: Refusal): void {
    if (!this.#leave) return;
    const facts = { ...refusal.facts, address: this.address };
    // The recorder reports its own failures, and the connection is cut either way.
    this.#services.recorder.decision({ id: this.#id, decision: "deny", ...facts }).catch(() => {});
    this.cut(refusal);
  }

  cut(cause: Error, isBrokenOff = false): void {
    if (this.#cutBy) return;
    this.#cutBy = cause;
    this.close(cause, isBrokenOff);
    this.#upstream?.reset();
    this.#onCut?.(cause);
  }

  close(error?: unknown, isBrokenOff = false): void {
    if (!this.#leave) return;
    this.#leave();
    this.#leave = undefined;
    this.#services.recorder.close({
      id: this.#id,
      bytesUp: this.#bytesUp,
      bytesDown: this.#bytesDown,
      ms: Math.round(performance.now() - this.#startedAt),
      ...(error ? { error: describeFault(error) } : {}),
      ...(isBrokenOff ? { brokenOff: true } : {}),
      ...(this.status ? { status: this.status } : {}),
    });
  }

  #facts(verdict: Omit<Verdict, "allowed">): RefusalFacts {
    const facts = factsOf(this.attempt, verdict);
    facts.address = this.address;
    return facts;
  }
}

/** The bytes that the run may still send. They are deducted before they are written, so a limit is never exceeded. */
export class UploadBudget {
  readonly #perHost: Map<string, number>;
  #total: number;

  constructor(limits: UploadLimits | undefined) {
    this.#total = limits?.total ?? Number.POSITIVE_INFINITY;
    this.#perHost = new Map(Object.entries(limits?.perHost ?? {}));
  }

  isSpent(host: string): boolean {
    return this.#total === 0 || this.#perHost.get(host) === 0;
  }

  /** Returns how many of the bytes may go. */
  take(host: string, bytes: number): number {
    const forHost = this.#perHost.get(host);
    const taken = Math.min(bytes, this.#total, forHost ?? bytes);
    this.#total -= taken;
    if (forHost !== undefined) this.#perHost.set(host, forHost - taken);
    return taken;
  }
}

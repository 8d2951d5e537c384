import type { Reason } from "../../gateway/policy/spec.js";
import type { CloseEntry, DecisionEntry } from "../../gateway/protocol/records.js";
import type { AuditEntry, Totals } from "./records.js";
import { UsageTally } from "./usage.js";
import { shorten } from "./wording.js";

/** The sandbox can name any number of hosts. Allowed and refused ones have a cap each, so neither hides the other. */
export const MAX_DESTINATIONS = 5_000;

/** The refusals of one destination for one reason. The details are those of the first. */
export interface Refusal
  extends Pick<DecisionEntry, "host" | "port" | "reason" | "rule" | "address" | "method" | "path" | "why"> {
  count: number;
}

/** One host and port. A refused name lookup has no port. */
export interface Destination extends Totals {
  /** From the sandbox: not fit for a terminal or a page as it is. */
  host: string;
  port?: number;
  /** The reason and entry of the first connection that was allowed. */
  allowedAs?: Reason;
  rule?: string;
  refusals: Refusal[];
}

/** The connections to an allowed destination that failed. `error` is that of the last. */
export interface Failure extends Pick<Destination, "host" | "port"> {
  count: number;
  error: string;
}

/** Most bytes sent first. A connection that was refused midway, as by an upload limit, counts if it carried bytes. */
export function reachedOf(destinations: Destination[]): Destination[] {
  return destinations
    .filter(({ allowed, bytesUp, bytesDown }) => allowed + bytesUp + bytesDown > 0)
    .sort((one, other) => other.bytesUp - one.bytesUp);
}

/** The most frequent first. */
export function refusalsOf(destinations: Destination[]): Refusal[] {
  return destinations.flatMap(({ refusals }) => refusals).sort((one, other) => other.count - one.count);
}

/** Adds up a stream of entries, in bounded memory. */
export class Tally {
  readonly totals: Totals = noTraffic();
  /** The part of `totals` that belongs to destinations beyond the cap. */
  readonly others: Totals = noTraffic();
  readonly usage = new UsageTally();
  readonly #destinations = new Map<string, Destination>();
  readonly #failures = new Map<Totals, Faults>();
  readonly #breaks = new Map<Totals, Faults>();
  readonly #lists: (host: string) => boolean;
  readonly #room = { allow: MAX_DESTINATIONS, deny: MAX_DESTINATIONS };
  #unclosed = 0;
  #open = new OpenConnections<Connection>();

  /** Hosts that `lists` rejects are counted among `others`. */
  constructor(lists: (host: string) => boolean = () => true) {
    this.#lists = lists;
  }

  /** In order of first appearance. */
  get destinations(): Destination[] {
    return [...this.#destinations.values()];
  }

  /** Destinations that no connection reached. */
  get failures(): Failure[] {
    return this.destinations.flatMap((destination) => {
      const failure = this.#failures.get(destination);
      const { host, port, allowed } = destination;
      return failure?.count === allowed ? [{ host, port, ...failure }] : [];
    });
  }

  /** Destinations whose server failed after it had begun to answer. */
  get brokenOff(): Failure[] {
    return this.destinations.flatMap((destination) => {
      const broken = this.#breaks.get(destination);
      return broken ? [{ host: destination.host, port: destination.port, ...broken }] : [];
    });
  }

  /** A copy of the totals so far, which says whether bytes are missing from them. */
  snapshot(): Totals {
    return { ...this.totals, ...(this.#unclosed > 0 && { incomplete: true }) };
  }

  add(entry: AuditEntry): void {
    if (entry.type === "start" && entry.usageLimits) this.usage.isMetered = true;
    if (entry.type === "close") this.#close(entry);
    else if (entry.type === "decision" && entry.decision === "deny") this.#deny(entry);
    else if (entry.type === "decision" && entry.via !== "dns") this.#allow(entry);
    else if (entry.type === "usage") this.usage.add(entry);
    // Each run numbers its connections afresh.
    else if (entry.type === "start") this.#open = new OpenConnections();
  }

  #allow(entry: DecisionEntry): void {
    if (this.#open.get(entry.id)) return;
    const destination = this.#destination(entry);
    if (destination && !destination.allowedAs) {
      destination.allowedAs = entry.reason;
      destination.rule = entry.rule;
    }
    const share = destination ?? this.others;
    this.#open.set(entry.id, { share, overturned: false });
    this.#unclosed += 1;
    this.#count(share, "allowed", 1);
  }

  #deny(entry: DecisionEntry): void {
    const connection = this.#open.get(entry.id);
    if (connection && !connection.overturned) {
      connection.overturned = true;
      this.#count(connection.share, "allowed", -1);
    }
    const { reason, count = 1 } = entry;
    const destination = this.#destination(entry);
    this.#count(destination ?? this.others, "refused", count);
    const refusal = destination?.refusals.find((known) => known.reason === reason);
    if (refusal) refusal.count += count;
    else destination?.refusals.push(refusalOf(entry));
  }

  #close(entry: CloseEntry): void {
    const { id, bytesUp, bytesDown, error } = entry;
    const connection = this.#open.take(id);
    const { share = this.others, overturned } = connection ?? {};
    if (connection) this.#unclosed -= 1;
    if (error && !overturned) {
      const faults = neverArrived(entry) ? this.#failures : entry.brokenOff && this.#breaks;
      if (faults) faults.set(share, { count: (faults.get(share)?.count ?? 0) + 1, error });
    }
    this.#count(share, "bytesUp", bytesUp);
    this.#count(share, "bytesDown", bytesDown);
  }

  #count(share: Totals, field: Exclude<keyof Totals, "incomplete">, amount: number): void {
    share[field] += amount;
    this.totals[field] += amount;
  }

  #destination({ host, port, decision }: DecisionEntry): Destination | undefined {
    const key = `${port} ${host}`;
    const known = this.#destinations.get(key);
    if (known || this.#room[decision] === 0 || !this.#lists(host)) return known;
    this.#room[decision] -= 1;
    const destination = { host, port, ...noTraffic(), refusals: [] };
    this.#destinations.set(key, destination);
    return destination;
  }
}

type Faults = Pick<Failure, "count" | "error">;

interface Connection {
  /** What its traffic is added to: its destination, or `others`. */
  share: Totals;
  /** Whether a refusal followed its `allow`. */
  overturned: boolean;
}

/**
 * Whether a connection that ended with an error never reached its server. Received bytes show that it did, unless they
 * are a parent proxy's refusal. A connection that the gateway itself cut is not a failure.
 */
function neverArrived({ bytesDown, error = "" }: CloseEntry): boolean {
  return error.startsWith("parent proxy") || (bytesDown === 0 && !["stopped", "revoked"].includes(error));
}

function refusalOf({ host, port, reason, count = 1, rule, address, method, why, path }: DecisionEntry): Refusal {
  return { host, port, reason, count, rule, address, method, why, path: path && shorten(path) };
}

function noTraffic(): Totals {
  return { allowed: 0, refused: 0, bytesUp: 0, bytesDown: 0 };
}

const GENERATION = 50_000;

/** A value for each open connection. It keeps two generations of ids and drops older ones, which bounds memory. */
export class OpenConnections<Value> {
  #newer = new Map<number, Value>();
  #older = new Map<number, Value>();

  set(id: number, value: Value): void {
    if (this.#newer.size >= GENERATION) [this.#older, this.#newer] = [this.#newer, new Map()];
    this.#newer.set(id, value);
  }

  get(id: number): Value | undefined {
    return this.#newer.get(id) ?? this.#older.get(id);
  }

  take(id: number): Value | undefined {
    const value = this.get(id);
    if (!this.#newer.delete(id)) this.#older.delete(id);
    return value;
  }
}

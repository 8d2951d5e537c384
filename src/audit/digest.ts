import { parseHost } from "../../gateway/policy/index.js";
import { opensWholeMachine } from "../egress/machine.js";
import { invalidInput } from "../errors.js";
import { Activity, type ExecDigest, type ToolCallDigest } from "./activity.js";
import type { AuditRecord, EndRecord, PolicyEntry, Stamp, StartEntry, Totals } from "./records.js";
import type { LogSource } from "./source.js";
import { type Destination, type Failure, reachedOf, Tally } from "./tally.js";
import type { ModelUsage } from "./usage.js";
import { isAlteration, type Verification, verifyLog } from "./verify.js";
import { formatDestination, formatDuration, formatTime, plural } from "./wording.js";

const MAX_SLOTS = 128;
const MAX_CHANGES = 1_000;

/** The result of one pass over a log. If the file holds several runs, their traffic is added up. */
export interface Digest {
  file: string;
  /** How many runs were read. `start`, `end`, `changes`, `execs` and the tool calls are those of the last. */
  runs: number;
  start?: StartEntry & Stamp;
  end?: EndRecord;
  /** The first thousand. */
  changes: (PolicyEntry & Stamp)[];
  /** The first thousand programs that `harness exec` started. */
  execs: ExecDigest[];
  /** The first thousand calls of the built-in agent, of `toolCallCount` in all. */
  toolCalls: ToolCallDigest[];
  toolCallCount: number;
  /** The first run that no allowlist restricted, if there was one. */
  unlocked?: StartEntry;
  totals: Totals;
  destinations: Destination[];
  /** Sorted by bytes sent, most first. A destination that failed is included only if it was sent something. */
  reached: Destination[];
  failed: Failure[];
  /** The part of `totals` that belongs to no listed destination: filtered out, or beyond the cap. */
  others: Totals;
  usage: ModelUsage[];
  timeline: Timeline;
  verification: Verification;
}

/** With `host`, only that host and those under it are listed. */
export async function digestLog(source: LogSource, { host }: { host?: string } = {}): Promise<Digest> {
  const tally = new Tally(host === undefined ? undefined : isUnder(host));
  const timeline = new Timeline();
  const { totals, others } = tally;
  let last: Pick<Digest, "runs" | "start" | "end" | "changes"> = { runs: 0, changes: [] };
  let activity = new Activity();
  let unlocked: StartEntry | undefined;

  const onRecord = (record: AuditRecord): void => {
    const { allowed, refused } = totals;
    tally.add(record);
    if (record.type === "close") return;
    timeline.add(Date.parse(record.time), totals.allowed - allowed, totals.refused - refused);
    if (record.type === "start") {
      if (!refusedUnlisted(record)) unlocked ??= record;
      last = { runs: last.runs + 1, start: record, changes: [] };
      activity = new Activity();
    } else if (record.type === "end") last.end = record;
    else if (record.type === "policy" && last.changes.length < MAX_CHANGES) last.changes.push(record);
    else activity.add(record);
  };

  const verification = await verifyLog(source, { onRecord });
  const { destinations, failures: failed } = tally;
  const unreached = new Set(failed.map(formatDestination));
  const reached = reachedOf(destinations).filter((each) => each.bytesUp > 0 || !unreached.has(formatDestination(each)));
  return {
    file: source.file,
    ...last,
    execs: [...activity.execs.values()],
    toolCalls: [...activity.toolCalls.values()],
    toolCallCount: activity.toolCallCount,
    unlocked,
    totals: tally.snapshot(),
    destinations,
    reached,
    failed,
    others,
    usage: tally.usage.byModel,
    timeline,
    verification,
  };
}

function isUnder(written: string): (host: string) => boolean {
  const domain = parseHost(written.trim().replace(/^\*?\./, ""));
  if (domain) return (host) => host === domain || host.endsWith(`.${domain}`);
  throw invalidInput(`"${written}" is not a host.`, "Give a name or an address without a port, as in example.com.");
}

/** Whether the run refused unlisted hosts. In learn mode and open mode, the gateway lets them through. */
function refusedUnlisted({ network, mode }: StartEntry): boolean {
  return network === "machine-only" || (network === "gateway" && mode !== "learn" && mode !== "open");
}

export interface Slot {
  allowed: number;
  refused: number;
}

/** Counts verdicts over time in a fixed number of slots, which double in width as the run grows longer. */
export class Timeline {
  /** In milliseconds, as is `slotMs`. */
  start = Number.NaN;
  slotMs = 15.625;
  slots: Slot[] = [];

  add(time: number, allowed: number, refused: number): void {
    if (Number.isNaN(time)) return;
    if (Number.isNaN(this.start)) this.start = time;
    // A clock can be set back.
    const elapsed = Math.max(0, time - this.start);
    while (elapsed >= this.slotMs * MAX_SLOTS) this.#widen();
    this.#count(Math.floor(elapsed / this.slotMs), { allowed, refused });
  }

  #widen(): void {
    const narrow = this.slots;
    this.slots = [];
    this.slotMs *= 2;
    for (const [index, slot] of narrow.entries()) this.#count(index >> 1, slot);
  }

  #count(index: number, { allowed, refused }: Slot): void {
    while (this.slots.length <= index) this.slots.push({ allowed: 0, refused: 0 });
    const slot = this.slots[index] as Slot;
    slot.allowed += allowed;
    slot.refused += refused;
  }
}

/** A one-line conclusion about a log. */
export interface Conclusion {
  tone: "good" | "caution" | "bad";
  headline: string;
  detail: string;
}

export function conclusionOf({ verification, start, unlocked, totals, destinations, reached }: Digest): Conclusion {
  if (verification.problems.some(isAlteration)) {
    return { tone: "bad", headline: "This log was altered", detail: "Its chain is broken, so trust nothing in it." };
  }
  if (!start) return caution("Nothing was recorded", "The log has no start record.");
  if (unlocked && unlocked.network !== "gateway") {
    return caution("Not locked, and not watched", "The sandbox had no gateway, so its traffic is not in this log.");
  }
  if (unlocked) {
    const unlisted = destinations.filter(({ allowedAs }) => allowedAs === "learned" || allowedAs === "open").length;
    return caution("Not locked", `${plural(unlisted, "destination")} that no entry names could be reached.`);
  }
  if (start.network === "machine-only") {
    return { tone: "good", headline: "Locked to the user's machine", detail: "Traffic to that machine is not logged." };
  }
  const bypassesGateway = opensWholeMachine({ rules: start.rules, localOnly: false });
  const unlogged = bypassesGateway ? " Direct traffic to the user's machine is not logged." : "";
  // The built-in agent calls its model from outside the sandbox.
  const caller = start.agent === "builtin" ? "The agent and its sandbox" : "The sandbox";
  return {
    tone: verification.ok ? "good" : "caution",
    headline: `Locked: ${totals.refused > 0 ? plural(totals.refused, "attempt") : "nothing"} refused`,
    detail: `${caller} reached ${plural(reached.length, "destination")}, each allowed by the policy.${unlogged}`,
  };
}

/** The run's circumstances, as labels and values. */
export function factsOf({ start, end, runs }: Digest): [string, string][] {
  const facts: [string, string | undefined][] = [
    ["Started", start && formatTime(start.time)],
    ["Lasted", start && end && formatDuration(Date.parse(end.time) - Date.parse(start.time))],
    ["Exit code", end && String(end.exitCode)],
    ["Error", end?.error],
    ["User", start?.user && `${start.user} on ${start.machine}`],
    ["Workspace", start?.workspace],
    [start?.agent ? "Agent" : "Program", start?.agent ?? start?.program],
    ["Runtime", start?.runtime],
    ["Image", start?.image],
    ["Mode", start && modeOf(start)],
    ["Policy", start?.policyHash && `SHA-256 ${start.policyHash}`],
    ["Runs", runs > 1 ? `${runs} in this file: traffic is their sum, the rest is the last one's` : undefined],
  ];
  return facts.filter((fact): fact is [string, string] => fact[1] !== undefined);
}

export function modeOf({ network, mode = "enforce" }: StartEntry): string {
  return network === "gateway" ? mode : `${network} network`;
}

function caution(headline: string, detail: string): Conclusion {
  return { tone: "caution", headline, detail };
}

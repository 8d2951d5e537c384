import { parseHost } from "../../gateway/policy/index.js";
import { HarnessError } from "../errors.js";
import type { Verification } from "./chain.js";
import type { AuditRecord, EndRecord, PolicyEntry, Stamp, StartEntry, Totals } from "./records.js";
import type { LogSource } from "./source.js";
import { type Destination, type Failure, reachedOf, Tally } from "./tally.js";
import { Timeline } from "./timeline.js";
import { verifyLog } from "./verify.js";
import { formatDestination } from "./wording.js";

const MAX_CHANGES = 1_000;

/** All that one pass over a log yields. Where a file holds several runs, traffic is added up over them. */
export interface Digest {
  file: string;
  /** How many runs were read. `start`, `end` and `changes` are those of the last. */
  runs: number;
  start?: StartEntry & Stamp;
  end?: EndRecord;
  /** The first thousand. */
  changes: (PolicyEntry & Stamp)[];
  /** The first run that no allowlist held, if there was one. */
  unlocked?: StartEntry;
  totals: Totals;
  destinations: Destination[];
  /** Those that were sent most come first. One that failed is among them only if it was sent something. */
  reached: Destination[];
  failed: Failure[];
  /** The part of `totals` that belongs to no listed destination: filtered out, or beyond the cap. */
  others: Totals;
  timeline: Timeline;
  verification: Verification;
}

export interface DigestOptions {
  /** Lists only this host and those under it. */
  host?: string;
}

export async function digestLog(source: LogSource, { host }: DigestOptions = {}): Promise<Digest> {
  const tally = new Tally(host === undefined ? undefined : isUnder(host));
  const timeline = new Timeline();
  const { totals, others } = tally;
  let last: Pick<Digest, "runs" | "start" | "end" | "changes"> = { runs: 0, changes: [] };
  let unlocked: StartEntry | undefined;

  const onRecord = (record: AuditRecord): void => {
    const { allowed, refused } = totals;
    tally.add(record);
    if (record.type === "close") return;
    timeline.add(Date.parse(record.time), totals.allowed - allowed, totals.refused - refused);
    if (record.type === "start" && !refusedUnlisted(record)) unlocked ??= record;
    if (record.type === "start") last = { runs: last.runs + 1, start: record, changes: [] };
    else if (record.type === "end") last.end = record;
    else if (record.type === "policy" && last.changes.length < MAX_CHANGES) last.changes.push(record);
  };

  const verification = await verifyLog(source, { onRecord });
  const { destinations, failures: failed } = tally;
  const unreached = new Set(failed.map(formatDestination));
  const reached = reachedOf(destinations).filter((each) => each.bytesUp > 0 || !unreached.has(formatDestination(each)));
  return {
    file: source.file,
    ...last,
    unlocked,
    totals,
    destinations,
    reached,
    failed,
    others,
    timeline,
    verification,
  };
}

function isUnder(written: string): (host: string) => boolean {
  const domain = parseHost(written.trim().replace(/^\*?\./, ""));
  if (domain) return (host) => host === domain || host.endsWith(`.${domain}`);
  throw new HarnessError("invalid-input", `"${written}" is not a host.`, {
    fix: "Give a name or an address without a port, as in example.com.",
  });
}

/** Narrower than a locked run, which may be in learn mode. */
function refusedUnlisted({ network, mode }: StartEntry): boolean {
  return network === "machine-only" || (network === "gateway" && mode !== "learn" && mode !== "open");
}

import { MACHINE_HOST } from "../../gateway/policy/spec.js";
import { isAlteration } from "./chain.js";
import type { Digest } from "./digest.js";
import type { StartEntry } from "./records.js";
import { formatDuration, formatTime, plural } from "./wording.js";

/** What a log amounts to, for someone who reads one line of it. */
export interface Verdict {
  tone: "good" | "caution" | "bad";
  headline: string;
  detail: string;
}

export function verdictOf({ verification, start, unlocked, totals, destinations, reached }: Digest): Verdict {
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
  const unlogged = start.rules.includes(MACHINE_HOST) ? " Direct traffic to the user's machine is not logged." : "";
  return {
    tone: verification.ok ? "good" : "caution",
    headline: `Locked: ${totals.refused > 0 ? plural(totals.refused, "attempt") : "nothing"} refused`,
    detail: `The sandbox reached ${plural(reached.length, "destination")}, each allowed by the policy.${unlogged}`,
  };
}

/** The run's circumstances, as labels and values. */
export function factsOf({ start, end, runs }: Digest): [string, string][] {
  const facts: [string, string | undefined][] = [
    ["Started", start && formatTime(start.time)],
    ["Lasted", start && end && formatDuration(Date.parse(end.time) - Date.parse(start.time))],
    ["Exit code", end && String(end.exitCode)],
    ["Error", end?.error],
    ["Runtime", start?.runtime],
    ["Image", start?.image],
    ["Mode", start && modeOf(start)],
    ["Runs", runs > 1 ? `${runs} in this file: traffic is their sum, the rest is the last one's` : undefined],
  ];
  return facts.filter((fact): fact is [string, string] => fact[1] !== undefined);
}

export function modeOf({ network, mode = "enforce" }: StartEntry): string {
  return network === "gateway" ? mode : `${network} network`;
}

function caution(headline: string, detail: string): Verdict {
  return { tone: "caution", headline, detail };
}

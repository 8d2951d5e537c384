import { entryFor, explainRefusal, formatTarget, parseTarget, TLS_PORT } from "../../gateway/policy/index.js";
import { presetFinder } from "../egress/presets.js";
import type { Refusal } from "./tally.js";

export interface Advice extends Refusal {
  /** A clause, such as "it is not on the allowlist". */
  why: string;
  /** The narrowest entry that would allow it, if any would. */
  entry?: string;
  /** An entry such as `preset:npm` that would too. */
  preset?: string;
}

/**
 * The entry for this one host and port. The sandbox chooses the names in a log, so one that is not a canonical host,
 * such as `*.com` or `a.test,b.test`, gets none.
 */
export function exactEntry(host: string, port = TLS_PORT): string | undefined {
  return parseTarget(formatTarget({ host, port }))?.host === host ? entryFor(host, port) : undefined;
}

export function adviseOn(refusals: Refusal[]): Advice[] {
  return refusals.length > 0 ? refusals.map(adviser()) : [];
}

/** Reads the presets once, for any number of refusals. */
export function adviser(): (refusal: Refusal) => Advice {
  const presetFor = presetFinder();
  return (refusal) => {
    const { host, port, reason } = refusal;
    const explanation = explainRefusal(refusal);
    const entry = explanation.entry && exactEntry(host, port);
    // A preset may name the host by a wildcard, which opens no private address.
    const preset = entry && reason !== "private-address" ? presetFor(host, port) : undefined;
    return { ...refusal, why: explanation.why, entry, preset: preset && `preset:${preset}` };
  };
}

/** The entry that would allow it, or the cause if no entry would. */
export function formatAdvice({ why, entry, preset }: Advice): string {
  return entry ? `allow with ${entry}${preset ? ` or ${preset}` : ""}` : why;
}

/** Everything that a run makes is labelled, which is what makes removing it safe. */
import { currentOwner, isGone } from "../../host/owner.js";

export const LABEL = {
  run: "harness.run",
  owner: "harness.owner",
  /** The name of a kept sandbox, on its container, its snapshots and its lock. */
  kept: "harness.kept",
  origin: "harness.origin",
  savedAt: "harness.saved-at",
} as const;

export type Labels = Record<string, string>;

/** Every label is given, if only as empty: a container would otherwise inherit it from a snapshot. */
export function runLabels(runId: string, keptAs = ""): Labels {
  return { [LABEL.run]: runId, [LABEL.owner]: JSON.stringify(currentOwner()), [LABEL.kept]: keptAs };
}

/** Whether the process that made this has certainly ended. */
export function isAbandoned(labels: Labels | undefined): boolean {
  try {
    return isGone(JSON.parse(labels?.[LABEL.owner] ?? ""));
  } catch {
    return false;
  }
}

export function nameInRun(runId: string, part?: string): string {
  return part ? `harness-${runId}-${part}` : `harness-${runId}`;
}

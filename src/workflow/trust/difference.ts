import { structuredPatch } from "diff";
import type { Covered } from "./store.js";

const MAX_LINES = 60;
/** Past this many changed lines, working out the difference would take long and tell little. */
const MAX_EDITS = 2000;

/** The changed lines of one file, with a line of context. A file that is new is only named: it may be a secret. */
export function describeChange(path: string, before: string | undefined, after: string): string {
  if (before === undefined) return `${path} was not named then.`;
  const patch = structuredPatch("", "", before, after, "", "", { context: 1, maxEditLength: MAX_EDITS });
  if (!patch) return `${path} differs in more than ${MAX_EDITS} lines.`;
  const lines = patch.hunks.flatMap(({ newStart, lines }) => [`${path}:${newStart}:`, ...lines]);
  const rest = lines.length > MAX_LINES ? [`and ${lines.length - MAX_LINES} more lines`] : [];
  return [...lines.slice(0, MAX_LINES), ...rest].join("\n");
}

export function describeChanges(before: Covered, after: Covered): string[] {
  const differing = (kind: "contents" | "links"): [string, string][] =>
    Object.entries(after[kind]).filter(([path, now]) => before[kind][path] !== now);
  return [
    ...differing("links").map(([path, real]) => `${path} now leads to ${real}.`),
    ...differing("contents").map(([path, text]) => describeChange(path, before.contents[path], text)),
  ];
}

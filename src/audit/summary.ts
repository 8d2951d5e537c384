import { listed, printable } from "../host/quoting.js";
import { adviseOn, formatAdvice } from "./advice.js";
import { type Failure, reachedOf, refusalsOf, type Tally } from "./tally.js";
import { formatModelUsage, formatUsage } from "./usage.js";
import { formatCount, formatDestination, formatTotals } from "./wording.js";

const MAX_LISTED = 10;
/** One very long name must not push every other row off the screen. */
const MAX_PADDING = 40;

/** What a run prints as it ends. It has no line end of its own. */
export function formatSummary(tally: Tally, log: { runId: string; file: string; head: string }): string {
  const lines = [
    ...refusedLines(tally, log.runId),
    ...failedLines("failed", tally.failures),
    ...failedLines("broken", tally.brokenOff),
    ...learnedLines(tally, log.runId),
    ...usageLines(tally),
    `log      ${log.file}`,
    `hash     ${log.head}`,
  ];
  return [`Run ${log.runId}: ${formatTotals(tally.snapshot())}`, ...lines.map(printable)].join("\n");
}

function refusedLines({ destinations, totals }: Tally, runId: string): string[] {
  const shown = adviseOn(refusalsOf(destinations).slice(0, MAX_LISTED));
  const labels = shown.map((refusal) => `${formatDestination(refusal)} (${formatCount(refusal.count)}×)`);
  const width = Math.min(MAX_PADDING, Math.max(0, ...labels.map((label) => label.length)));
  const lines = shown.map((advice, row) => `${labels[row]?.padEnd(width)}  ${advice.reason}: ${formatAdvice(advice)}`);
  const rest = shown.reduce((left, { count }) => left - count, totals.refused);
  if (rest > 0) lines.push(`${formatCount(rest)} more: see \`harness audit show ${runId}\``);
  return lines.map((line) => `refused  ${line}`);
}

function failedLines(label: string, failures: Failure[]): string[] {
  const lines = failures
    .slice(0, MAX_LISTED)
    .map((failure) => `${formatDestination(failure)} (${formatCount(failure.count)}×)  ${failure.error}`);
  if (failures.length > MAX_LISTED) lines.push(`and ${formatCount(failures.length - MAX_LISTED)} more`);
  return lines.map((line) => `${label}   ${line}`);
}

function usageLines({ usage: { byModel, total, isMetered } }: Tally): string[] {
  if (isMetered && byModel.length === 0) return ["usage    no model call was counted"];
  const lines = byModel.slice(0, MAX_LISTED).map(formatModelUsage);
  if (byModel.length > 1) lines.push(`in all: ${formatUsage(total)}`);
  return lines.map((line) => `usage    ${line}`);
}

function learnedLines({ destinations }: Tally, runId: string): string[] {
  const learned = reachedOf(destinations).filter(({ allowedAs }) => allowedAs === "learned");
  if (learned.length === 0) return [];
  const names = listed(learned.map(formatDestination), MAX_LISTED);
  return [`learned  ${names}`, `next     harness audit suggest ${runId} > allowlist.txt`];
}

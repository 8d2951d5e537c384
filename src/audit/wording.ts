/** Numbers and names as people read them, the same in the terminal and in the report. */
import { formatTarget } from "../../gateway/policy/target.js";
import type { Totals } from "./records.js";

const UNITS = ["B", "kB", "MB", "GB", "TB"];
const MAX_SHOWN_BYTES = 200;
export const INCOMPLETE = "incomplete: a connection's bytes are logged at its end, and not every end is in the log";

export function formatBytes(bytes: number): string {
  let [value, unit] = [bytes, 0];
  for (; value >= 999.5 && unit < UNITS.length - 1; unit++) value /= 1000;
  return `${value.toFixed(unit > 0 && value < 9.95 ? 1 : 0)} ${UNITS[unit]}`;
}

/** By hand, because the first use of `Intl` costs more than the rest of a summary. */
export function formatCount(count: number): string {
  return String(count).replace(/\B(?=(\d{3})+$)/g, ",");
}

export function plural(count: number, noun: string, nouns = `${noun}s`): string {
  return `${formatCount(count)} ${count === 1 ? noun : nouns}`;
}

/** Copies through a buffer, because a slice of a string keeps the whole string in memory. */
export function shorten(text: string): string {
  return text.length > MAX_SHOWN_BYTES ? `${Buffer.from(text).toString("utf8", 0, MAX_SHOWN_BYTES)}…` : text;
}

export function formatTotals({ allowed, refused, bytesUp, bytesDown, incomplete }: Totals): string {
  const verdicts = `${formatCount(allowed)} allowed, ${formatCount(refused)} refused`;
  return `${verdicts}, ${formatBytes(bytesUp)} sent, ${formatBytes(bytesDown)} received${incomplete ? ` (${INCOMPLETE})` : ""}`;
}

/** The result is text from the sandbox: pass it through `printable` before showing it. */
export function formatDestination({ host, port }: { host: string; port?: number }): string {
  if (port === undefined) return host || "(no host)";
  return formatTarget({ host, port });
}

export function formatDuration(ms: number): string {
  if (ms < 999.5) return `${Math.round(ms)} ms`;
  if (ms < 59_950) return `${Number((ms / 1000).toFixed(1))} s`;
  const seconds = Math.round(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  const text = minutes < 60 ? `${minutes} min ${seconds % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
  return text.replace(/ 0 \w+$/, "");
}

export function formatTime(iso: string): string {
  return iso.replace(/T(\d\d:\d\d:\d\d)(\.\d+)?Z$/, " $1 UTC");
}

/** The traffic of the destinations that a tally had no room for, if there was any. */
export function formatOthers(others: Totals): string | undefined {
  return others.allowed + others.refused > 0 ? `${formatTotals(others)} at further destinations` : undefined;
}

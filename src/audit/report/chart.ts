import type { Digest, Slot } from "../digest.js";
import { formatCount, formatDuration } from "../wording.js";
import { html, type Markup } from "./html.js";

/** In pixels. Widths are percentages, so the chart fits any page without stretching its text. */
const AXIS = 72;
const BOTTOM = 116;
const MIN_SLOTS = 48;
const MAX_TICKS = 6;
const STEPS_S = [0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 43_200];

/** Allowed connections rise from the axis and refusals hang below it, both on one scale. */
export function timelineSection({ timeline, changes }: Digest): Markup {
  const { slots, slotMs, start } = timeline;
  const count = Math.max(slots.length, MIN_SLOTS);
  const x = (slot: number): string => `${((100 * slot) / count).toFixed(2)}%`;
  const peak = (verdict: keyof Slot): number => Math.max(1, ...slots.map((slot) => slot[verdict]));
  const scale = Math.min((AXIS - 4) / peak("allowed"), (BOTTOM - AXIS - 4) / peak("refused"));

  const bar = (verdict: keyof Slot, amount: number, index: number): Markup | false => {
    const height = Math.max(3, Math.round(amount * scale));
    const y = verdict === "allowed" ? AXIS - 1 - height : AXIS + 1;
    return (
      amount > 0 &&
      html`<rect class="${verdict}" x="${x(index + 0.12)}" y="${y}" width="${x(0.76)}" height="${height}" rx="1.5">
        <title>${formatCount(amount)} ${verdict} at ${formatDuration(index * slotMs)}</title></rect>`
    );
  };
  const ticks = roundTimes(count * slotMs).map((ms) => {
    const at = x(ms / slotMs);
    return html`<line x1="${at}" x2="${at}" y2="${BOTTOM}"/>
      <text x="${at}" y="${BOTTOM + 16}" text-anchor="${ms ? "middle" : "start"}">${ms ? formatDuration(ms) : "start"}</text>`;
  });
  const marks = changes.map(({ time, action, rule }) => {
    const at = x((Date.parse(time) - start) / slotMs);
    return html`<line class="change" x1="${at}" x2="${at}" y2="${BOTTOM}"><title>${action} ${rule}</title></line>`;
  });

  return html`<section id="timeline">
    <h2>Timeline <span class="faint key allowed">allowed</span><span class="faint key refused">refused</span>
      ${marks.length > 0 && html`<span class="faint key change">policy changed</span>`}</h2>
    <svg class="chart" height="${BOTTOM + 20}" role="img" aria-label="Allowed and refused connections over time">
      ${ticks}<line x2="100%" y1="${AXIS}" y2="${AXIS}"/>${marks}
      ${slots.map((slot, index) => [bar("allowed", slot.allowed, index), bar("refused", slot.refused, index)])}
    </svg></section>`;
}

/** A handful of round times within a span, leaving room for the last one's label. */
function roundTimes(spanMs: number): number[] {
  const roundStep = STEPS_S.find((seconds) => seconds * 1000 * MAX_TICKS >= spanMs);
  const step = 1000 * (roundStep ?? Math.ceil(spanMs / MAX_TICKS / 86_400_000) * 86_400);
  return Array.from({ length: Math.ceil((0.98 * spanMs) / step) }, (_, index) => index * step);
}

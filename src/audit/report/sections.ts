import { formatApproval, formatOutcome, formatUnlistedCalls } from "../activity.js";
import { adviseOn } from "../advice.js";
import type { Digest } from "../digest.js";
import { type Destination, refusalsOf } from "../tally.js";
import { formatCost, formatLimits } from "../usage.js";
import { formatBytes, formatCount, formatDestination, formatTime } from "../wording.js";
import { html, MAX_ROWS, type Markup } from "./html.js";

export function refusalsSection({ destinations }: Digest): Markup | false {
  const rows = adviseOn(refusalsOf(destinations)).map((refusal) => {
    const { why, entry, preset } = refusal;
    const request = refusal.method && html`<small>${refusal.method} ${refusal.path}</small>`;
    const fix = entry
      ? html`<code class="chip entry">${entry}</code>${preset && html`<small>or <code>${preset}</code></small>`}`
      : html`<span class="faint">No entry would help</span>`;
    return html`<tr><td><code>${formatDestination(refusal)}</code>${request}</td>
      ${numberCell(refusal.count, formatCount)}
      <td><span class="chip bad">${refusal.reason}</span><small>${why}</small></td><td>${fix}</td></tr>`;
  });
  const headings = [heading("Destination"), numberHeading("Attempts", true), heading("Why"), heading("To allow it")];
  return rows.length > 0 && html`<section id="refusals"><h2>Refused</h2>${table(headings, rows)}</section>`;
}

export function trafficSection({ reached }: Digest): Markup | false {
  const most = reached[0]?.bytesUp || 1;
  const rows = reached.map((destination) => {
    const { allowed, bytesUp, bytesDown } = destination;
    const share = bytesUp > 0 ? Math.max(2, (100 * bytesUp) / most) : 0;
    const bar = html`<svg class="bar" aria-hidden="true"><rect width="${share.toFixed(1)}%" height="8" rx="4"/></svg>`;
    return html`<tr><td><code>${formatDestination(destination)}</code></td><td>${allowedBy(destination)}</td>
      ${numberCell(allowed, formatCount)}${numberCell(bytesDown, formatBytes)}${numberCell(bytesUp, formatBytes, bar)}</tr>`;
  });
  const numbers = [numberHeading("Allowed"), numberHeading("Received"), numberHeading("Sent", true)];
  const headings = [heading("Destination"), heading("Allowed by"), ...numbers];
  return rows.length > 0 && html`<section id="traffic"><h2>Reached</h2>${table(headings, rows)}</section>`;
}

export function failuresSection({ failed }: Digest): Markup | false {
  const rows = failed.map(
    (failure) => html`<tr><td><code>${formatDestination(failure)}</code></td>
      ${numberCell(failure.count, formatCount)}<td>${failure.error}</td></tr>`,
  );
  const headings = [heading("Destination"), numberHeading("Attempts"), heading("Last error")];
  return rows.length > 0 && html`<section id="failures"><h2>Allowed, but failed</h2>${table(headings, rows)}</section>`;
}

export function execsSection({ execs }: Digest): Markup | false {
  const rows = execs.map(
    ({ time, command, exitCode }) =>
      html`<tr><td>${formatTime(time)}</td><td><code>${command}</code></td><td>${String(exitCode ?? "-")}</td></tr>`,
  );
  const headings = [heading("Started"), heading("Command"), heading("Exit code")];
  return rows.length > 0 && html`<section id="execs"><h2>Run with exec</h2>${table(headings, rows)}</section>`;
}

export function toolCallsSection({ toolCalls, toolCallCount }: Digest): Markup | false {
  const rows = toolCalls.map((call) => {
    const chip = html`<span class="chip ${call.approved ? "good" : "bad"}">${formatApproval(call)}</span>`;
    const approval = call.approved !== undefined && [chip, call.why && html`<small>${call.why}</small>`];
    return html`<tr><td>${formatTime(call.time)}</td><td>${call.name}</td><td><code>${call.subject}</code></td>
      <td>${approval}</td><td>${formatOutcome(call)}</td></tr>`;
  });
  const headings = ["Started", "Tool", "Subject", "Approval", "Outcome"].map(heading);
  const rest = formatUnlistedCalls(toolCallCount);
  const more = rest && html`<p class="faint">${rest}</p>`;
  return rows.length > 0 && html`<section id="tool-calls"><h2>Tool calls</h2>${table(headings, rows)}${more}</section>`;
}

export function usageSection({ usage }: Digest): Markup | false {
  const rows = usage.map((row) => {
    const counts = [row.requests, row.inputTokens, row.outputTokens, row.cacheReadTokens, row.cacheWriteTokens];
    const estimated = row.estimatedRequests > 0 && html`<small>${formatCount(row.estimatedRequests)} estimated</small>`;
    const cost = numberCell(row.costUsd ?? 0, row.costUsd === undefined ? () => "no price" : formatCost);
    return html`<tr><td><code>${row.model}</code>${estimated}</td>
      ${counts.map((count) => numberCell(count, formatCount))}${cost}</tr>`;
  });
  const numbers = ["Requests", "Input", "Output", "Cache read", "Cache write", "Cost"];
  const headings = [heading("Model"), ...numbers.map((label) => numberHeading(label))];
  return rows.length > 0 && html`<section id="usage"><h2>Model usage</h2>${table(headings, rows)}</section>`;
}

function allowedBy({ allowedAs, rule }: Destination): Markup {
  return allowedAs === "listed" && rule
    ? html`<code class="chip">${rule}</code>`
    : html`<span class="chip caution">${allowedAs}</span>`;
}

function table(headings: Markup[], rows: Markup[]): Markup {
  return html`<div class="scroll"><table><thead><tr>${headings}</tr></thead><tbody>${rows}</tbody></table></div>`;
}

function heading(label: string): Markup {
  return html`<th><button>${label}</button></th>`;
}

function numberHeading(label: string, sorted = false): Markup {
  return html`<th class="number"${sorted && html` aria-sort="descending"`}><button>${label}</button></th>`;
}

function numberCell(value: number, format: (value: number) => string, after?: Markup): Markup {
  return html`<td class="number" data-value="${value}">${format(value)}${after}</td>`;
}

export function policySection({ start, changes }: Digest): Markup | false {
  if (start?.network !== "gateway") return false;
  const { rules, requestRules = [], secrets = [], uploadLimits, upstreamProxy } = start;
  const limits = Object.entries({ "in all": uploadLimits?.total, ...uploadLimits?.perHost }).flatMap(([host, bytes]) =>
    bytes === undefined ? [] : `${host}: ${formatBytes(bytes)}`,
  );
  const sentTo = secrets.map(({ name, hosts }) => `${name} → ${hosts.join(", ")}`);
  const changed = changes.map(
    ({ time, action, rule, by }) =>
      html`<p><code class="chip">${rule}</code> ${action === "add" ? "added" : "removed"} by ${by}
        <span class="faint">${formatTime(time)}</span></p>`,
  );
  return html`<section id="policy"><h2>Policy in force</h2>
    ${rules.length === 0 && html`<p class="faint">The list had no entries.</p>`}
    <div class="groups">${group("Entries at the start", rules)}
    ${group("Request rules", requestRules)}${group("Secrets", sentTo)}${group("Upload limits", limits)}
    ${group("Repositories", start.git ?? [])}
    ${group("Cooldown", start.cooldown ? [start.cooldown] : [])}${group("At any age", start.cooldownExcept ?? [])}
    ${group("Model budget", formatLimits(start.usageLimits))}
    ${group("Upstream proxy", upstreamProxy ? [upstreamProxy] : [])}</div>
    ${changed.length > 0 && html`<h3>Changes during the run</h3>${changed}`}</section>`;
}

function group(title: string, items: string[]): Markup | false {
  const chips = items
    .slice(0, MAX_ROWS)
    .map((item) => html`<code class="chip${item.startsWith("!") && " bad"}">${item}</code>`);
  const rest = items.length - chips.length;
  const more = rest > 0 && html`<span class="faint">and ${formatCount(rest)} more, in the log's first record</span>`;
  return chips.length > 0 && html`<div><h3>${title}</h3><div class="chips">${chips}${more}</div></div>`;
}

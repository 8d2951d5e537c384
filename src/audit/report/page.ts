import { hash } from "node:crypto";
import { lstatSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { causeOf, HarnessError } from "../../errors.js";
import { type Conclusion, conclusionOf, type Digest, factsOf } from "../digest.js";
import { formatBytes, formatCount, formatOthers, INCOMPLETE, plural } from "../wording.js";
import { SCRIPT, STYLE } from "./assets.js";
import { changesSection, type ReportedChanges } from "./changes.js";
import { timelineSection } from "./chart.js";
import { html, Markup } from "./html.js";
import {
  execsSection,
  failuresSection,
  policySection,
  refusalsSection,
  toolCallsSection,
  trafficSection,
  usageSection,
} from "./sections.js";

/** Outlines on a grid of 24: a closed padlock, a warning triangle, a crossed circle. */
const ICONS: Record<Conclusion["tone"], string> = {
  good: "M6 11h12a1 1 0 0 1 1 1v8a1 1 0 0 1-1 1H6a1 1 0 0 1-1-1v-8a1 1 0 0 1 1-1zM8 11V7a4 4 0 0 1 8 0v4M12 15v2",
  caution: "M12 3 22 20H2zM12 10v4M12 17v.01",
  bad: "M12 2a10 10 0 1 0 .01 0zM9 9l6 6M15 9l-6 6",
};

/** One self-contained page. If escaping ever fails, its content security policy still lets nothing run or load. */
export function renderReport(digest: Digest, changes?: ReportedChanges): string {
  const allow = (source: string): string => `'sha256-${hash("sha256", source, "base64")}'`;
  const policy = `default-src 'none'; style-src ${allow(STYLE)}; script-src ${allow(SCRIPT)}; base-uri 'none'; form-action 'none'`;
  const others = formatOthers(digest.others);
  return html`<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Audit report ${digest.start?.run}</title>
<style>${new Markup(STYLE)}</style></head>
<body><main>
${header(digest)}${problems(digest)}${figures(digest)}
${changes && changesSection(changes)}${digest.start?.network === "gateway" && timelineSection(digest)}
${refusalsSection(digest)}${trafficSection(digest)}${failuresSection(digest)}${usageSection(digest)}
${others && html`<section class="faint">Too many to list: ${others}.</section>`}
${toolCallsSection(digest)}${execsSection(digest)}${policySection(digest)}${footer(digest)}
</main><script>${new Markup(SCRIPT)}</script></body></html>
`.source;
}

function header(digest: Digest): Markup {
  const { tone, headline, detail } = conclusionOf(digest);
  return html`<header>
    <p class="brand"><span><b>harness</b> audit report</span>${digest.start && html`<span>run <code>${digest.start.run}</code></span>`}</p>
    <div class="verdict ${tone}"><svg viewBox="0 0 24 24" aria-hidden="true"><path d="${ICONS[tone]}"/></svg>
      <div><h1>${headline}</h1><p>${detail}</p></div></div>
    <dl class="facts">${factsOf(digest).map(([label, value]) => html`<div><dt>${label}</dt><dd>${value}</dd></div>`)}</dl>
  </header>`;
}

function problems(digest: Digest): Markup | false {
  const { tone } = conclusionOf(digest);
  const items = digest.verification.problems.map(({ line, message }) => html`<li>Line ${line}: ${message}</li>`);
  const title = tone === "bad" ? "Where the chain breaks" : "This log is incomplete";
  return items.length > 0 && html`<section class="problems ${tone}"><h2>${title}</h2><ul>${items}</ul></section>`;
}

function figures({ totals }: Digest): Markup {
  return html`<dl class="figures">
    <div><dt>Allowed</dt><dd>${formatCount(totals.allowed)}</dd></div>
    <div${totals.refused > 0 && html` class="bad"`}><dt>Refused</dt><dd>${formatCount(totals.refused)}</dd></div>
    <div><dt>Sent</dt><dd>${formatBytes(totals.bytesUp)}</dd></div>
    <div><dt>Received</dt><dd>${formatBytes(totals.bytesDown)}</dd></div></dl>${totals.incomplete && html`<p>These totals are ${INCOMPLETE}.</p>`}`;
}

function footer({ file, verification: { ok, records, head } }: Digest): Markup {
  return html`<footer><p>Made from ${plural(records, "record")} in ${basename(file)}${ok && ", whose chain is intact"}.
    Compare the last hash with the one that the run printed:</p><code>${head}</code></footer>`;
}

/** Overwrites only an HTML file: never a log named by mistake, nor the target of a link that an agent planted. */
export function saveReport(file: string, page: string): void {
  try {
    const existing = lstatSync(file, { throwIfNoEntry: false });
    const replaceable = !existing || (existing.isFile() && (existing.size === 0 || /\.html?$/i.test(file)));
    if (!replaceable) throw new Error("it exists, and is not an HTML file");
    writeFileSync(file, page, { mode: 0o600 });
  } catch (error) {
    throw new HarnessError("invalid-input", `Cannot write the report ${file}: ${causeOf(error)}.`, {
      fix: "Name another file with --output.",
      cause: error,
    });
  }
}

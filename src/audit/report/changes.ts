import { plural } from "../wording.js";
import { html, MAX_ROWS, type Markup } from "./html.js";

/** What a run changed in its draft, already in words. */
export interface ReportedChanges {
  summary: string;
  remarks: string[];
  files: { path: string; status: string; insertions?: number; deletions?: number }[];
  /** The start of the patch, while the draft is kept. */
  patch?: { lines: string[]; isCut: boolean };
}

const LINE_CLASSES: Record<string, string> = { "+": "added", "-": "removed", "@": "faint", d: "file" };

export function changesSection({ summary, remarks, files, patch }: ReportedChanges): Markup {
  const rows = files.slice(0, MAX_ROWS).map(({ path, status, insertions, deletions }) => {
    const lines = insertions === undefined ? "" : `+${insertions} −${deletions}`;
    return html`<tr><td><code>${path}</code></td><td>${status}</td><td>${lines}</td></tr>`;
  });
  const lines = patch?.lines.map(
    (line) => html`<span class="${LINE_CLASSES[line.charAt(0)]}">${line.replaceAll("\t", "    ")}</span>`,
  );
  return html`<section id="changes"><h2>Changes</h2><div class="changes"><p>${summary}</p>
    ${remarks.length > 0 && html`<ul>${remarks.slice(0, MAX_ROWS).map((remark) => html`<li>${remark}</li>`)}</ul>`}
    ${rows.length > 0 && html`<table><tbody>${rows}</tbody></table>`}
    ${files.length > MAX_ROWS && html`<p class="faint">And ${plural(files.length - MAX_ROWS, "more file")}.</p>`}
    ${!!lines?.length && html`<pre>${lines}</pre>`}
    ${patch?.isCut && html`<p class="faint"><code>harness diff</code> shows the rest.</p>`}</div></section>`;
}

/** The page's only style and script. Its content security policy names both by hash. */

export const STYLE = `
:root {
  color-scheme: light dark;
  --page: #f6f7f9; --card: #fff; --line: #e3e6eb; --text: #171b22; --faint: #5d6675; --chip: #eef0f4;
  --good: #0f7a58; --caution: #935a00; --bad: #c42b3c; --allowed: #2aa886; --refused: #e5536a; --sent: #4c74e6;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #0e1116; --card: #161b22; --line: #29303b; --text: #e8ebf0; --faint: #98a2b3; --chip: #232a35;
    --good: #52d6a8; --caution: #f0b44c; --bad: #ff8291; --allowed: #35b893; --refused: #f0687d; --sent: #7396f5;
  }
}
* { box-sizing: border-box; margin: 0; }
body { background: var(--page); color: var(--text); font: 14px/1.5 Inter, system-ui, sans-serif; }
main { max-width: 1080px; margin: auto; padding: 32px 24px 48px; display: grid; gap: 16px; }
main > * { min-width: 0; overflow-wrap: anywhere; }
code { font: 12.5px/1.5 ui-monospace, "SF Mono", Menlo, Consolas, "DejaVu Sans Mono", monospace; }
small, dt, .faint { color: var(--faint); font-size: 12.5px; }
small { display: block; }
.good { --tone: var(--good); } .caution { --tone: var(--caution); } .bad { --tone: var(--bad); }

header { display: grid; gap: 18px; margin-bottom: 4px; }
.brand { display: flex; justify-content: space-between; gap: 16px; color: var(--faint); }
.brand b, .brand code { color: var(--text); }
.verdict { display: flex; gap: 16px; align-items: center; }
.verdict svg { flex: none; width: 52px; height: 52px; padding: 12px; border-radius: 14px; fill: none;
  stroke: var(--tone); stroke-width: 2; stroke-linecap: round; stroke-linejoin: round;
  background: color-mix(in srgb, var(--tone) 14%, transparent); }
h1 { font-size: 26px; line-height: 1.2; letter-spacing: -.02em; font-weight: 650; }
.verdict p { color: var(--faint); font-size: 15px; }
.facts { display: flex; flex-wrap: wrap; gap: 8px 32px; }

section, .figures div { background: var(--card); border: 1px solid var(--line); border-radius: 12px; padding: 16px 20px; }
section.problems { border-color: var(--tone); }
.problems h2 { color: var(--tone); }
.problems ul { padding-left: 18px; }
h2 { font-size: 15px; font-weight: 600; margin-bottom: 10px; display: flex; flex-wrap: wrap; gap: 4px 14px; align-items: baseline; }
h2 .faint { font-weight: 400; }
h2 .faint:first-of-type { margin-left: auto; }
h3 { font-size: 12.5px; font-weight: 500; color: var(--faint); margin: 12px 0 6px; }
.figures { display: grid; grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)); gap: 16px; }
.figures dd { font-size: 26px; line-height: 1.25; font-weight: 600; letter-spacing: -.02em; color: var(--tone, inherit); }

.key::before { content: ""; display: inline-block; width: 8px; height: 8px; margin-right: 6px; border-radius: 2px; background: var(--mark); }
.allowed { --mark: var(--allowed); } .refused { --mark: var(--refused); }
rect.allowed, rect.refused { fill: var(--mark); }
.chart { display: block; width: 100%; overflow: visible; }
.chart line { stroke: var(--line); }
.chart line.change { stroke: var(--sent); stroke-width: 1.5; stroke-dasharray: 3 3; }
.chart text { fill: var(--faint); font-size: 11.5px; }
.key.change { --mark: var(--sent); }

.changes { display: grid; gap: 10px; }
.changes ul { padding-left: 18px; color: var(--caution); }
.changes table { min-width: 0; }
.changes td:first-child { width: 60%; }
.changes pre { overflow-x: auto; font: 12.5px/1.5 ui-monospace, Menlo, Consolas, monospace; }
.changes pre span { display: block; min-height: 1lh; }
.added { color: var(--good); } .removed { color: var(--bad); } .file { font-weight: 600; margin-top: 10px; }

.scroll { overflow-x: auto; }
table { width: 100%; min-width: 860px; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 8px 20px 8px 0; text-align: left; vertical-align: baseline; }
th:last-child, td:last-child { padding-right: 0; }
td { border-top: 1px solid var(--line); }
td:first-child { width: 28%; }
th { padding-top: 0; white-space: nowrap; }
th button { all: unset; cursor: pointer; color: var(--faint); font-size: 12.5px; font-weight: 500; }
th button:hover, th[aria-sort] button { color: var(--text); }
th button:focus-visible { outline: 2px solid var(--sent); outline-offset: 2px; }
th[aria-sort=ascending] button::after { content: " ↑"; } th[aria-sort=descending] button::after { content: " ↓"; }
.number { text-align: right; white-space: nowrap; }
.bar { width: 140px; height: 8px; margin-left: 12px; border-radius: 4px; background: var(--chip); fill: var(--sent); }
#traffic th:last-child { padding-right: 152px; }
#tool-calls td:first-child { width: 1%; }
#tool-calls td:not(:nth-child(3)) { white-space: nowrap; }
#tool-calls small { white-space: normal; }
.chip { display: inline-block; padding: 1px 8px; border-radius: 6px; background: var(--chip); }
.chip.good, .chip.caution, .chip.bad { color: var(--tone); background: color-mix(in srgb, var(--tone) 11%, transparent); }
span.chip { font-size: 12.5px; white-space: nowrap; }
.entry { user-select: all; }
td:has(.entry) { width: 27%; }
.groups { display: flex; flex-wrap: wrap; gap: 0 40px; margin-top: -10px; }
.chips { display: flex; flex-wrap: wrap; gap: 6px; }
footer { color: var(--faint); font-size: 12.5px; padding: 4px 2px; }
@media print { section { break-inside: avoid; } }
`;

export const SCRIPT = `
for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => {
    const table = heading.closest("table");
    const numeric = heading.classList.contains("number");
    const sorted = heading.getAttribute("aria-sort");
    const descending = sorted ? sorted === "ascending" : numeric;
    const keyOf = (row) => row.cells[heading.cellIndex].dataset.value ?? row.cells[heading.cellIndex].textContent;
    const compare = numeric ? (a, b) => a - b : new Intl.Collator(undefined, { numeric: true }).compare;
    const rows = [...table.tBodies[0].rows].sort((a, b) => compare(keyOf(a), keyOf(b)) * (descending ? -1 : 1));
    table.tBodies[0].replaceChildren();
    for (const row of rows) table.tBodies[0].append(row);
    table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  });
}
`;

// Holds the source to one direction of imports, with no cycles. docs/architecture.md explains the layers.
import { readdirSync, readFileSync } from "node:fs";
import { join, posix } from "node:path";

const contracts = ["gateway/policy/", "gateway/protocol/"];
const base = ["src/errors.", "src/host/", ...contracts];
const parts = ["src/runtimes/", "src/images/", "src/agents/", "src/audit/", "src/egress/", ...base];
const core = ["src/run/", "src/builtin/", "src/workspace/", "src/plan/", "src/spec/", ...parts];
const frontEnds = ["src/workflow/", "src/sessions/", "src/doctor/", "src/acp/", ...core];

/** What each place may import besides itself. The first prefix that fits a file applies. */
const mayImport = {
  "gateway/policy/": [],
  "gateway/protocol/": contracts,
  "gateway/": [],
  "src/errors.": [],
  "src/host/": ["src/errors."],
  "src/egress/": base,
  "src/audit/": ["src/egress/", ...base],
  "src/agents/": ["src/runtimes/plan.", "src/runtimes/runtime.", "src/audit/records.", "src/egress/", ...base],
  "src/builtin/": ["src/agents/", "src/runtimes/plan.", "src/runtimes/runtime.", ...base],
  "src/images/": ["src/runtimes/plan.", "src/runtimes/runtime.", "src/runtimes/tool.", ...base],
  "src/runtimes/": ["gateway/index.", "src/workspace/transfer/", "src/images/", ...base],
  "src/spec/": ["src/runtimes/plan.", "src/runtimes/catalog.", "src/agents/", "src/egress/", ...base],
  "src/workspace/library.": ["src/workspace/", "src/spec/", ...base],
  "src/workspace/": ["src/runtimes/plan.", "src/runtimes/tool.", "src/audit/store.", "src/audit/wording.", ...base],
  "src/plan/": ["src/spec/", "src/workspace/", ...parts],
  "src/run/": ["gateway/index.", ...core],
  "src/doctor/": core,
  "src/workflow/": ["src/doctor/", ...core],
  "src/sessions/": core,
  "src/acp/": core,
  "src/cli/": frontEnds,
  "src/index.": frontEnds,
};

/** Type-only and dynamic imports count too. */
function importsOf(root, file) {
  const imports = readFileSync(join(root, file), "utf8").matchAll(/(?:from|import)\s*\(?\s*"(\.[^"]+\.js)"/g);
  return [...imports].map(([, path]) => posix.join(posix.dirname(file), path));
}

function layerFaults(file, imports) {
  const place = Object.keys(mayImport).find((prefix) => file.startsWith(prefix));
  if (!place) return [`${file} belongs to no layer`];
  return imports
    .filter((target) => ![place, ...mayImport[place]].some((prefix) => target.startsWith(prefix)))
    .map((target) => `${file} may not import ${target}`);
}

/** A depth-first search, which reports each import that leads back to a file on the current path. */
function cycleFaults(graph) {
  const faults = [];
  const visited = new Set();
  const visit = (file, path) => {
    if (path.includes(file)) faults.push(`import cycle: ${[...path.slice(path.indexOf(file)), file].join(" -> ")}`);
    if (visited.has(file)) return;
    visited.add(file);
    for (const target of new Set(graph.get(file))) visit(target.replace(/\.js$/, ".ts"), [...path, file]);
  };
  for (const file of graph.keys()) visit(file, []);
  return faults;
}

const root = process.argv[2] ?? join(import.meta.dirname, "..");
const files = ["gateway", "src"]
  .flatMap((top) => readdirSync(join(root, top), { recursive: true }).map((file) => posix.join(top, file)))
  .filter((file) => file.endsWith(".ts"))
  .sort();
const graph = new Map(files.map((file) => [file, importsOf(root, file)]));
const faults = [...files.flatMap((file) => layerFaults(file, graph.get(file))), ...cycleFaults(graph)];
for (const fault of faults) console.error(fault);
process.exitCode = faults.length > 0 ? 1 : 0;

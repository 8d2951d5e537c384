/** The table of options as keys of a file, which `harness.yaml` and the user's `config.yaml` share. */
import { AGENTS, stockAgent } from "../../agents/catalog.js";
import type { AgentRequest } from "../../agents/request.js";
import { AGENT_OPTIONS, OPTIONS } from "../options.js";
import { type Row, rowsOf } from "../row.js";
import { described, type Shape } from "../shapes.js";
import type { RunSpec } from "../spec.js";
import { oneOf, toggle, word } from "../values.js";
import { valueAt } from "./format.js";

/** `name` is listed first so that `metadata` comes before `spec`. */
export const FILE_ROWS: readonly Row[] = [
  OPTIONS.name,
  ...Object.values<Row>(OPTIONS).filter((row) => row !== OPTIONS.agent && row !== OPTIONS.name),
  ...Object.values<Row>(AGENT_OPTIONS),
];

export const QUIET = { "spec.output.quiet": described(toggle, "Print no summary.") };

const STOCK_AGENT = oneOf(AGENTS.map(({ name }) => name));

/** The user's config is read only for a name that is not one of harness's own. */
const agentName: Shape<string> = {
  ...word,
  schema: STOCK_AGENT.schema,
  read(written, path, reader) {
    const isStock = typeof written === "string" && stockAgent(written);
    const names = [...AGENTS, ...((!isStock && reader.ownAgents?.()) || [])].map(({ name }) => name);
    return oneOf(names).read(written, path, reader);
  },
};

/** `forms` has the options that this file writes in another form than the library. */
export function keysOf(rows: readonly Row[], forms: Record<string, Shape> = {}): Record<string, Shape> {
  const all: Record<string, Shape> = { "spec.agent.type": agentName, ...forms };
  return Object.fromEntries(rows.map(({ key: [path, about], shape }) => [path, described(all[path] ?? shape, about)]));
}

/** `file` is what a `FileFormat` has read. */
export function specIn(file: unknown): RunSpec {
  const pick = (table: Record<string, Row>): object =>
    Object.fromEntries(
      rowsOf(table)
        .map(([key, row]) => [key, valueAt(file, row.key[0])])
        .filter(([, value]) => value !== undefined),
    );
  const spec: RunSpec = pick(OPTIONS);
  spec.agent &&= pick(AGENT_OPTIONS) as AgentRequest;
  // The section locks the run even if it allows nothing.
  if (valueAt(file, "spec.egress") && !spec.allow) spec.egress ??= [];
  return spec;
}

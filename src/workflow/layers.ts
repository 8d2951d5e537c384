/** The files that a run takes its settings from, and which of them, or which flag, gave each setting. */
import type { Environment } from "../host/environment.js";
import type { YamlDocument } from "../spec/file/document.js";
import { AGENT_OPTIONS, OPTIONS } from "../spec/options.js";
import { nameOf, type Row, rowsOf } from "../spec/row.js";
import type { RunSpec } from "../spec/spec.js";

export interface Layer {
  document: YamlDocument;
  spec: RunSpec;
}

/** Where a setting came from: `FILE:LINE`, a flag, or `$VARIABLE`. A list that they add to has several places. */
export interface Origin {
  key: string;
  from: string[];
}

/** The options that a spec sets, an agent's own among them. */
export function settingsOf(spec: RunSpec): { row: Row; value: unknown }[] {
  const own = rowsOf(OPTIONS).map(([key, row]) => ({ row, value: key === "agent" ? undefined : spec[key] }));
  const agents = rowsOf(AGENT_OPTIONS).map(([key, row]) => ({ row, value: spec.agent?.[key] }));
  const isSet = ({ row, value }: { row: Row; value: unknown }): boolean =>
    value !== undefined && (row !== OPTIONS.payloads || spec.payloads?.length !== 0);
  return [...agents, ...own].filter(isSet);
}

/** `layers` start with the weakest, and `spec` is what they came to with the flags. */
export function originsOf(spec: RunSpec, layers: Layer[], flags: RunSpec, env: Environment): Origin[] {
  const rowsIn = (one: RunSpec): Set<Row> => new Set(settingsOf(one).map(({ row }) => row));
  const [used, flagged] = [rowsIn(spec), rowsIn(flags)];
  const files = layers.map(({ document, spec }) => ({ document, rows: rowsIn(spec) }));
  return [...Object.values<Row>(AGENT_OPTIONS), ...Object.values<Row>(OPTIONS)].flatMap((row) => {
    const key = row.key[0];
    const variable = row.outrankedBy?.find((name) => env[name]?.trim());
    const isReplaced = row === OPTIONS.allow && flagged.has(OPTIONS.egress);
    const places = [
      ...files.flatMap(({ document, rows }) =>
        rows.has(row) && !isReplaced ? `${document.path}:${document.linesOf(key).line}` : [],
      ),
      ...(variable ? [`$${variable}`] : []),
      ...(flagged.has(row) ? [nameOf(row)] : []),
    ];
    if (places.length === 0 || !(used.has(row) || variable)) return [];
    return { key, from: row.addsToFile || row === OPTIONS.env ? places : places.slice(-1) };
  });
}

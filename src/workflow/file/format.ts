/** The format of harness.yaml, built from the table of options. schemas/harness.schema.json is made from it. */
import { distance } from "fastest-levenshtein";
import { AGENTS } from "../../agents/catalog.js";
import type { AgentRequest } from "../../agents/request.js";
import { AGENT_OPTIONS, OPTIONS } from "../../spec/options.js";
import { type Row, rowsOf } from "../../spec/row.js";
import * as shapes from "../../spec/shapes.js";
import type { RunSpec } from "../../spec/spec.js";
import { anyText, fileMode, hostPath, oneOf, toggle, word } from "../../spec/values.js";
import type { WorkflowDocument } from "./document.js";

const { described, mappingOf } = shapes;

export interface WrittenSource {
  repo: string;
  ref?: string;
  destination?: string;
}

export interface WrittenPayload {
  path: string;
  content?: string;
  file?: string;
  mode?: number;
}

export interface WorkflowFile {
  /** Every path of this machine in it is absolute. */
  spec: Omit<RunSpec, "payloads">;
  payloads?: WrittenPayload[];
  source?: WrittenSource;
  quiet?: boolean;
}

const API_VERSION = "harness/v1";
const HEADER = `A workflow file starts with "apiVersion: ${API_VERSION}" and "kind: Harness". \`harness init\` writes one.`;
/** A kept sandbox's name is also that of a container, a label and a folder. */
const KEPT_NAME = /^[a-zA-Z0-9][\w.-]{0,61}[a-zA-Z0-9]$/;
const REQUIRED = ["apiVersion", "kind", "metadata", "metadata.name", "spec", "spec.setup.command"];
const SECTIONS: Record<string, string> = {
  "spec.egress": "With this section, the sandbox reaches only what it allows.",
  "spec.budget": "Limits on model usage, which the gateway of a locked run keeps.",
};

const SOURCE = {
  repo: described(word, "A git URL, or a folder."),
  ref: described(word, "A branch, tag or commit. The default is the repository's default branch."),
  destination: described(word, "The clone's parent folder in the sandbox. The default is /workspace."),
};

const PAYLOAD = {
  path: described(word, "Where it goes in the sandbox. A relative path starts at the working folder."),
  content: anyText,
  file: described(hostPath, "A file of this machine, copied as it is."),
  mode: described(fileMode, "Permissions, such as 755."),
};

/** The options that a file writes in another form than the library. */
const FILE_FORMS: Record<string, shapes.Shape> = {
  "spec.agent.type": oneOf(AGENTS.map(({ name }) => name)),
  "spec.sandbox.keep": toggle,
  "spec.payloads": shapes.arrayOf(mappingOf<WrittenPayload>("A payload", PAYLOAD, ["path"])),
};

/** `name` is listed first so that `metadata` comes before `spec`. */
const ROWS = [
  OPTIONS.name,
  ...Object.values<Row>(OPTIONS).filter((row) => row !== OPTIONS.agent),
  ...Object.values<Row>(AGENT_OPTIONS),
];

const FORMAT = sectionOf("", {
  $schema: word,
  apiVersion: oneOf([API_VERSION]),
  kind: oneOf(["Harness"]),
  ...Object.fromEntries(
    ROWS.map(({ key: [path, about], shape }) => [path, described(FILE_FORMS[path] ?? shape, about)]),
  ),
  "spec.source": described(
    mappingOf<WrittenSource>("A source", SOURCE, ["repo"]),
    "A repository that is cloned outside the sandbox, and mounted in it.",
  ),
  "spec.output.quiet": described(toggle, "Print no summary."),
});

/** Nests the dotted `keys` that start with `prefix`. */
function sectionOf(prefix: string, keys: Record<string, shapes.Shape>): shapes.Shape {
  const inside = Object.keys(keys).filter((path) => path.startsWith(prefix));
  const names = [...new Set(inside.map((path) => path.slice(prefix.length).replace(/\..*/, "")))];
  const fields = names.map((name) => [name, keys[prefix + name] ?? sectionOf(`${prefix}${name}.`, keys)]);
  const required = names.filter((name) => REQUIRED.includes(prefix + name));
  return described(mappingOf("A section", Object.fromEntries(fields), required), SECTIONS[prefix.slice(0, -1)]);
}

export function jsonSchema(): shapes.JsonSchema {
  return { $schema: "http://json-schema.org/draft-07/schema#", title: "harness workflow file", ...FORMAT.schema };
}

/** Checks a document's `values`, and throws for the first fault with its line. */
export function readWorkflow(
  values: unknown,
  document: WorkflowDocument,
  locate: (path: string) => string,
): WorkflowFile {
  const reader = readerOf(document, locate);
  // Another version may have other keys, so the version is checked before them.
  const version = valueAt(values, "apiVersion");
  if (version !== undefined) shapes.readValue(oneOf([API_VERSION]), version, ["apiVersion"], reader);
  const file = FORMAT.read(values, [], reader);
  const pick = (table: Record<string, Row>): object =>
    Object.fromEntries(
      rowsOf(table)
        .map(([key, row]) => [key, valueAt(file, row.key[0])])
        .filter(([, value]) => value !== undefined),
    );
  const { payloads, ...spec } = pick(OPTIONS) as WorkflowFile["spec"] & Pick<WorkflowFile, "payloads">;
  spec.agent &&= pick(AGENT_OPTIONS) as AgentRequest;
  spec.keepAs = spec.keepAs ? spec.name : undefined;
  // The section locks the run even if it allows nothing.
  if (valueAt(file, "spec.egress")) spec.egress ??= [];
  if (spec.keepAs && !KEPT_NAME.test(spec.keepAs)) {
    const cause =
      "names the kept sandbox, so it must be 2 to 63 ASCII letters and digits, with . - _ only between them";
    throw reader.error(["metadata", "name"], cause);
  }
  const unclear = payloads?.findIndex(({ content, file }) => (content === undefined) === (file === undefined)) ?? -1;
  if (unclear >= 0) throw reader.error(["spec", "payloads", unclear], "needs either content or file");
  return { spec, payloads, source: valueAt(file, "spec.source"), quiet: valueAt(file, "spec.output.quiet") };
}

function valueAt<Value>(data: unknown, path: string): Value | undefined {
  return path.split(".").reduce((value, key) => (shapes.isMapping(value) ? value[key] : undefined), data) as Value;
}

function readerOf(document: WorkflowDocument, locate: shapes.Reader["locate"]): shapes.Reader {
  const nameOf = (path: shapes.KeyPath): string =>
    path
      .map((step) => (typeof step === "number" ? `[${step}]` : `.${step}`))
      .join("")
      .slice(1) || "the file";
  return {
    locate,
    error(path, cause, fix, key = "") {
      const isHeader = path.length === 0 || path[0] === "apiVersion" || path[0] === "kind";
      return document.error([...path, key], `${nameOf(path)} ${cause}.`, isHeader ? HEADER : fix);
    },
    unknownKey(path, key) {
      // What does not look like a key may be a pasted NAME=secret.
      const cause = `${nameOf(path)} has no key "${key.replace(/([=:\s]).+/s, "$1...")}".`;
      return document.error([...path, key], cause, `Did you mean ${nearestKey(path, key)}?`);
    },
  };
}

/** A key of the same section, unless one of another section is clearly nearer. */
function nearestKey(path: shapes.KeyPath, key: string): string {
  const section = path.filter((step) => typeof step === "string").join(".");
  const plain = (name: string): string => name.slice(0, 100).toLowerCase().replace(/[-_]/g, "");
  const candidates = keysOf(FORMAT.schema).map((keys) => {
    const name = keys.at(-1) ?? "";
    const gap = distance(plain(key), plain(name));
    if (keys.slice(0, -1).join(".") === section) return { cost: gap, shown: `"${name}"` };
    return { cost: gap <= 1 ? gap + 1.5 : Number.MAX_SAFE_INTEGER, shown: keys.join(".") };
  });
  return candidates.reduce((best, other) => (other.cost < best.cost ? other : best)).shown;
}

function keysOf({ properties = {}, anyOf = [], items }: shapes.JsonSchema): string[][] {
  const own = Object.entries(properties).flatMap(([name, value]) =>
    [[], ...keysOf(value)].map((keys) => [name, ...keys]),
  );
  return [...own, ...anyOf.concat(items ?? []).flatMap(keysOf)];
}

/** The format of harness.yaml, built from the table of options. schemas/harness.schema.json is made from it. */
import type { Environment } from "../host/environment.js";
import type { YamlDocument } from "../spec/file/document.js";
import { API_VERSION, FileFormat, valueAt } from "../spec/file/format.js";
import { FILE_ROWS, keysOf, QUIET, specIn } from "../spec/file/settings.js";
import { readUserConfig } from "../spec/file/user-config.js";
import * as shapes from "../spec/shapes.js";
import type { RunSpec } from "../spec/spec.js";
import { anyText, fileMode, hostPath, toggle, word } from "../spec/values.js";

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
  "spec.sandbox.keep": toggle,
  "spec.payloads": shapes.arrayOf(mappingOf<WrittenPayload>("A payload", PAYLOAD, ["path"])),
};

const FORMAT = new FileFormat({
  kind: "Harness",
  header: HEADER,
  required: REQUIRED,
  sections: SECTIONS,
  keys: {
    ...keysOf(FILE_ROWS, FILE_FORMS),
    "spec.source": described(
      mappingOf<WrittenSource>("A source", SOURCE, ["repo"]),
      "A repository that is cloned outside the sandbox, and mounted in it.",
    ),
    ...QUIET,
  },
});

export function jsonSchema(): shapes.JsonSchema {
  return { $schema: "http://json-schema.org/draft-07/schema#", title: "harness workflow file", ...FORMAT.schema };
}

/** Checks a document's `values`, and throws for the first fault with its line. */
export function readWorkflow(
  values: unknown,
  document: YamlDocument,
  { locate, env }: { locate(path: string): string; env: Environment },
): WorkflowFile {
  const reader = FORMAT.readerOf(document, locate, () => readUserConfig(env)?.agents ?? []);
  const file = FORMAT.read(values, reader);
  const { payloads, ...spec } = specIn(file) as WorkflowFile["spec"] & Pick<WorkflowFile, "payloads">;
  spec.keepAs = spec.keepAs ? spec.name : undefined;
  if (spec.keepAs && !KEPT_NAME.test(spec.keepAs)) {
    const cause =
      "names the kept sandbox, so it must be 2 to 63 ASCII letters and digits, with . - _ only between them";
    throw reader.error(["metadata", "name"], cause);
  }
  const unclear = payloads?.findIndex(({ content, file }) => (content === undefined) === (file === undefined)) ?? -1;
  if (unclear >= 0) throw reader.error(["spec", "payloads", unclear], "needs either content or file");
  return { spec, payloads, source: valueAt(file, "spec.source"), quiet: valueAt(file, "spec.output.quiet") };
}

/** From a workflow file's document to its spec, before any flag or default is laid over it. */
import type { Environment } from "../host/environment.js";
import { SANDBOX_WORKSPACE } from "../runtimes/plan.js";
import type { YamlDocument } from "../spec/file/document.js";
import { valueAt } from "../spec/file/format.js";
import { FILE_ROWS } from "../spec/file/settings.js";
import { fillVariables, type VariableMask } from "../spec/file/variables.js";
import type { LoadedSpec, RunSpec } from "../spec/spec.js";
import { readWorkflow } from "./format.js";
import { readPayloads } from "./payloads.js";
import { readSource, type Source } from "./source/source.js";

export interface ReadFile {
  document: YamlDocument;
  spec: LoadedSpec;
  source?: Source;
  quiet?: boolean;
  /** The content of each file that a payload is copied from. */
  payloadFiles: Map<string, string | Uint8Array>;
  /** For a trusted file: the spec before its lists were expanded, and the variables of its env files. */
  written?: RunSpec;
  variables?: Record<string, string>;
}

interface ReadOptions {
  env: Environment;
  mask: VariableMask;
  locate(path: string): string;
  /** Without its job, the file is only settings, and the variables of the job need not be set. */
  withJob: boolean;
}

const JOB_KEYS = ["spec.source", ...FILE_ROWS.filter((row) => row.job).map((row) => row.key[0])];
/** With a source, these are places in its clone. */
const CLONE_KEYS = ["spec.sandbox.workdir", "spec.payloads"];

export function readFile(document: YamlDocument, { env, mask, locate, withJob }: ReadOptions): ReadFile {
  const omitted = withJob ? [] : [...JOB_KEYS, ...(valueAt(document.values(), "spec.source") ? CLONE_KEYS : [])];
  const values = document.values((text) => fillVariables(text, env, mask), omitted);
  const {
    spec,
    payloads: written = [],
    source: writtenSource,
    quiet,
  } = readWorkflow(values, document, { locate, env });
  const source = writtenSource && readSource(writtenSource, locate);
  const workdir = spec.workdir ?? source?.path;
  const payloads = readPayloads(written, workdir ?? SANDBOX_WORKSPACE);
  const payloadFiles = new Map(written.flatMap(({ file }, at) => (file ? [[file, payloads[at]?.content ?? ""]] : [])));
  const copied = payloadFiles.size > 0 ? [...payloadFiles.keys()] : undefined;
  return { document, spec: { ...spec, workdir, payloads, payloadFiles: copied }, source, quiet, payloadFiles };
}

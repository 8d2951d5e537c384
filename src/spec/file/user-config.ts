/** The user's own file, `$XDG_CONFIG_HOME/harness/config.yaml`. The library reads only its agents. */
import { dirname } from "node:path";
import type { Agent } from "../../agents/agent.js";
import { type Environment, userConfigFile } from "../../host/environment.js";
import { entryAt, locatorFor } from "../../host/paths.js";
import { OPTIONS } from "../options.js";
import type { Row } from "../row.js";
import type { RunSpec } from "../spec.js";
import { YamlDocument } from "./document.js";
import { API_VERSION, FileFormat, valueAt } from "./format.js";
import { ownAgents } from "./own-agents.js";
import type { ParseCache } from "./parse-cache.js";
import { FILE_ROWS, keysOf, QUIET, specIn } from "./settings.js";
import { fillVariables, VariableMask } from "./variables.js";

export interface UserConfig {
  document: YamlDocument;
  /** Defaults for every run. Each path in it is absolute. */
  spec: RunSpec;
  quiet?: boolean;
  agents: Agent[];
}

const OF_ONE_PROJECT: readonly Row[] = [OPTIONS.name, OPTIONS.workspace, OPTIONS.file, OPTIONS.payloads];
const isRefused = (row: Row): boolean => !!row.job || OF_ONE_PROJECT.includes(row);

function formatOf(): FileFormat {
  return new FileFormat({
    kind: "Config",
    header: `config.yaml may start with "apiVersion: ${API_VERSION}" and "kind: Config". Defaults go under "spec:".`,
    required: ["spec.setup.command"],
    keys: { ...keysOf(FILE_ROWS.filter((row) => !isRefused(row))), ...QUIET, agents: ownAgents },
  });
}

/** Undefined if there is no such file. `mask` learns what is filled in from the environment. */
export function readUserConfig(
  env: Environment,
  mask = new VariableMask(),
  cache?: ParseCache,
): UserConfig | undefined {
  const path = userConfigFile(env);
  if (!entryAt(path)) return undefined;
  const [document, format] = [new YamlDocument(path, "settings file", undefined, cache), formatOf()];
  const values = document.values((text) => fillVariables(text, env, mask));
  const reader = format.readerOf(document, locatorFor({ cwd: dirname(path), env }), () => agents);
  const written = valueAt(values, "agents");
  const agents: Agent[] = written ? ownAgents.read(written, ["agents"], reader) : [];
  const misplaced = FILE_ROWS.find((row) => isRefused(row) && valueAt(values, row.key[0]) !== undefined);
  if (misplaced) {
    const fix = "Give it as a flag, or in a project's harness.yaml.";
    throw reader.error(misplaced.key[0].split("."), "cannot be a default for every run", fix);
  }
  const file = format.read(values, reader);
  return { document, spec: specIn(file), quiet: valueAt(file, "spec.output.quiet"), agents };
}

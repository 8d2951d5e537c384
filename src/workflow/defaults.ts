/** What `harness` and `harness run` take from the user's config.yaml and from a trusted harness.yaml. */
import { dirname, relative } from "node:path";
import type { Environment } from "../host/environment.js";
import { isWithin, realPath } from "../host/paths.js";
import { can } from "../runtimes/catalog.js";
import { parseCacheOf } from "../spec/file/parse-cache.js";
import { readUserConfig } from "../spec/file/user-config.js";
import type { VariableMask } from "../spec/file/variables.js";
import type { LoadedSpec, RunSpec } from "../spec/spec.js";
import { entriesOf } from "./entries.js";
import type { Workflow } from "./load.js";
import { agentOver, overDefaults, withOverrides } from "./overrides.js";
import { readCovered } from "./trust/reading.js";
import type { TrustRecord } from "./trust/store.js";

/** `flags` has the job: an agent, or a command. */
export function loadDefaults(
  flags: RunSpec,
  trusted: TrustRecord | undefined,
  { cwd, env }: { cwd: string; env: Environment },
  mask: VariableMask,
): Workflow {
  const cache = parseCacheOf(env);
  const project = trusted && readCovered(trusted.file, { env, mask, trusted, withJob: false, cache });
  const user = readUserConfig(env, mask, cache);
  const files = overDefaults(user?.spec ?? {}, project ?? { spec: {} }, env);
  const defaults: LoadedSpec = {
    ...files,
    ...(trusted &&
      placeIn(files.workspace ?? dirname(trusted.file), { ...files, file: flags.file ?? files.file }, cwd)),
    // A cluster is only for `apply`, so a file of defaults does not send a plain run there.
    runtime: files.runtime !== "auto" && files.runtime && can(files.runtime, "cluster") ? undefined : files.runtime,
    agent: flags.agent && agentOver(files.agent, { name: flags.agent.name }),
  };
  const layers = [user ?? [], project ? { document: project.document, spec: project.written ?? {} } : []].flat();
  return {
    spec: {
      ...withOverrides(defaults, { cwd, env, overrides: flags }),
      notices: layers.flatMap(({ document }) => document.notices()),
    },
    quiet: project?.quiet ?? user?.quiet ?? false,
    entries: entriesOf(layers),
    isJobOfFlags: true,
  };
}

/** The file's paths and globs start at its folder. So that is the workspace, and a run starts where the user stands. */
function placeIn(workspace: string, { file }: RunSpec, cwd: string): LoadedSpec {
  const [top, here] = [realPath(workspace), realPath(cwd)];
  return { workspace, subfolder: file === undefined && isWithin(top, here) ? relative(top, here) : undefined };
}

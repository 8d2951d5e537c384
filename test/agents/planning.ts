import { mkdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { gatherAgentFacts } from "../../src/agents/facts.js";
import { type AgentInput, type AgentPlan, planAgent } from "../../src/agents/plan.js";
import type { AgentRequest } from "../../src/agents/request.js";
import { foldersOf } from "../../src/host/environment.js";
import { type Files, scratchFolder } from "../support/scratch.js";

type Situation = Partial<AgentInput> & { workspace?: string; singleFile?: boolean };

/** A user with the workspace ~/src/app. `variables` stand for an env file. */
export function newUser(files: Files = {}) {
  const home = scratchFolder(files);
  const folders = foldersOf({ HOME: home });
  mkdirSync(join(home, "src/app"), { recursive: true });
  const plan = (request: AgentRequest, situation: Situation = {}) => {
    const { workspace = join(home, "src/app"), singleFile = false, ...input } = situation;
    const defaults = {
      variables: {},
      offersKeys: !!input.variables,
      terminal: true,
      pipedStdin: false,
      locked: false,
    };
    const location = {
      folders,
      workspace,
      singleFile,
      env: { HOME: home, PATH: join(home, ".local/bin") },
      locate: (path: string) => resolve(workspace, path),
    };
    return planAgent({ request, ...defaults, ...input }, gatherAgentFacts(request, location));
  };
  return { home, data: folders.data, project: join(folders.data, "_src_app"), plan };
}

/** Each mount's source by its place in the sandbox's home, with `:ro` after a read-only one. */
export const mountsOf = ({ mounts }: AgentPlan) =>
  Object.fromEntries(
    mounts
      .filter((mount) => mount.kind === "bind")
      .map(({ source, target, readOnly }) => [target.replace("/home/harness", "~"), source + (readOnly ? ":ro" : "")]),
  );

import { dirname } from "node:path";
import { userConfigFile } from "../host/environment.js";
import { locatorFor, realPath } from "../host/paths.js";
import type { LoadedSpec } from "../spec/spec.js";
import type { DraftInUse } from "../workspace/draft/use.js";
import { WORKSPACE_MODULES } from "../workspace/modules.js";
import type { SettledOptions } from "./options.js";
import type { ReadyRun } from "./preflight.js";

/** Makes the draft that the plan mounts, or takes it up again. Undefined for a run without one. */
export async function prepareDraft(
  { facts, plan }: ReadyRun,
  spec: LoadedSpec,
  { env, onNotice: notify, stderr: progress }: SettledOptions,
  signal: AbortSignal,
): Promise<DraftInUse | undefined> {
  if (!facts.draft) return undefined;
  const locate = locatorFor(facts);
  const hidden = facts.guardedPaths.filter(({ guard }) => guard === "hidden").map(({ path }) => path);
  const named = [...(spec.configFiles ?? []), ...(spec.envFiles ?? [])].map(locate);
  return (await WORKSPACE_MODULES.use()).useDraft(facts.draft, {
    runId: facts.runId,
    name: spec.name,
    conversation: facts.agent?.fork ?? facts.agent?.conversation,
    hidden: spec.resultFile ? [...hidden, realPath(locate(spec.resultFile))] : hidden,
    settings: [
      dirname(userConfigFile(env)),
      userConfigFile(env),
      ...named,
      ...facts.egress.files,
      ...facts.setupList.files,
    ],
    mounts: plan.mounts,
    env,
    signal,
    notify,
    progress,
  });
}

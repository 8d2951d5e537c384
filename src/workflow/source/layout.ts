import { join } from "node:path";
import { invalidInput } from "../../errors.js";
import { type Environment, foldersOf } from "../../host/environment.js";
import { isWithin } from "../../host/paths.js";
import { runsInCluster } from "../../plan/choose-runtime.js";
import { SANDBOX_WORKSPACE, type SandboxFile } from "../../runtimes/plan.js";
import type { LoadedSpec, RunSpec } from "../../spec/spec.js";
import { volumeOf } from "../../spec/values.js";
import { Checkout } from "../../workspace/clone/checkouts.js";
import type { Source } from "./source.js";

/** How a source joins a run. */
export interface SourceLayout {
  /** Absent for a pod that starts from its payloads alone. */
  source?: Source;
  checkout: Checkout;
  /** With the checkout mounted. */
  spec: LoadedSpec;
  /** Those that land in the checkout, and so are written on this machine. */
  payloads: SandboxFile[];
}

/** A Deployment never sends files back, so it has no use for a draft. */
export function usesDraft({ draft, from, restart }: RunSpec): boolean {
  return (draft === true || from !== undefined) && restart !== "always";
}

/**
 * Pure. The clone is a mount of its own, which makes a locked run guard its hooks and configuration.
 * Undefined for a run that needs no checkout.
 */
export function layOutSource(
  source: Source | undefined,
  spec: RunSpec,
  runId: string,
  env: Environment,
): SourceLayout | undefined {
  if (!source && !runsInCluster(spec, env)) return undefined;
  if (!source && usesDraft(spec)) return undefined;
  if (spec.from !== undefined || (spec.draft && spec.workspace !== undefined)) {
    throw invalidInput(
      `${spec.from === undefined ? "A draft of spec.sandbox.workspace" : "--from"} cannot go with ${source ? "spec.source" : "restart: always"}.`,
      "Leave it out. Such a run works on a copy of its own already.",
    );
  }
  const root = source?.path ?? SANDBOX_WORKSPACE;
  const checkout = new Checkout(foldersOf(env), spec.keepAs ?? runId);
  const volumes = (spec.volumes ?? []).map(volumeOf);
  if (volumes.some(({ target }) => isWithin(target, root) && isWithin(root, target))) {
    throw invalidInput(`A volume would cover the clone at ${root}.`, "Mount it elsewhere.");
  }
  const ownsWorkspace = spec.workspace === undefined && spec.file === undefined;
  const inCheckout = ({ path }: SandboxFile): boolean => {
    const top = isWithin(root, path) ? root : ownsWorkspace && SANDBOX_WORKSPACE;
    const isCovered = volumes.some(({ target }) => isWithin(target, path) && isWithin(top || "/", target));
    return !!top && isWithin(top, path) && !isCovered;
  };
  const payloads = spec.payloads?.filter(inCheckout) ?? [];
  return {
    source,
    checkout,
    payloads,
    spec: {
      ...spec,
      draft: false,
      seed: { repository: source, files: payloads },
      workspace: ownsWorkspace ? join(checkout.files, SANDBOX_WORKSPACE) : spec.workspace,
      volumes: [{ source: join(checkout.files, root), target: root }, ...volumes],
      payloads: spec.payloads?.filter((payload) => !inCheckout(payload)),
      // An agent's state is found by its workspace, and no later run will have this one.
      agent: spec.agent && ownsWorkspace && !spec.keepAs ? { ephemeral: true, ...spec.agent } : spec.agent,
    },
  };
}

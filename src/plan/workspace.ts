/** Plans the workspace's other names in the sandbox, and what the user is told about its files. */
import { HarnessError } from "../errors.js";
import { isWithin } from "../host/paths.js";
import type { Mount, SandboxFile, SandboxLink } from "../runtimes/plan.js";
import { isLocked } from "../spec/options.js";
import type { LoadedSpec } from "../spec/spec.js";
import type { ExposureQuery } from "../workspace/exposures.js";
import { linksToWorkspace } from "../workspace/own-path.js";
import type { HostFacts } from "./facts.js";

export interface Review {
  /** Whether the end of the run names the changed files that run by themselves. */
  listsChanges: boolean;
  /** Where to look for env files that git ignores and the sandbox can read. */
  envFiles: ExposureQuery["search"];
}

export function planLinks(spec: LoadedSpec, facts: HostFacts, mounts: Mount[], files: SandboxFile[]): SandboxLink[] {
  const paths = isUsersFolder(spec, facts) ? [facts.workspace.mount.source, facts.outerRepository.workTreePath] : [];
  const taken = [...mounts.map(({ target }) => target), ...files.map(({ path }) => path)];
  return linksToWorkspace(
    paths.filter((path) => path !== undefined),
    taken,
  );
}

export function planReview(spec: LoadedSpec, facts: HostFacts, inCluster: boolean): Review {
  const hides = Boolean(spec.hide?.length);
  if (hides && inCluster && !facts.draft) {
    throw new HarnessError("unsupported", "A pod can go without files only in a draft.", {
      fix: "Use --draft, or keep such files out of the source.",
    });
  }
  const isOwn = isUsersFolder(spec, facts);
  return {
    listsChanges: isOwn && !facts.draft,
    envFiles: !isOwn ? "nowhere" : hides || facts.draft ? "everywhere" : isLocked(spec) ? "top" : "nowhere",
  };
}

/** Whether /workspace stands for the user's folder: not for one file, another volume, or a workflow's clone. */
function isUsersFolder({ file, seed, workspace: given = "" }: LoadedSpec, facts: HostFacts): boolean {
  const isReplaced = facts.volumes.some(({ target }) => target === facts.workspace.mount.target);
  return file === undefined && !isReplaced && !(seed && isWithin(facts.folders.data, given));
}

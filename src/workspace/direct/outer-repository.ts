/** The repository of a linked worktree, of a submodule and of a subfolder lies outside the workspace. */
import { existsSync } from "node:fs";
import { basename, dirname, join, posix, resolve } from "node:path";
import { isWithin, realPath } from "../../host/paths.js";
import { type BindMount, SANDBOX_WORKSPACE } from "../../runtimes/plan.js";
import { readConfig, readSmallFile, valuesOf } from "../git-config.js";
import { pathIn, pointerIn, repositoryAbove, workTreeOf } from "../git-folders.js";
import { isFreePath } from "../own-path.js";

export interface OuterRepository {
  /** Puts git's folder where the workspace's `.git` file leads in the sandbox. */
  mounts: BindMount[];
  /** Where git, in the sandbox, then expects the working tree. */
  workTreePath?: string;
  /** Why git will not work, and what to do. */
  notice?: string;
}

export function findOuterRepository(workspace: string, home: string): OuterRepository {
  if (!existsSync(join(workspace, ".git"))) {
    const top = repositoryAbove(workspace);
    if (top === undefined || isWithin(top, realPath(home))) return { mounts: [] };
    return {
      mounts: [],
      notice: `Git will not work in the sandbox: the repository is in ${top}, above the workspace. Start the run there, or use --draft.`,
    };
  }
  const pointer = pointerIn(join(workspace, ".git"));
  if (pointer === undefined) return { mounts: [] };
  const own = realPath(resolve(workspace, pointer));
  if (isWithin(workspace, own)) return { mounts: [] };
  const ownTarget = posix.resolve(SANDBOX_WORKSPACE, pointer);
  const back = wayBack(own, workspace, home);
  const [source, target] = back?.isLinked ? [join(own, "../.."), posix.join(ownTarget, "../..")] : [own, ownTarget];
  const workTreePath = posix.resolve(ownTarget, back?.path ?? ".");
  if (back && isFreePath(target) && isFreePath(workTreePath) && !isWithin(source, workspace)) {
    return { mounts: [{ kind: "bind", source, target, readOnly: false }], workTreePath };
  }
  const why = back ? "cannot be mounted where .git points" : "does not name this folder as its working tree";
  const fix = back ? "Use --draft." : "If either has moved, run `git worktree repair`.";
  return {
    mounts: [],
    notice: `Git will not work in the sandbox: the repository outside the workspace ${why}. ${fix}`,
  };
}

/** A sandbox can write a `.git` file that points at any repository. So that repository must point back. */
function wayBack(own: string, workspace: string, home: string): { path: string; isLinked: boolean } | undefined {
  if (basename(dirname(own)) === "worktrees" && pathIn(join(own, "commondir")) === join(own, "../..")) {
    const written = readSmallFile(join(own, "gitdir"))?.toString().trim() ?? "";
    return workTreeOf(own) === workspace ? { path: dirname(written), isLinked: true } : undefined;
  }
  const path = valuesOf(readConfig([join(own, "config")], home), "core.worktree").at(-1);
  return path && realPath(resolve(own, path)) === workspace ? { path, isLinked: false } : undefined;
}

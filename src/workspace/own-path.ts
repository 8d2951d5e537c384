/** A `.venv`, a build cache and a git worktree all hold the workspace's absolute path, so the sandbox has it too. */
import { isWithin } from "../host/paths.js";
import { SANDBOX_HOME, SANDBOX_WORKSPACE, type SandboxLink } from "../runtimes/plan.js";

const SYSTEM_TREE = /^\/(bin|dev|etc|lib|lib32|lib64|libx32|proc|sbin|sys|usr|workspace)(\/|$)/;
const SYSTEM_FOLDER = /^\/(home|mnt|opt|root|run|srv|tmp|var|var\/tmp|var\/lib)?$/;

/** Whether something of the user's can be at this path in the sandbox, without covering the sandbox's own files. */
export function isFreePath(path: string): boolean {
  return !SYSTEM_TREE.test(path) && !SYSTEM_FOLDER.test(path) && path !== SANDBOX_HOME;
}

/** Pure. Links from `paths` to the workspace, less those that a mount or a file of the plan is in the way of. */
export function linksToWorkspace(paths: string[], taken: string[]): SandboxLink[] {
  return [...new Set(paths)]
    .filter((path) => isFreePath(path) && !taken.some((other) => isWithin(other, path) || isWithin(path, other)))
    .map((path) => ({ path, target: SANDBOX_WORKSPACE }));
}

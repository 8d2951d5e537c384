import { readlinkSync, statSync } from "node:fs";
import { dirname, join, resolve, sep } from "node:path";
import { entryAt, realPath } from "../../host/paths.js";

/** Something on the user's machine that a sandbox must not change, or not see, if a mount takes it in. */
export interface GuardedPath {
  /** With links resolved. */
  path: string;
  /**
   * With `links-only` it may change, but its name must not come to lead elsewhere. `watched` is for what gets no mount,
   * such as a file that does not exist: a change is undone, and ends the run.
   */
  guard: "read-only" | "hidden" | "links-only" | "watched";
  /**
   * What happens when the user replaces the file, which drops its mount. For a `secret` the run ends. In `git-config`
   * harmless settings are kept, and in a `setting` that one save is. `unwatched` is not checked.
   */
  kind: "secret" | "git-config" | "setting" | "unwatched";
  isFolder: boolean;
  /** The links that lead to it. No mount can cover a link, so one in a writable folder can be redirected. */
  links: string[];
  /** Whether the user chose the path, and so can name it without its links. */
  named: boolean;
  /** How to do that, if not by naming the real path. */
  linkFix?: string;
  /** If it is missing and would lie in a writable mount, it is made first. */
  isCreated?: true;
}

const MAX_LINKS = 40;

export function guarded(path: string, how: Pick<GuardedPath, "guard"> & Partial<GuardedPath>): GuardedPath {
  const { guard, kind = "setting", named = false } = how;
  const real = realPath(path);
  const isDirect = real === resolve(path) && entryAt(real)?.isSymbolicLink() === false;
  const isFolder = how.isFolder ?? statSync(path, { throwIfNoEntry: false })?.isDirectory() ?? false;
  return { ...how, path: real, guard, kind, isFolder, links: isDirect ? [] : linksOnTheWay(path), named };
}

function linksOnTheWay(path: string, found: string[] = []): string[] {
  let reached: string = sep;
  for (const name of resolve(path).split(sep)) {
    const step = join(reached, name);
    if (found.length < MAX_LINKS && entryAt(step)?.isSymbolicLink()) {
      found.push(step);
      linksOnTheWay(resolve(dirname(step), readlinkSync(step)), found);
    }
    reached = realPath(step);
  }
  return found;
}

import { lstatSync, readlinkSync, statSync } from "node:fs";
import { dirname, join, resolve, sep } from "node:path";
import { realPath } from "../../host/paths.js";

/** Something on the user's machine that a sandbox must not change, or not see, if a mount takes it in. */
export interface GuardedPath {
  /** With links resolved. */
  path: string;
  /** With `links-only` it may change, but its name must not come to lead elsewhere. */
  guard: "read-only" | "hidden" | "links-only";
  isFolder: boolean;
  /** The links that lead to it. No mount can cover a link, so one in a writable folder can be redirected. */
  links: string[];
  /** Whether the user chose the path, and so can name it without its links. */
  named: boolean;
}

const MAX_LINKS = 40;

export function guarded(path: string, how: Pick<GuardedPath, "guard"> & Partial<GuardedPath>): GuardedPath {
  const isFolder = how.isFolder ?? statSync(path, { throwIfNoEntry: false })?.isDirectory() ?? false;
  return { path: realPath(path), guard: how.guard, isFolder, links: linksOnTheWay(path), named: how.named ?? false };
}

function linksOnTheWay(path: string, found: string[] = []): string[] {
  let reached: string = sep;
  for (const name of resolve(path).split(sep)) {
    const step = join(reached, name);
    if (found.length < MAX_LINKS && isLink(step)) {
      found.push(step);
      linksOnTheWay(resolve(dirname(step), readlinkSync(step)), found);
    }
    reached = realPath(step);
  }
  return found;
}

function isLink(path: string): boolean {
  try {
    return lstatSync(path).isSymbolicLink();
  } catch {
    return false;
  }
}

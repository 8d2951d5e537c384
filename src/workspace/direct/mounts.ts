/**
 * Lays guards over the mounts that the user asked for. A read-only file could still be swapped by renaming a folder
 * above it, so each of those folders is mounted onto itself: a mount point cannot be renamed or removed.
 */
import { dirname, posix, relative } from "node:path";
import { invalidInput } from "../../errors.js";
import type { BindMount, Mount } from "../../runtimes/plan.js";
import type { GuardedPath } from "./guarded-paths.js";

export function planMounts(wanted: Mount[], paths: GuardedPath[]): { mounts: Mount[]; notices: string[] } {
  const byTarget = new Map<string, Mount>();
  const mounts = (): Mount[] => [...byTarget.values()];
  // A later mount at the same place wins, as when -v replaces the workspace.
  const lay = (layer: Mount[]): void => layer.forEach((mount) => void byTarget.set(mount.target, mount));
  lay(wanted);
  const notices = paths.flatMap((path) => checkLinks(path, mounts()));
  for (const mount of mounts().filter(isBind)) lay(anchorsFor(mount, mounts()));
  // Outer paths first, so that what lies in a guarded folder is found to be guarded already.
  for (const path of paths.toSorted((one, other) => one.path.length - other.path.length))
    lay(guardsFor(path, mounts()));
  const depth = ({ target }: Mount): number => target.split("/").length;
  return { mounts: mounts().sort((one, other) => depth(one) - depth(other)), notices };
}

/** Keeps in its place a part of a writable mount that the user has mounted read-only onto itself. */
function anchorsFor({ source, target, readOnly }: BindMount, mounts: Mount[]): Mount[] {
  return writable(readOnly ? mounts : [])
    .filter((outer) => isWithin(outer.source, source) && targetOf(source, outer) === target)
    .flatMap((outer) => uncovered(foldersAbove(source, outer), outer, mounts));
}

function guardsFor(guarded: GuardedPath, mounts: Mount[]): Mount[] {
  return mounts.filter(isBind).flatMap((mount): Mount[] => {
    if (guarded.guard !== "hidden" && (mount.readOnly || guarded.guard !== "read-only")) return [];
    if (isWithin(guarded.path, mount.source)) return [guardWhole(mount, guarded)];
    if (!isWithin(mount.source, guarded.path)) return [];
    const target = targetOf(guarded.path, mount);
    const guard: Mount =
      guarded.guard === "hidden"
        ? { kind: "hide", target, isFolder: guarded.isFolder }
        : { ...mount, source: guarded.path, target, readOnly: true };
    return uncovered([...(mount.readOnly ? [] : foldersAbove(guarded.path, mount)), guard], mount, mounts);
  });
}

/** Leaves out those that a mount inside `outer` takes from view. The folders above that mount still need theirs. */
function uncovered(guards: Mount[], outer: Mount, mounts: Mount[]): Mount[] {
  const inner = mounts.filter((mount) => mount !== outer && isWithin(outer.target, mount.target));
  return guards.filter((guard) => !inner.some(({ target }) => isWithin(target, guard.target)));
}

function guardWhole(mount: BindMount, { path, guard, kind, isFolder }: GuardedPath): Mount {
  if (guard === "read-only") return { ...mount, readOnly: true };
  if (!isFolder) return { kind: "hide", target: mount.target, isFolder };
  if (kind === "secret") throw invalidInput(`Cannot mount ${mount.source}: ${path} is hidden.`, "Drop one of the two.");
  throw invalidInput(
    `Cannot mount ${mount.source}: audit logs are kept there.`,
    "Copy what the sandbox needs elsewhere.",
  );
}

function foldersAbove(path: string, mount: BindMount): BindMount[] {
  const source = dirname(path);
  if (source === mount.source) return [];
  return [...foldersAbove(source, mount), { ...mount, source, target: targetOf(source, mount) }];
}

function checkLinks({ path, links, named, linkFix }: GuardedPath, mounts: Mount[]): string[] {
  const isWritable = (place: string): boolean => writable(mounts).some(({ source }) => isWithin(source, place));
  const link = links.find(isWritable);
  if (link === undefined) return [];
  const danger = `${link} is a link that the sandbox could point elsewhere.`;
  if (named)
    throw invalidInput(danger, linkFix ?? `If this is the one that you mean, name it by its real path: ${path}`);
  return [danger];
}

/** For normalised paths. It is asked of every pair of mounts, where `path.relative` would take seconds. */
function isWithin(folder: string, path: string): boolean {
  return path.startsWith(folder) && (path.length === folder.length || path[folder.length] === "/" || folder === "/");
}

function targetOf(path: string, mount: BindMount): string {
  return posix.join(mount.target, relative(mount.source, path));
}

function writable(mounts: Mount[]): BindMount[] {
  return mounts.filter(isBind).filter(({ readOnly }) => !readOnly);
}

function isBind(mount: Mount): mount is BindMount {
  return mount.kind === "bind";
}

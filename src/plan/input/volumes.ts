import { existsSync, lstatSync, statSync } from "node:fs";
import { basename, dirname, join, posix, relative } from "node:path";
import { invalidInput } from "../../errors.js";
import { isWithin, realPath } from "../../host/paths.js";
import { type BindMount, type Mount, SANDBOX_WORKSPACE } from "../../runtimes/plan.js";
import type { RunSpec, Volume } from "../../spec/spec.js";
import { volumeOf } from "../../spec/values.js";

const OPTIONS: readonly string[] = ["ro", "rw", "z", "Z", "cached", "delegated", "consistent"].concat(
  ["private", "shared", "slave"].flatMap((propagation) => [propagation, `r${propagation}`]),
);

export function readVolume(
  given: string | Volume,
  locate: (path: string) => string,
  isFuture?: (path: string) => boolean,
): BindMount {
  const { source, target, readOnly = false, options = [] } = volumeOf(given);
  const unknown = options.find((option) => !OPTIONS.includes(option));
  if (unknown !== undefined) {
    throw invalidInput(`A mount has no option "${unknown}".`, `Choose from: ${OPTIONS.join(", ")}.`);
  }
  const place = posix.resolve("/", target);
  if (!posix.isAbsolute(target) || place === "/") {
    throw invalidInput(`Nothing can be mounted at "${target}".`, "Give an absolute path below /, such as /data.");
  }
  const path = locate(source);
  if (!statSync(path, { throwIfNoEntry: false }) && !isFuture?.(path)) {
    throw invalidInput(`Cannot mount ${path}: it does not exist.`, "Create it, or check the path.");
  }
  return { kind: "bind", source: realPath(path), target: place, readOnly, ...(options.length > 0 && { options }) };
}

/** A file cannot be mounted over a folder, nor a folder over a file, and an engine may not say so. */
export function checkMountPoints(mounts: readonly BindMount[]): void {
  for (const { source, target } of mounts) {
    const outer = mountHolding(
      target,
      mounts.filter((other) => other.target !== target),
    );
    const below = outer && kindOf(join(outer.source, relative(outer.target, target)));
    const [kind, needed] = [kindOf(source), target === SANDBOX_WORKSPACE ? "folder" : below];
    if (kind && needed && kind !== needed) {
      throw invalidInput(
        `Cannot mount the ${kind} ${source} over the ${needed} ${target}.`,
        "Give it a path of its own.",
      );
    }
  }
}

/** The mount that shows `path` in the sandbox: the innermost, and of two at one place the later. */
export function mountHolding<Kind extends Mount>(path: string, mounts: readonly Kind[]): Kind | undefined {
  const holding = mounts.filter(({ target }) => isWithin(target, path));
  return holding.sort((one, other) => one.target.length - other.target.length).at(-1);
}

/**
 * Whether `workdir` lies in a mount that lacks it. False where only the sandbox can tell: in an image, or past a link
 * that leaves the mount.
 */
export function isMissingWorkdir(
  workdir: string,
  mounts: readonly BindMount[],
  isFuture: (path: string) => boolean,
): boolean {
  const mount = mountHolding(workdir, mounts);
  if (!mount || isFuture(mount.source)) return false;
  // The folders above a mount point are made with it.
  if (mounts.some(({ target }) => target !== mount.target && isWithin(workdir, target))) return false;
  let path = mount.source;
  for (const name of [".", ...relative(mount.target, workdir).split("/")]) {
    path = join(path, name);
    if (existsSync(path) && isWithin(mount.source, realPath(path))) path = realPath(path);
    const kind = kindOf(path);
    if (kind === "file")
      throw invalidInput(`The working folder ${workdir} is not a folder: ${path} is a file.`, "Check the path.");
    if (!kind) return !lstatSync(path, { throwIfNoEntry: false });
  }
  return false;
}

/** Undefined where that is not known, as for a link: in the sandbox it may lead elsewhere. */
function kindOf(path: string): "file" | "folder" | undefined {
  try {
    const stats = lstatSync(path);
    return stats.isSymbolicLink() ? undefined : stats.isDirectory() ? "folder" : "file";
  } catch {
    return undefined;
  }
}

export interface Workspace {
  /** The folder, or with `-f` the one file. */
  mount: BindMount;
  owner: { uid: number; gid: number };
}

export function readWorkspace(
  spec: RunSpec,
  home: string,
  locate: (path: string) => string,
  isFuture?: (path: string) => boolean,
): Workspace {
  const path = locate(spec.file ?? spec.workspace ?? ".");
  const source = realPath(path);
  const present = isFuture?.(path) ? nearestExisting(source) : source;
  // On Node 26, only `lstat` reports a path below a file as an error.
  const stats = lstatSync(present, { throwIfNoEntry: false }) && statSync(present, { throwIfNoEntry: false });
  if (spec.file !== undefined && !stats?.isFile()) {
    throw invalidInput(`-f needs a file, and ${path} ${stats ? "is not one" : "does not exist"}.`, "Check the path.");
  }
  if (!stats || (spec.file === undefined && !stats.isDirectory())) {
    throw invalidInput(`The workspace ${path} is not a folder.`, "Create it, or check the path.");
  }
  if (!spec.mountEntireHome && isWithin(source, realPath(home))) {
    throw invalidInput(
      `The workspace ${source} ${source === realPath(home) ? "is" : "holds"} your home folder, with your keys and logins.`,
      "Change to a project's folder, mount one file with -f, or pass --mount-entire-home.",
    );
  }
  const target = spec.file === undefined ? SANDBOX_WORKSPACE : posix.join(SANDBOX_WORKSPACE, basename(path));
  return { mount: { kind: "bind", source, target, readOnly: false }, owner: { uid: stats.uid, gid: stats.gid } };
}

function nearestExisting(path: string): string {
  return existsSync(path) ? path : nearestExisting(dirname(path));
}

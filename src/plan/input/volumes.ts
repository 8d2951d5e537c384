import { lstatSync, statSync } from "node:fs";
import { join, posix, relative } from "node:path";
import { invalidInput } from "../../errors.js";
import { isWithin, realPath } from "../../host/paths.js";
import { type BindMount, SANDBOX_WORKSPACE } from "../../runtimes/plan.js";
import type { Volume } from "../../spec/spec.js";

const OPTIONS: readonly string[] = ["ro", "rw", "z", "Z", "cached", "delegated", "consistent"].concat(
  ["private", "shared", "slave"].flatMap((propagation) => [propagation, `r${propagation}`]),
);

export function parseVolume(text: string): Volume {
  const [source, target, list, ...rest] = text.split(":");
  if (!source || !target || rest.length > 0) {
    throw invalidInput(`-v ${text} is not HOST:SANDBOX[:OPTS].`, "Write it like ./data:/data or ./data:/data:ro.");
  }
  const options = list?.split(",").map((option) => option.trim()) ?? [];
  return { source, target, readOnly: options.includes("ro"), options: options.filter((name) => !/^r[ow]$/.test(name)) };
}

export function volumeOf(given: string | Volume): Volume {
  return typeof given === "string" ? parseVolume(given) : given;
}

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
    const [outer] = mounts
      .filter((other) => other.target !== target && isWithin(other.target, target))
      .reverse()
      .sort((one, other) => other.target.length - one.target.length);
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

/** Undefined where that is not known, as for a link: in the sandbox it may lead elsewhere. */
function kindOf(path: string): "file" | "folder" | undefined {
  try {
    const stats = lstatSync(path);
    return stats.isSymbolicLink() ? undefined : stats.isDirectory() ? "folder" : "file";
  } catch {
    return undefined;
  }
}

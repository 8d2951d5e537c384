import { basename, isAbsolute, posix, relative, resolve } from "node:path";
import { invalidInput } from "../errors.js";
import { createFolder, isWithin, realPath } from "../host/paths.js";
import { SANDBOX_WORKSPACE } from "../runtimes/plan.js";
import { checkShapes, type Shapes } from "../spec/shapes.js";
import type { Volume } from "../spec/spec.js";

export interface ExtraWorkspace {
  /** An absolute path must exist. A relative one lies in the workspace, and is created. */
  path: string;
  /** The default is `/workspaces/NAME`, or for a relative path its own place under /workspace. */
  target?: string;
  readOnly?: boolean;
  /** A variable that tells the sandbox where it is mounted. */
  variable?: string;
}

export interface ExtraMounts {
  volumes: Volume[];
  env: Record<string, string>;
}

const SHAPES: Shapes<ExtraWorkspace> = { path: "string", target: "string", readOnly: "boolean", variable: "string" };

/** `workspace` is a real path. */
export function mountExtras(extras: readonly ExtraWorkspace[], workspace: string): ExtraMounts {
  const mounts: ExtraMounts = { volumes: [], env: {} };
  for (const extra of extras) {
    checkShapes("An extra workspace", extra, SHAPES, ["path"]);
    const { path, target: chosen, readOnly, variable } = extra;
    const source = isAbsolute(path) ? path : createWithin(workspace, path);
    const ownPlace = posix.join(SANDBOX_WORKSPACE, relative(workspace, realPath(source)));
    const target = chosen ?? (isAbsolute(path) ? posix.join("/workspaces", basename(source)) : ownPlace);
    if (mounts.volumes.some((volume) => volume.target === target)) {
      throw invalidInput(`Two extra workspaces would be mounted at ${target}.`, "Give one of them its own `target`.");
    }
    mounts.volumes.push({ source, target, readOnly });
    // Otherwise it could still be written by way of /workspace.
    if (readOnly && ownPlace !== target && isWithin(workspace, realPath(source))) {
      mounts.volumes.push({ source, target: ownPlace, readOnly });
    }
    if (variable !== undefined) mounts.env[variable] = target;
  }
  return mounts;
}

function createWithin(workspace: string, path: string): string {
  const folder = realPath(resolve(workspace, path));
  if (!isWithin(workspace, folder)) {
    throw invalidInput(
      `The extra workspace "${path}" leads out of ${workspace}.`,
      "Remove the .. or the link, or give an absolute path.",
    );
  }
  createFolder(folder);
  return folder;
}

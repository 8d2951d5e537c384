import { existsSync, statSync } from "node:fs";
import { basename, dirname, posix } from "node:path";
import { invalidInput } from "../../errors.js";
import { isWithin, realPath } from "../../host/paths.js";
import { type BindMount, SANDBOX_WORKSPACE } from "../../runtimes/plan.js";
import type { RunSpec } from "../../spec/spec.js";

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
  const stats = statSync(isFuture?.(path) ? nearestExisting(source) : source, { throwIfNoEntry: false });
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

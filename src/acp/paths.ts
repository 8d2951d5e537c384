/** Translates between the editor's paths and the sandbox's. */
import { existsSync } from "node:fs";
import { dirname, isAbsolute, join, relative, resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { entryAt, isWithin, realPath } from "../host/paths.js";
import { SANDBOX_WORKSPACE } from "../runtimes/plan.js";

/** A file or folder of the user's machine, by its real path, and where the sandbox has it. */
export interface Root {
  source: string;
  target: string;
}

/** Each part of a path that does not exist costs a system call. */
const MAX_DEPTH = 64;

export class PathMap {
  readonly #roots: Root[];
  /** The editor's own names for folders that it reaches through a link. */
  readonly #aliases = new Map<string, string>();

  constructor(roots: readonly Root[]) {
    this.#roots = [...roots];
  }

  /** Undefined for a path that the sandbox does not have. */
  toSandbox(path: string): string | undefined {
    if (!isAbsolute(path)) return undefined;
    const real = realPath(path);
    const root = innermost(this.#roots, "source", real);
    return root && join(root.target, relative(root.source, real));
  }

  /** As `toSandbox`, for a session's folder. From now on, paths in it go back to the editor under this name. */
  open(folder: string): string | undefined {
    // With -f, the workspace is one file of the folder.
    const file = this.#roots.find(({ source }) => dirname(source) === realPath(folder));
    const inSandbox =
      this.toSandbox(folder) ?? (file && dirname(file.target) === SANDBOX_WORKSPACE ? SANDBOX_WORKSPACE : undefined);
    if (inSandbox) this.#aliases.set(realPath(folder), resolve(folder));
    return inSandbox;
  }

  /** Undefined for a path outside the mounts, and for one that a link leads out of its mount. */
  toHost(path: string): string | undefined {
    if (!isAbsolute(path) || path.split("/").length > MAX_DEPTH || path.includes("\0")) return undefined;
    const mounted = innermost(this.#roots, "target", path);
    // The sandbox also has the workspace under its path on the user's machine.
    const root = mounted ?? innermost(this.#roots, "source", path);
    if (!root) return undefined;
    const onHost = join(root.source, relative(mounted ? root.target : root.source, path));
    if (!isWithin(root.source, realPath(onHost)) || hasBrokenLink(onHost)) return undefined;
    const [real, alias] = [...this.#aliases].find(([folder]) => isWithin(folder, onHost)) ?? [];
    return real && alias ? join(alias, relative(real, onHost)) : onHost;
  }

  uriToSandbox(uri: string): string | undefined {
    return mapUri(uri, (path) => this.toSandbox(path));
  }

  uriToHost(uri: string): string | undefined {
    return mapUri(uri, (path) => this.toHost(path));
  }
}

/** `realPath` cannot follow a dangling link, but an editor that saves the file would create its target. */
function hasBrokenLink(path: string): boolean {
  return !existsSync(path) && (entryAt(path) !== undefined || hasBrokenLink(dirname(path)));
}

/** The deepest mount that holds `path`. If two share a place, the later one wins. */
function innermost(roots: Root[], side: keyof Root, path: string): Root | undefined {
  const holding = roots.filter((root) => isWithin(root[side], path));
  return holding.sort((one, other) => one[side].length - other[side].length).at(-1);
}

/** Editors put a range of lines in the fragment. Undefined for all but a `file:` address of this machine. */
function mapUri(uri: string, map: (path: string) => string | undefined): string | undefined {
  try {
    const url = new URL(uri);
    const path = map(fileURLToPath(url));
    return path && pathToFileURL(path).href + url.search + url.hash;
  } catch {
    return undefined;
  }
}

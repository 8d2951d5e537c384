import { randomUUID } from "node:crypto";
import {
  accessSync,
  constants,
  type Dirent,
  existsSync,
  lchownSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  type Stats,
  statSync,
  type WriteFileOptions,
  writeFileSync,
} from "node:fs";
import { basename, delimiter, dirname, isAbsolute, join, relative, resolve, sep } from "node:path";
import { causeOf, invalidInput } from "../errors.js";
import { type Environment, foldersOf } from "./environment.js";

/** Whether `path` is `folder` itself or lies under it. It compares names, so resolve links first. */
export function isWithin(folder: string, path: string): boolean {
  const route = relative(folder, path);
  return route !== ".." && !route.startsWith(`..${sep}`) && !isAbsolute(route);
}

/** Whether either path is within the other. */
export function overlap(one: string, other: string): boolean {
  return isWithin(one, other) || isWithin(other, one);
}

/** Follows the links in as much of `path` as exists. */
export function realPath(path: string): string {
  const absolute = resolve(path);
  try {
    return realpathSync.native(absolute);
  } catch {
    return absolute === dirname(absolute) ? absolute : join(realPath(dirname(absolute)), basename(absolute));
  }
}

/** Follows no link at the end. Undefined for what is absent or out of reach. */
export function entryAt(path: string): Stats | undefined {
  try {
    return lstatSync(path, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

/** Empty for what is no folder, or cannot be read. */
export function entriesIn(folder: string): Dirent[] {
  try {
    return readdirSync(folder, { withFileTypes: true });
  } catch {
    return [];
  }
}

/** Looks along `PATH`, skipping relative entries: they lead into the workspace, which an agent can write. */
export function findProgram(name: string, env: Environment): string | undefined {
  return (env.PATH ?? "")
    .split(delimiter)
    .filter((folder) => isAbsolute(folder))
    .map((folder) => join(folder, name))
    .find(isProgram);
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** Makes paths that the user wrote absolute. */
export function locatorFor({ cwd, env }: { cwd: string; env: Environment }): (path: string) => string {
  return (path) => resolve(cwd, expandHome(path, foldersOf(env).home));
}

/** Expands the leading `~` that no shell was there to expand. */
export function expandHome(path: string, home: string): string {
  return path.replace(/^~(?=\/|$)/, () => home);
}

/** Under root, gives a new file to `owner`, since a sandbox that root starts runs as the workspace's owner. */
export function handOver(path: string | Buffer, owner: Pick<Stats, "uid" | "gid"> | undefined): void {
  if (owner && process.getuid?.() === 0) lchownSync(path, owner.uid, owner.gid);
}

/** Each new folder gets its parent's owner. */
export function createFolder(folder: string): void {
  if (existsSync(folder)) return;
  createFolder(dirname(folder));
  try {
    // Not recursive, so a dangling link in the way is an error and is never followed.
    mkdirSync(folder);
    handOver(folder, statSync(dirname(folder)));
  } catch (error) {
    throw invalidInput(`Cannot create the folder ${folder}: ${causeOf(error)}.`, "Remove what is in its way.");
  }
}

/** Replaces a file in one step, so that no reader sees half of it. */
export function replaceFile(path: string, content: string | Buffer, options?: WriteFileOptions): void {
  const temporary = `${path}.${randomUUID()}`;
  writeFileSync(temporary, content, options);
  renameSync(temporary, path);
}

/** As `replaceFile`, for a file that only the user may read. Its folder is made if need be. */
export function writePrivateFile(path: string, content: string): void {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  replaceFile(path, content, { mode: 0o600 });
}

/** Reads JSON that harness stored. Undefined if the file is missing, or damaged as after a power cut. */
export function readStoredJson<Stored extends object>(path: string): Partial<Stored> | undefined {
  try {
    return JSON.parse(readFileSync(path, "utf8")) ?? undefined;
  } catch {
    return undefined;
  }
}

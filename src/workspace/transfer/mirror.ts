/** Makes a folder equal to another. Files that are equal already are not touched, and no link is followed. */
import { createHash } from "node:crypto";
import { createReadStream, lstatSync, readdirSync, readlinkSync, renameSync, rmSync, type Stats } from "node:fs";
import { join } from "node:path";

/** What other runtimes enforce by mounts. Files are known by inode, as two names may be one to the file system. */
export interface Guards {
  /** Left exactly as they are. */
  readOnly: Set<number>;
  /** Folders that stay folders, since something read-only lies in them. */
  pinned: Set<number>;
}

/** Moves what it needs out of `from`. */
export async function mirror(from: string | undefined, to: string, guards: Guards): Promise<void> {
  const present = statsOf(to);
  const wanted = from === undefined ? undefined : statsOf(from);
  if (present && guards.readOnly.has(present.ino)) return;
  if (present?.isDirectory() && (wanted?.isDirectory() || guards.pinned.has(present.ino))) {
    return mirrorFolder(wanted?.isDirectory() ? from : undefined, to, guards);
  }
  if (from && wanted && present && (await isSame([from, wanted], [to, present]))) return;
  rmSync(to, { recursive: true, force: true });
  if (from && wanted) renameSync(from, to);
}

async function mirrorFolder(from: string | undefined, to: string, guards: Guards): Promise<void> {
  const names = new Set(from ? readdirSync(from) : []);
  for (const name of readdirSync(to)) if (!names.has(name)) await mirror(undefined, join(to, name), guards);
  for (const name of names) await mirror(from && join(from, name), join(to, name), guards);
}

export function statsOf(path: string): Stats | undefined {
  return lstatSync(path, { throwIfNoEntry: false });
}

async function isSame([one, ones]: [string, Stats], [other, others]: [string, Stats]): Promise<boolean> {
  if (ones.isSymbolicLink() && others.isSymbolicLink()) return readlinkSync(one) === readlinkSync(other);
  if (!ones.isFile() || !others.isFile() || ones.size !== others.size || (ones.mode ^ others.mode) & 0o100)
    return false;
  return (await hashOf(one)) === (await hashOf(other));
}

async function hashOf(path: string): Promise<string> {
  const hash = createHash("sha256");
  for await (const chunk of createReadStream(path)) hash.update(chunk);
  return hash.digest("hex");
}

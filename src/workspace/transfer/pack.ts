import { createReadStream, lstatSync, readdirSync, readlinkSync } from "node:fs";
import { join, posix } from "node:path";
import { pipeline } from "node:stream/promises";
import type { Pack } from "tar-stream";
import type { BindMount, SandboxFile } from "../../runtimes/plan.js";

/**
 * Fills and ends `archive`. Its names are the sandbox's paths, without the first slash.
 * The empty `lastEntry` shows its reader that it is whole.
 */
export async function packFiles(
  archive: Pack,
  folders: BindMount[],
  files: SandboxFile[],
  lastEntry: string,
): Promise<void> {
  for (const { source, target } of folders) await add(archive, source, target.slice(1));
  for (const { path, content, mode = 0o644 } of files)
    archive.entry({ name: path.slice(1), mode }, Buffer.from(content));
  archive.entry({ name: lastEntry }, "");
  archive.finalize();
}

async function add(archive: Pack, path: string, name: string): Promise<void> {
  const stats = lstatSync(path);
  const header = { name, mode: stats.mode & 0o777, mtime: stats.mtime };
  if (stats.isFile()) await pipeline(createReadStream(path), archive.entry({ ...header, size: stats.size }));
  else if (stats.isSymbolicLink()) archive.entry({ ...header, type: "symlink", linkname: readlinkSync(path) });
  else if (stats.isDirectory()) {
    archive.entry({ ...header, type: "directory" });
    for (const child of readdirSync(path)) await add(archive, join(path, child), posix.join(name, child));
  }
}

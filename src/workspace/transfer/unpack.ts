/**
 * Unpacks an archive whose every name a sandbox chose. An entry is made only where nothing is yet, and only in a
 * folder that this same call has made. So nothing is written outside `root`, or through a link, whatever a file
 * system takes to be the same name.
 */
import { createWriteStream, linkSync, mkdirSync, openSync, symlinkSync } from "node:fs";
import { join, posix } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { extract, type Header } from "tar-stream";
import { causeOf, errnoOf } from "../../errors.js";
import { printable } from "../../host/quoting.js";

export interface ArchiveLimits {
  bytes: number;
  entries: number;
}

/** What has been made so far: each path by its name in the archive. */
interface Tree {
  /** One that had to be left out has no path. */
  folders: Map<string, string | undefined>;
  files: Map<string, string>;
  names: Set<string>;
  remarks: string[];
}

const LIMITS: ArchiveLimits = { bytes: 10_000_000_000, entries: 2_000_000 };
/** Faults of one name, where the rest can still be had. */
const UNFIT_NAME = ["ENAMETOOLONG", "EILSEQ", "EINVAL", "EEXIST"];
const OTHER_NAMES = 100;

/**
 * `root` is new and empty. `tops` are the folders that the archive may hold, and are made even if it does not.
 * Resolves to a remark on each entry that this disk could not take as it was.
 */
export async function unpack(input: Readable, root: string, tops: string[], limits = LIMITS): Promise<string[]> {
  for (const top of tops) mkdirSync(join(root, top), { recursive: true });
  const folders = new Map(tops.map((top) => [top, join(root, top)]));
  const tree: Tree = { folders, files: new Map(), names: new Set(), remarks: [] };
  const archive = extract();
  input.on("error", (error) => archive.destroy(error)).pipe(archive);
  let [bytes, entries] = [0, 0];
  for await (const entry of archive) {
    bytes += entry.header.size ?? 0;
    if (bytes > limits.bytes || ++entries > limits.entries) {
      throw new Error(`it has more than ${limits.bytes / 1e9} GB or ${limits.entries} files`);
    }
    const name = entry.header.name.replace(/\/$/, "");
    if (!tops.includes(name)) await place(tree, name, entry.header, entry);
    entry.resume();
  }
  return tree.remarks;
}

function admit(tree: Tree, name: string): void {
  if (name !== posix.normalize(name) || !tree.folders.has(posix.dirname(name))) {
    throw new Error(`${printable(name)} lies outside the workspace`);
  }
  // Names that are not UTF-8 may read the same.
  if (tree.names.has(name) && !name.includes("\ufffd")) throw new Error(`${printable(name)} comes twice`);
  tree.names.add(name);
}

/** Makes an entry under its own name, or else under one that is free. */
async function place(tree: Tree, name: string, header: Header, content: AsyncIterable<unknown>): Promise<void> {
  admit(tree, name);
  const base = posix.basename(name);
  if (header.type === "directory") tree.folders.set(name, undefined);
  const folder = tree.folders.get(posix.dirname(name));
  if (folder === undefined) return;
  for (let clashes = 0; ; clashes++) {
    const chosen = clashes === 0 ? base : `${base}.clash-${clashes}`;
    try {
      await make(tree, name, join(folder, chosen), header, content);
      if (clashes > 0) tree.remarks.push(`/${name} is saved as ${chosen}: this disk takes its name for another's.`);
      return;
    } catch (error) {
      if (errnoOf(error) === "EEXIST" && clashes < OTHER_NAMES) continue;
      if (!UNFIT_NAME.includes(errnoOf(error) ?? "")) throw error;
      tree.remarks.push(`/${name} is left out: ${causeOf(error)}.`);
      return;
    }
  }
}

/** Pipes and devices are left out, and so are set-user-id bits. The new owner can always read and remove the result. */
async function make(
  tree: Tree,
  name: string,
  path: string,
  header: Header,
  content: AsyncIterable<unknown>,
): Promise<void> {
  const { type, linkname } = header;
  const mode = (header.mode ?? 0o644) & 0o777;
  const twin = type === "link" && linkname && tree.files.get(linkname);
  if (type === "file") {
    // Opened first, so that a refused name leaves the content unread.
    await pipeline(content, createWriteStream(path, { fd: openSync(path, "wx", mode | 0o400) }));
    tree.files.set(name, path);
  } else if (type === "directory") {
    mkdirSync(path, { mode: mode | 0o700 });
    tree.folders.set(name, path);
  } else if (type === "symlink" && linkname) symlinkSync(linkname, path);
  else if (twin) linkSync(twin, path);
}

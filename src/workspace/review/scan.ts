/** Finds the files of a draft that were touched since its baseline. It reads no content. */
import { lstatSync, type Stats } from "node:fs";
import { errnoOf } from "../../errors.js";
import { type Baseline, isDotGit } from "../baseline.js";
import { type Bytes, child, type Folder, onDisk } from "../folder.js";
import { type Version, versionOf } from "./store.js";

/** Each level holds a descriptor and a stack frame. */
const MAX_DEPTH = 200;

export interface Touched {
  /** Its row in the baseline, unless it is new. */
  row?: number;
  /** Absent if it is gone. */
  now?: Version;
}

export interface Scan {
  touched: Map<Bytes, Touched>;
  /** Folders whose content is not known. */
  unreadable: Bytes[];
}

export function isDenied(error: unknown): boolean {
  return ["EACCES", "EPERM", "ENAMETOOLONG"].includes(errnoOf(error) ?? "");
}

/** Unless the draft `isLive`, no folder can turn into a link, and a plain path is the faster way to a file. */
export function scan(tree: Folder, baseline: Baseline, isLive: boolean): Scan {
  const result: Scan = { touched: new Map(), unreadable: [] };
  const statIn = (folder: Folder, name: Bytes): Stats | undefined =>
    isLive ? folder.stat(name) : lstatSync(onDisk(`${folder.path}/${name}`), { throwIfNoEntry: false });

  function noteGone(path: Bytes, row: number): void {
    if (!baseline.isFolder(row)) result.touched.set(path, { row });
    else for (const inner of baseline.children(row)) noteGone(child(path, baseline.names[inner] as Bytes), inner);
  }

  function visitEntry(folder: Folder, parent: Bytes, name: Bytes, row: number | undefined, depth: number): void {
    const stats = statIn(folder, name);
    const [folderRow, fileRow] = row !== undefined && baseline.isFolder(row) ? [row] : [undefined, row];
    const isUntouched = row !== undefined && baseline.isUntouched(row, stats);
    if (isUntouched && folderRow === undefined) return;
    const path = child(parent, name);
    const inner = stats?.isDirectory() ? folder.enter(name) : undefined;
    if (row !== undefined && (folderRow === undefined || !inner)) noteGone(path, row);
    const now = versionOf(stats);
    if (now) result.touched.set(path, { row: fileRow, now });
    if (!inner) return;
    try {
      visitFolder(inner, path, folderRow, isUntouched, depth + 1);
    } finally {
      inner.close();
    }
  }

  function visitFolder(
    folder: Folder,
    path: Bytes,
    row: number | undefined,
    hasSameNames: boolean,
    depth: number,
  ): void {
    if (depth > MAX_DEPTH) return void result.unreadable.push(path);
    const added = hasSameNames ? undefined : new Set(folder.names());
    const visit = (name: Bytes, inner?: number): void => {
      try {
        visitEntry(folder, path, name, inner, depth);
      } catch (error) {
        if (!isDenied(error)) throw error;
        result.unreadable.push(child(path, name));
      }
    };
    for (const inner of row === undefined ? [] : baseline.children(row)) {
      const name = baseline.names[inner] as Bytes;
      // Where case is ignored, a file that was renamed would still answer to its old name.
      if (added?.delete(name) === false) noteGone(child(path, name), inner);
      else visit(name, inner);
    }
    for (const name of added ?? []) if (!isDotGit(name)) visit(name);
  }

  visitFolder(tree, "", 0, false, 0);
  return result;
}

/** Finds the files of a draft that were touched since its baseline. It reads no content. */
import { lstatSync, type Stats } from "node:fs";
import { errnoOf } from "../../errors.js";
import { type Bytes, child, type Folder, onDisk } from "../../host/folder.js";
import type { Baseline } from "../baseline.js";
import { isDotGit } from "../git-objects.js";
import { type Version, versionOf } from "./store.js";

/** Each level holds a descriptor and a stack frame. */
const MAX_DEPTH = 200;
const MAY_BE_ABSENT = { throwIfNoEntry: false };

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
  /** The touched folders that hold a `.git`, each with its ctime. */
  repositories: Map<Bytes, number>;
}

export function isDenied(error: unknown): boolean {
  return ["EACCES", "EPERM", "ENAMETOOLONG"].includes(errnoOf(error) ?? "");
}

/**
 * Unless the draft `isLive`, no folder can turn into a link, and a plain path is the faster way to a file.
 * With `hints`, only those paths are looked at in a folder that is itself untouched.
 */
export function scan(tree: Folder, baseline: Baseline, isLive: boolean, hints?: ReadonlySet<Bytes>): Scan {
  const scanner = new Scanner(baseline, isLive, hints);
  scanner.visitFolder({ folder: tree, path: "", depth: 0 }, 0, false);
  return scanner;
}

interface Place {
  folder: Folder;
  path: Bytes;
  depth: number;
}

class Scanner implements Scan {
  readonly touched = new Map<Bytes, Touched>();
  readonly unreadable: Bytes[] = [];
  readonly repositories = new Map<Bytes, number>();
  readonly #baseline: Baseline;
  readonly #isLive: boolean;
  readonly #hints: ReadonlySet<Bytes> | undefined;

  constructor(baseline: Baseline, isLive: boolean, hints: ReadonlySet<Bytes> | undefined) {
    this.#baseline = baseline;
    this.#isLive = isLive;
    this.#hints = hints;
  }

  /** A folder that `isUntouched` has the names that the baseline has, so it need not be listed. */
  visitFolder(place: Place, row: number | undefined, isUntouched: boolean): void {
    const added = isUntouched ? undefined : new Set(place.folder.names());
    for (const inner of row === undefined ? [] : this.#baseline.children(row)) {
      const name = this.#baseline.names[inner] as Bytes;
      // Where case is ignored, a file that was renamed would still answer to its old name.
      if (added?.delete(name) === false) this.#noteGone(child(place.path, name), inner);
      else if (added || this.#isHinted(place, name)) this.#visit(place, name, inner);
    }
    if (added?.has(".git")) this.repositories.set(place.path, place.folder.stat(".git")?.ctimeMs ?? 0);
    for (const name of added ?? []) if (!isDotGit(name)) this.#visit(place, name);
  }

  #isHinted({ path }: Place, name: Bytes): boolean {
    return this.#hints?.has(child(path, name)) ?? true;
  }

  #visit(place: Place, name: Bytes, row?: number): void {
    const { folder } = place;
    try {
      const stats = this.#isLive ? folder.stat(name) : lstatSync(onDisk(`${folder.path}/${name}`), MAY_BE_ABSENT);
      const isUntouched = row !== undefined && this.#baseline.isUntouched(row, stats);
      if (isUntouched && !(this.#baseline.isFolder(row) && this.#isHinted(place, name))) return;
      this.#compare(place, name, row, stats, isUntouched);
    } catch (error) {
      if (!isDenied(error)) throw error;
      this.unreadable.push(child(place.path, name));
    }
  }

  #compare(place: Place, name: Bytes, row: number | undefined, stats: Stats | undefined, isUntouched: boolean): void {
    const [folderRow, fileRow] = row !== undefined && this.#baseline.isFolder(row) ? [row] : [undefined, row];
    const path = child(place.path, name);
    const folder = stats?.isDirectory() ? place.folder.enter(name) : undefined;
    if (row !== undefined && (folderRow === undefined || !folder)) this.#noteGone(path, row);
    const now = versionOf(stats);
    if (now) this.touched.set(path, { row: fileRow, now });
    if (!folder) return;
    try {
      if (place.depth >= MAX_DEPTH) this.unreadable.push(path);
      else this.visitFolder({ folder, path, depth: place.depth + 1 }, folderRow, isUntouched);
    } finally {
      folder.close();
    }
  }

  #noteGone(path: Bytes, row: number): void {
    const baseline = this.#baseline;
    if (!baseline.isFolder(row)) this.touched.set(path, { row });
    else for (const inner of baseline.children(row)) this.#noteGone(child(path, baseline.names[inner] as Bytes), inner);
  }
}

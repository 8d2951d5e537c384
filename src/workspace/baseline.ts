/**
 * What a draft held before any sandbox saw it: a row for each file, and the content that a merge could need.
 *
 * A change is found by inode and ctime, which a sandbox cannot set. Text files that git does not ignore are appended to
 * one pack, which costs far less than a second copy. Other files cannot be merged, so they need no content here.
 */

import type { Stats } from "node:fs";
import {
  chmodSync,
  closeSync,
  lstatSync,
  openSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  readSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { type Bytes, bytesOf, child, onDisk } from "../host/folder.js";
import { isBinary, isDotGit, objectId } from "./git-objects.js";
import type { Ignores } from "./ignores.js";

/** An empty file beside the baseline. Its mtime is earlier than any change by a sandbox, so `find -cnewer` can use it. */
export const READY_MARK = "baseline.ready";
const MAX_KEPT_BYTES = 8 * 2 ** 20;
const TURN_MS = 5;

/** The columns of a row. For a folder, `AT` is the row after all that it holds; otherwise, a place in the pack. */
const [MODE, SIZE, INODE, CTIME, MTIME, KEPT, AT, COLUMNS] = [0, 1, 2, 3, 4, 5, 6, 7];
const [KEPT_NOTHING, KEPT_CONTENT, KEPT_ID] = [0, 1, 2];
const ID_LENGTH = 40;

export interface Recording {
  /** The tree, which nothing else may write meanwhile. */
  root: string;
  /** Where the baseline's files go. */
  store: string;
  ignores: Ignores;
  /** Whether binary files are kept too, because there is no original to read them from later. */
  keepsBinaries?: boolean;
  /** For a tree that is still being copied: a folder's names, and when each of them is whole. */
  pending?: ReadonlyMap<Bytes, ReadonlyMap<Bytes, Promise<void> | undefined>>;
  onRepository(path: Bytes, isIgnored: boolean): void;
  onLink(path: Bytes, target: Bytes): void;
  /** Called every few milliseconds. It may throw to stop the recording. */
  onProgress(files: number): void;
}

export async function recordBaseline(recording: Recording): Promise<void> {
  const pack = openSync(join(recording.store, "baseline.pack"), "wx");
  try {
    await new Recorder(recording, pack).record();
  } finally {
    closeSync(pack);
  }
}

class Recorder {
  readonly #job: Recording;
  readonly #root: Bytes;
  readonly #pack: number;
  readonly #names: Bytes[] = [];
  readonly #buffer = Buffer.allocUnsafe(2 * MAX_KEPT_BYTES);
  #rows = new Float64Array(1024 * COLUMNS);
  #buffered = 0;
  #flushed = 0;
  #turnEnds = 0;

  constructor(job: Recording, pack: number) {
    this.#job = job;
    this.#root = bytesOf(job.root);
    this.#pack = pack;
  }

  async record(): Promise<void> {
    await this.#addFolder("", "", false);
    this.#flush();
    writeFileSync(join(this.#job.store, "baseline.rows"), this.#rows.subarray(0, this.#names.length * COLUMNS));
    const mark = join(this.#job.store, READY_MARK);
    writeFileSync(join(this.#job.store, "baseline.names"), this.#names.join("\0"), "latin1");
    writeFileSync(mark, "");
    // The disk's clock moves in steps, and a change may come within this one.
    const before = (lstatSync(mark).mtimeMs - 1) / 1000;
    utimesSync(mark, before, before);
  }

  async #addFolder(path: Bytes, ownName: Bytes, isIgnored: boolean): Promise<void> {
    const { ignores, pending } = this.#job;
    const place = child(this.#root, path);
    const row = this.#addRow(ownName);
    const awaited = pending?.get(path);
    const names = awaited ? [...awaited.keys()] : readdirSync(onDisk(place), "latin1");
    if (names.includes(".git")) this.#job.onRepository(path, isIgnored);
    if (!isIgnored && names.includes(".gitignore")) {
      await awaited?.get(".gitignore");
      const file = onDisk(`${place}/.gitignore`);
      if (lstatSync(file, { throwIfNoEntry: false })?.isFile()) ignores.addPatterns(path, readFileSync(file, "latin1"));
    }
    for (const name of names) {
      if (isDotGit(name)) continue;
      if (awaited) await awaited.get(name);
      const stats = readableStats(onDisk(`${place}/${name}`));
      const inner = child(path, name);
      if (stats?.isDirectory()) await this.#addFolder(inner, name, isIgnored || ignores.coversFolder(inner));
      else if (stats?.isFile() || stats?.isSymbolicLink()) this.#addFile(inner, name, stats, isIgnored);
      if (this.#names.length % 64 === 0 && performance.now() > this.#turnEnds) await this.#endTurn();
    }
    this.#fill(row, lstatSync(onDisk(place)), KEPT_NOTHING, this.#names.length);
  }

  #addFile(path: Bytes, name: Bytes, stats: Stats, isIgnored: boolean): void {
    const row = this.#addRow(name);
    const isLink = stats.isSymbolicLink();
    if (!isLink && (isIgnored || stats.size > MAX_KEPT_BYTES)) {
      this.#fill(row, stats, KEPT_NOTHING, 0);
      return;
    }
    if (this.#buffered > MAX_KEPT_BYTES / 16) this.#flush();
    const [place, start] = [onDisk(`${this.#root}/${path}`), this.#buffered];
    if (isLink) {
      const target = readlinkSync(place, "latin1");
      this.#buffer.write(target, start, "latin1");
      this.#job.onLink(path, target);
    } else {
      const fd = openSync(place, "r");
      readSync(fd, this.#buffer, start, stats.size, 0);
      closeSync(fd);
    }
    const content = this.#buffer.subarray(start, start + stats.size);
    const isKept = this.#job.keepsBinaries || !isBinary(content);
    this.#buffered += isKept ? stats.size : this.#buffer.write(objectId("blob", content), start);
    this.#fill(row, stats, isKept ? KEPT_CONTENT : KEPT_ID, this.#flushed + start);
  }

  #addRow(name: Bytes): number {
    if (this.#rows.length === this.#names.length * COLUMNS) {
      const larger = new Float64Array(this.#rows.length * 2);
      larger.set(this.#rows);
      this.#rows = larger;
    }
    return this.#names.push(name) - 1;
  }

  #fill(row: number, { mode, size, ino, ctimeMs, mtimeMs }: Stats, kept: number, at: number): void {
    this.#rows.set([mode, size, ino, ctimeMs, mtimeMs, kept, at], row * COLUMNS);
  }

  #flush(): void {
    writeFileSync(this.#pack, this.#buffer.subarray(0, this.#buffered));
    this.#flushed += this.#buffered;
    this.#buffered = 0;
  }

  /** Lets signals in, and the next copies start. */
  async #endTurn(): Promise<void> {
    this.#job.onProgress(this.#names.length);
    await nextTurn();
    this.#turnEnds = performance.now() + TURN_MS;
  }
}

/** The copy of another user's file keeps its permissions, which may shut out its new owner. */
function readableStats(path: string | Buffer): Stats | undefined {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  const needed = stats?.isDirectory() ? 0o500 : stats?.isFile() ? 0o400 : 0;
  if (!stats || (stats.mode & needed) === needed) return stats;
  chmodSync(path, stats.mode | needed);
  return lstatSync(path);
}

/** Row 0 is the top folder. A folder's row comes before those of what it holds. */
export class Baseline {
  readonly names: Bytes[];
  readonly #rows: Float64Array;
  readonly #pack: string;

  constructor(store: string) {
    const { buffer, byteOffset, length } = readFileSync(join(store, "baseline.rows"));
    this.#rows = new Float64Array(buffer, byteOffset, length / Float64Array.BYTES_PER_ELEMENT);
    this.names = readFileSync(join(store, "baseline.names"), "latin1").split("\0");
    this.#pack = join(store, "baseline.pack");
  }

  isFolder(row: number): boolean {
    return (this.#cell(row, MODE) & 0o170000) === 0o040000;
  }

  /** For a folder, this says only that it holds the same names. */
  isUntouched(row: number, stats: Stats | undefined): boolean {
    if (!stats || stats.ctimeMs !== this.#cell(row, CTIME)) return false;
    return stats.ino === this.#cell(row, INODE) && stats.size === this.#cell(row, SIZE);
  }

  children(folder: number): number[] {
    const rows: number[] = [];
    const end = this.#cell(folder, AT);
    for (let row = folder + 1; row < end; row = this.isFolder(row) ? this.#cell(row, AT) : row + 1) rows.push(row);
    return rows;
  }

  /** The row of the file or link at `path`. */
  find(path: Bytes): number | undefined {
    let row: number | undefined = 0;
    for (const name of path.split("/")) {
      if (row === undefined || !this.isFolder(row)) return undefined;
      row = this.children(row).find((inner) => this.names[inner] === name);
    }
    return row === undefined || this.isFolder(row) ? undefined : row;
  }

  stats(row: number): { mode: number; size: number; mtimeMs: number } {
    return { mode: this.#cell(row, MODE), size: this.#cell(row, SIZE), mtimeMs: this.#cell(row, MTIME) };
  }

  /** A file's content, or else its id, if either was kept. */
  kept(row: number): Buffer | string | undefined {
    const kept = this.#cell(row, KEPT);
    if (kept === KEPT_NOTHING) return undefined;
    const bytes = Buffer.alloc(kept === KEPT_ID ? ID_LENGTH : this.#cell(row, SIZE));
    const fd = openSync(this.#pack, "r");
    readSync(fd, bytes, 0, bytes.length, this.#cell(row, AT));
    closeSync(fd);
    return kept === KEPT_ID ? bytes.toString() : bytes;
  }

  #cell(row: number, column: number): number {
    return this.#rows[row * COLUMNS + column] as number;
  }
}

/**
 * Copies of what a review has read, each named by its content. Diffs, merges and `accept` read only these, so what is
 * accepted is what was shown, whatever the sandbox writes meanwhile.
 */
import { createHash, randomUUID } from "node:crypto";
import {
  closeSync,
  existsSync,
  fstatSync,
  mkdirSync,
  openSync,
  readFileSync,
  readSync,
  renameSync,
  rmSync,
  type Stats,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import type { Bytes, Folder } from "../../host/folder.js";
import { objectId } from "../git-objects.js";

export const [FILE, PROGRAM, LINK] = [0o100644, 0o100755, 0o120000];
/** A larger file is not read for a review. It is known by its `stamp` until it is accepted. */
export const MAX_SHOWN_BYTES = 32 * 2 ** 20;
const CHUNK_BYTES = 2 ** 20;

/** One state of a file or link. */
export interface Version {
  /** As git has it: `FILE`, `PROGRAM` or `LINK`. */
  mode: number;
  size: number;
  /** Git's id of the content, once that is known. */
  id?: string;
  /** Changes whenever the file does. */
  stamp?: string;
  permissions?: number;
}

export function modeOf(mode: number): number {
  return (mode & 0o170000) === LINK ? LINK : mode & 0o100 ? PROGRAM : FILE;
}

/** Undefined for what a draft does not carry: a folder, pipe, socket or device. */
export function versionOf(stats: Stats | undefined): Version | undefined {
  if (!stats?.isFile() && !stats?.isSymbolicLink()) return undefined;
  const { mode, size, ino, ctimeMs } = stats;
  return { mode: modeOf(mode), size, stamp: `${ino}-${ctimeMs}-${size}`, permissions: mode & 0o777 };
}

export function isSame(one: Version | undefined, other: Version | undefined): boolean {
  if (!one || !other) return one === other;
  return one.mode === other.mode && one.id !== undefined && one.id === other.id;
}

export class Store {
  readonly #folder: string;

  constructor(draftFolder: string) {
    this.#folder = join(draftFolder, "read");
  }

  pathOf({ id }: Pick<Version, "id">): string {
    return join(this.#folder, String(id));
  }

  has(version: Version): boolean {
    return version.id !== undefined && existsSync(this.pathOf(version));
  }

  content(version: Version): Buffer {
    return readFileSync(this.pathOf(version));
  }

  put(content: Buffer): string {
    const id = objectId("blob", content);
    if (existsSync(this.pathOf({ id }))) return id;
    return this.#save((fd) => {
      writeFileSync(fd, content);
      return id;
    });
  }

  /** Reads what is at `path` now. The stamp is taken afterwards, so a write during the reading shows in it. */
  take(tree: Folder, path: Bytes): Version | undefined {
    const link = tree.beside(path, (folder, name) => {
      const target = folder.readLink(name);
      return target && { ...versionOf(folder.stat(name)), mode: LINK, size: target.length, id: this.put(target) };
    });
    const file = link ? undefined : tree.openFile(path);
    if (!file) return link;
    try {
      const { size } = file.stats;
      const id = size <= CHUNK_BYTES ? this.put(readAt(file.fd, 0, size)) : this.#putLarge(file.fd, size);
      return { ...(versionOf(fstatSync(file.fd)) as Version), size, id };
    } finally {
      closeSync(file.fd);
    }
  }

  #putLarge(source: number, size: number): string {
    return this.#save((fd) => {
      const hash = createHash("sha1").update(`blob ${size}\0`);
      for (let start = 0; start < size; start += CHUNK_BYTES) {
        const chunk = readAt(source, start, Math.min(CHUNK_BYTES, size - start));
        hash.update(chunk);
        writeFileSync(fd, chunk);
      }
      return hash.digest("hex");
    });
  }

  /** What is stored is never replaced, so a second content with the same id cannot take its place. */
  #save(write: (fd: number) => string): string {
    mkdirSync(this.#folder, { recursive: true });
    const temporary = join(this.#folder, randomUUID());
    const fd = openSync(temporary, "wx");
    try {
      const id = write(fd);
      if (!existsSync(this.pathOf({ id }))) renameSync(temporary, this.pathOf({ id }));
      return id;
    } finally {
      closeSync(fd);
      rmSync(temporary, { force: true });
    }
  }
}

function readAt(fd: number, start: number, length: number): Buffer {
  const buffer = Buffer.allocUnsafe(length);
  return buffer.subarray(0, readSync(fd, buffer, 0, length, start));
}

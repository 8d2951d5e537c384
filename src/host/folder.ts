/**
 * Reaches files in a tree that a sandbox may be changing, without ever following a link. A folder is held open, and
 * each name is looked up in that open folder, so swapping a folder above it for a link changes nothing.
 */
import {
  closeSync,
  constants,
  fstatSync,
  lstatSync,
  openSync,
  readdirSync,
  readlinkSync,
  readSync,
  type Stats,
} from "node:fs";
import { errnoOf } from "../errors.js";

/** A name or path with one character for each byte, because a file's name need not be UTF-8. */
export type Bytes = string;

const NOT_ASCII = /[^\0-\x7f]/;
/** Node has no `openat`. Linux offers the same through /proc, and macOS can refuse a link anywhere in a path. */
const HAS_PROC = process.platform === "linux";
const O_NOFOLLOW_ANY = 0x2000_0000;
const READ = constants.O_RDONLY | constants.O_NONBLOCK | (HAS_PROC ? constants.O_NOFOLLOW : O_NOFOLLOW_ANY);
const ABSENT = ["ENOENT", "ENOTDIR", "ELOOP", "ENXIO"];

export function bytesOf(text: string): Bytes {
  return NOT_ASCII.test(text) ? Buffer.from(text).toString("latin1") : text;
}

export function textOf(bytes: Bytes): string {
  return NOT_ASCII.test(bytes) ? Buffer.from(bytes, "latin1").toString() : bytes;
}

/** As `node:fs` takes it. */
export function onDisk(bytes: Bytes): string | Buffer {
  return NOT_ASCII.test(bytes) ? Buffer.from(bytes, "latin1") : bytes;
}

/** Relative paths have no leading slash, and the top is the empty path. */
export function child(folder: Bytes, name: Bytes): Bytes {
  return folder === "" || name === "" ? folder + name : `${folder}/${name}`;
}

export function parentOf(path: Bytes): Bytes {
  return path.slice(0, Math.max(0, path.lastIndexOf("/")));
}

/** The folders above `path`, outermost first, without the top. */
export function foldersAbove(path: Bytes): Bytes[] {
  const parent = parentOf(path);
  return parent === "" ? [] : [...foldersAbove(parent), parent];
}

/** Whether `path` is `folder` or lies under it. */
export function liesIn(folder: Bytes, path: Bytes): boolean {
  return folder === "" || path === folder || path.startsWith(`${folder}/`);
}

export class Folder {
  readonly path: Bytes;
  readonly #fd: number;

  private constructor(path: Bytes, fd: number) {
    this.path = path;
    this.#fd = fd;
  }

  /** `root` is a real path that no sandbox can replace. */
  static open(root: string): Folder {
    return new Folder(bytesOf(root), openSync(root, READ | constants.O_DIRECTORY));
  }

  /** For calls that do not follow a link in the last name, such as `lstat`, `rename` and `unlink`. */
  at(name: Bytes): string | Buffer {
    return onDisk(`${HAS_PROC ? `/proc/self/fd/${this.#fd}` : this.path}/${name}`);
  }

  names(): Bytes[] {
    return readdirSync(this.at("."), "latin1");
  }

  stat(name: Bytes): Stats | undefined {
    return lstatSync(this.at(name), { throwIfNoEntry: false });
  }

  /** Undefined unless a link is there. */
  readLink(name: Bytes): Buffer | undefined {
    try {
      return this.stat(name)?.isSymbolicLink() ? readlinkSync(this.at(name), "buffer") : undefined;
    } catch (error) {
      // It has just been replaced.
      if (errnoOf(error) === "ENOENT" || errnoOf(error) === "EINVAL") return undefined;
      throw error;
    }
  }

  /** Undefined unless a real folder is there. The caller closes it. */
  enter(name: Bytes): Folder | undefined {
    const fd = this.#open(name, constants.O_DIRECTORY);
    return fd === undefined ? undefined : new Folder(`${this.path}/${name}`, fd);
  }

  /** Calls `use` with the folder at `path`, if only real folders lead there. */
  inside<Result>(path: Bytes, use: (folder: Folder) => Result): Result | undefined {
    if (path === "") return use(this);
    const [first = "", ...rest] = path.split("/");
    const next = this.enter(first);
    try {
      return next?.inside(rest.join("/"), use);
    } finally {
      next?.close();
    }
  }

  /** Calls `use` with the folder that holds `path`, and its last name. */
  beside<Result>(path: Bytes, use: (folder: Folder, name: Bytes) => Result): Result | undefined {
    return this.inside(parentOf(path), (folder) => use(folder, path.slice(path.lastIndexOf("/") + 1)));
  }

  /** Undefined unless a regular file is there. The caller closes it. */
  openFile(path: Bytes): { fd: number; stats: Stats } | undefined {
    const fd = this.beside(path, (folder, name) => folder.#open(name, 0));
    if (fd === undefined) return undefined;
    const stats = fstatSync(fd);
    if (stats.isFile()) return { fd, stats };
    closeSync(fd);
    return undefined;
  }

  /** The first `limit` bytes of a regular file. */
  read(path: Bytes, limit: number): Buffer | undefined {
    const file = this.openFile(path);
    if (!file) return undefined;
    try {
      const buffer = Buffer.allocUnsafe(Math.min(limit, file.stats.size));
      return buffer.subarray(0, readSync(file.fd, buffer));
    } finally {
      closeSync(file.fd);
    }
  }

  close(): void {
    closeSync(this.#fd);
  }

  #open(name: Bytes, flags: number): number | undefined {
    try {
      return openSync(this.at(name), READ | flags);
    } catch (error) {
      if (ABSENT.includes(errnoOf(error) ?? "")) return undefined;
      throw error;
    }
  }
}

export async function withFolder<Result>(root: string, use: (folder: Folder) => Promise<Result>): Promise<Result> {
  const folder = Folder.open(root);
  try {
    return await use(folder);
  } finally {
    folder.close();
  }
}

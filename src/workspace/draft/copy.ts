/**
 * Copies a tree with the system's `cp`, which clones files where the disk can, and keeps holes, times and modes. Several
 * run at once, each on some of the names of one folder, and the caller can read each part as soon as it is whole.
 */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, lstatSync, mkdirSync, readdirSync } from "node:fs";
import { availableParallelism } from "node:os";
import { text } from "node:stream/consumers";
import { errnoOf, HarnessError } from "../../errors.js";
import { type Bytes, bytesOf, child, foldersAbove, onDisk, textOf } from "../../host/folder.js";
import { handOver } from "../../host/paths.js";
import { endGroup } from "../../runtimes/tool.js";
import { SYSTEM_PATH } from "../stored.js";

const CP = process.platform === "darwin" ? "cp -a -c" : "cp -a --reflink=auto";
/** A large folder near the top is shared out too. Each part costs a process, so there are not many. */
const SPLIT = { depth: 2, names: 16, folders: 8, parts: 8 };
/** The user may be working in the tree, and some of it may belong to someone else. */
const VANISHED = /No such file or directory$/;
const DENIED = /(Permission denied|Operation not permitted|is a socket.*)$/;

export class Copy {
  /** For each folder that is shared out: its names, and when each of them is whole. */
  readonly pending = new Map<Bytes, Map<Bytes, Promise<void> | undefined>>();
  /** What `cp` said of the files that it may not read. */
  readonly denied: string[] = [];
  readonly #from: string;
  readonly #to: string;
  readonly #omitted: ReadonlySet<Bytes>;
  readonly #aboveOmitted: ReadonlySet<Bytes>;
  readonly #signal: AbortSignal;
  readonly #parts: Promise<void>[] = [];
  readonly #waiting: (() => void)[] = [];
  #free = Math.min(availableParallelism(), SPLIT.parts);
  #splits = 0;
  #fault: unknown;

  /** Starts at once. `to` may exist. `omitted` is relative to `from`. */
  constructor(from: string, to: string, omitted: readonly Bytes[], signal: AbortSignal) {
    this.#from = from;
    this.#to = to;
    this.#omitted = new Set(omitted);
    this.#aboveOmitted = new Set(omitted.flatMap(foldersAbove));
    this.#signal = signal;
    try {
      this.#shareOut("", 0);
    } catch (error) {
      // `done` reports it, once the parts that have begun are over.
      this.#fault = error;
      this.pending.set("", new Map());
    }
  }

  /** Settles only when no `cp` is running any more. */
  async done(): Promise<void> {
    await Promise.allSettled(this.#parts);
    if (this.#fault) throw this.#fault;
    await Promise.all(this.#parts);
  }

  #shareOut(path: Bytes, depth: number): void {
    const [source, target] = [onDisk(child(bytesOf(this.#from), path)), onDisk(child(bytesOf(this.#to), path))];
    const stats = lstatSync(source);
    const entries = readdirSync(source, { encoding: "latin1", withFileTypes: true }).filter(
      ({ name }) => !this.#omitted.has(child(path, name)),
    );
    mkdirSync(target, { recursive: true });
    chmodSync(target, (stats.mode & 0o777) | 0o700);
    handOver(target, stats);
    const folders = new Set(
      entries.filter((entry) => entry.isDirectory() && this.#splitsAt(child(path, entry.name), depth + 1)),
    );
    // The reader of the copy needs a folder's ignore rules before the rest.
    const names = entries.filter((entry) => !folders.has(entry)).map(({ name }) => name);
    names.sort((one, other) => Number(other === ".gitignore") - Number(one === ".gitignore"));
    const pending = new Map<Bytes, Promise<void> | undefined>();
    this.pending.set(path, pending);
    const size = Math.max(SPLIT.names / 2, Math.ceil(names.length / SPLIT.parts));
    for (let start = 0; start < names.length; start += size) {
      const some = names.slice(start, start + size);
      const part = this.#inTurn(() => this.#cp(path, some));
      part.catch(() => {});
      this.#parts.push(part);
      for (const name of some) pending.set(name, part);
    }
    for (const { name } of folders) {
      pending.set(name, undefined);
      this.#shareOut(child(path, name), depth + 1);
    }
  }

  #splitsAt(path: Bytes, depth: number): boolean {
    if (this.#aboveOmitted.has(path)) return true;
    // A process's arguments are UTF-8.
    if (depth > SPLIT.depth || this.#splits >= SPLIT.folders || bytesOf(textOf(path)) !== path) return false;
    try {
      const isLarge = readdirSync(onDisk(child(bytesOf(this.#from), path))).length >= SPLIT.names;
      if (isLarge) this.#splits++;
      return isLarge;
    } catch (error) {
      if (errnoOf(error) === "EACCES" || errnoOf(error) === "ENOENT") return false;
      throw error;
    }
  }

  async #inTurn(work: () => Promise<void>): Promise<void> {
    if (this.#free-- <= 0) await new Promise<void>((resolve) => this.#waiting.push(resolve));
    try {
      this.#signal.throwIfAborted();
      await work();
    } finally {
      this.#free++;
      this.#waiting.shift()?.();
    }
  }

  /** The names go through `xargs`, which takes any bytes and any number of them. */
  async #cp(folder: Bytes, names: Bytes[]): Promise<void> {
    const target = `${child(this.#to, textOf(folder))}/`;
    const cp = spawn("xargs", ["-0", "sh", "-c", `exec ${CP} "$@" "$0"`, target], {
      cwd: this.#from,
      env: { PATH: SYSTEM_PATH, LC_ALL: "C" },
      stdio: ["pipe", "ignore", "pipe"],
      detached: true,
    });
    const stop = (): void => endGroup(cp);
    this.#signal.addEventListener("abort", stop);
    cp.stdin.on("error", () => {}).end(names.map((name) => `./${child(folder, name)}\0`).join(""), "latin1");
    const [said, [code]] = await Promise.all([text(cp.stderr), once(cp, "close")]).finally(() =>
      this.#signal.removeEventListener("abort", stop),
    );
    this.#signal.throwIfAborted();
    if (code === 0) return;
    const lines = said.split("\n").filter(Boolean);
    const fault =
      lines.length === 0 ? "cp was killed" : lines.find((line) => !VANISHED.test(line) && !DENIED.test(line));
    if (fault) throw copyFailure(fault);
    for (const line of lines) if (DENIED.test(line)) this.denied.push(line.replace(/^cp: /, ""));
  }
}

function copyFailure(complaint: string): Error {
  if (/No space left|quota exceeded/.test(complaint)) return Object.assign(new Error(complaint), { code: "ENOSPC" });
  return new HarnessError("unavailable", `Cannot copy the workspace: ${complaint}`);
}

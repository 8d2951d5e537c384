/**
 * Two writers would fork a log's chain, so a writer keeps a lock file beside the log. That may be in a workspace, where
 * another run's agent can replace it. So links are never followed, and the chain's integrity never depends on the lock.
 */
import { accessSync, constants, lstatSync, lutimes, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { errnoOf, invalidInput } from "../errors.js";
import { currentOwner, isGone, type Owner } from "../host/owner.js";
import { realPath } from "../host/paths.js";

/** A writer in another container or on another machine has no pid to check, so it touches its lock as a heartbeat. */
const TOUCH_MS = 3_000;
const STALE_MS = 10_000;
const MAX_LOCK_BYTES = 4_096;

/** Takes the lock, and returns the function that releases it. */
export function lockLog(file: string, runId: string): () => void {
  const path = lockPath(file);
  const take = (): void =>
    writeFileSync(path, JSON.stringify({ runId, owner: currentOwner() }), { flag: "wx", mode: 0o600 });
  try {
    take();
  } catch (error) {
    // If the folder is not writable there is no lock, and the check of the log's size detects a second writer.
    if (errnoOf(error) !== "EEXIST") return () => {};
    const writer = writerOf(file);
    if (writer) {
      throw invalidInput(
        `Run ${writer} is still writing the audit log ${file}.`,
        `Wait for it to end, or name another file. If there is no such run, remove ${path}.`,
      );
    }
    rmSync(path, { force: true });
    take();
  }
  const touching = setInterval(() => lutimes(path, new Date(), new Date(), () => {}), TOUCH_MS).unref();
  return () => {
    clearInterval(touching);
    try {
      rmSync(path);
    } catch {
      // The log is complete, whatever became of its lock.
    }
  };
}

/** The id of the live run that is writing a log, if there is one. */
export function writerOf(file: string): string | undefined {
  const path = lockPath(file);
  try {
    const lock = lstatSync(path);
    if (!lock.isFile() || lock.size > MAX_LOCK_BYTES) return undefined;
    const { runId, owner } = JSON.parse(readFileSync(path, "utf8")) as { runId: string; owner: Owner };
    const here = currentOwner();
    const visible = owner.host === here.host && owner.namespace === here.namespace;
    const gone = visible ? isGone(owner) : Date.now() - lock.mtimeMs > STALE_MS;
    return gone ? undefined : runId;
  } catch {
    return undefined;
  }
}

/** Where the lock of `file` will be. A stream has none, nor has a file in a folder that cannot be written. */
export function lockFileFor(file: string): string | undefined {
  if (isStream(file)) return undefined;
  try {
    accessSync(dirname(lockPath(file)), constants.W_OK);
  } catch (error) {
    if (errnoOf(error) !== "ENOENT") return undefined;
  }
  return lockPath(file);
}

function lockPath(file: string): string {
  return `${realPath(file)}.harness-lock`;
}

/** Written through their descriptors. Opening them fails when they are sockets, as under systemd or a Node parent. */
export const INHERITED_DESCRIPTORS = new Map([
  ["/dev/stdout", 1],
  ["/dev/stderr", 2],
]);

/** Whether `file` is a pipe or a device, from which a log cannot be read back. */
export function isStream(file: string): boolean {
  return INHERITED_DESCRIPTORS.has(file) || statSync(file, { throwIfNoEntry: false })?.isFile() === false;
}

/**
 * Narrows the scan for `diff`: the system's `find` lists the files with a later ctime several times faster than Node can.
 * It would miss a change that was made while the clock was set back. So the end of a run and `accept` scan everything, and
 * leave a note of what they found.
 */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { type Bytes, bytesOf, parentOf } from "../../host/folder.js";
import { replaceFile } from "../../host/paths.js";
import { READY_MARK } from "../baseline.js";
import { type StoredDraft, SYSTEM_PATH } from "../stored.js";

const NOTE = "touched";

/** The paths that may have changed, and the folders above them. Undefined if `find` did not get through the tree. */
export async function findHints({ folder, record }: StoredDraft): Promise<Set<Bytes> | undefined> {
  // From above the tree, so that no link in a clone's place is followed.
  const args = ["files", "-cnewer", READY_MARK, "-print0"];
  const find = spawn("find", args, { cwd: folder, env: { PATH: SYSTEM_PATH }, stdio: ["ignore", "pipe", "ignore"] });
  const [found, [code]] = await Promise.all([buffer(find.stdout), once(find, "close").catch(() => [1])]);
  if (code !== 0) return undefined;
  const top = `${bytesOf(record.tree)}/`;
  const newer = found
    .toString("latin1")
    .split("\0")
    .filter((path) => path.startsWith(top));
  const noted = existsSync(join(folder, NOTE)) ? readFileSync(join(folder, NOTE), "latin1").split("\0") : [];
  const hints = new Set<Bytes>([""]);
  for (const path of [...newer.map((one) => one.slice(top.length)), ...noted]) {
    for (let step = path; !hints.has(step); step = parentOf(step)) hints.add(step);
  }
  return hints;
}

export function noteTouched({ folder }: StoredDraft, paths: Iterable<Bytes>): void {
  replaceFile(join(folder, NOTE), [...paths].join("\0"), "latin1");
}

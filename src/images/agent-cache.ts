import { createHash } from "node:crypto";
import { chmodSync, existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { type Environment, foldersOf } from "../host/environment.js";
import { realPath } from "../host/paths.js";

/**
 * The folder of the cache that belongs to `name` and `inputs`, which `fill` makes the first time.
 * It appears whole, by a rename, or not at all. Runs that race each fill their own, and the first to finish wins.
 */
export async function cachedFolder(
  { name, inputs, env }: { name: string; inputs: string[]; env: Environment },
  fill: (folder: string) => Promise<void>,
): Promise<string> {
  const parent = realPath(join(foldersOf(env).cache, "agents"));
  const folder = join(parent, `${name}-${createHash("sha256").update(inputs.join("\0")).digest("hex").slice(0, 12)}`);
  if (existsSync(folder)) return folder;
  mkdirSync(parent, { recursive: true });
  const draft = mkdtempSync(join(parent, ".draft-"));
  try {
    await fill(draft);
    chmodSync(draft, 0o755);
    renameSync(draft, folder);
  } catch (error) {
    rmSync(draft, { recursive: true, force: true });
    if (!existsSync(folder)) throw error;
  }
  return folder;
}

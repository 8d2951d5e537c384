import { createHash, randomUUID } from "node:crypto";
import { lstatSync, readdirSync } from "node:fs";
import { join } from "node:path";

/**
 * Changes whenever a file under `root` does, commits and ignored files included. Git is not asked: in a folder that a
 * sandbox could write, it would run whatever the sandbox had configured.
 */
export function fingerprint(root: string): string {
  const hash = createHash("sha256");
  const add = (folder: string): void => {
    for (const name of readdirSync(folder).sort()) {
      const path = join(folder, name);
      const stats = lstatSync(path, { bigint: true });
      if (stats.isDirectory()) add(path);
      // Even `git status` rewrites the index.
      else if (!path.endsWith("/.git/index")) hash.update(`${path}\0${stats.size} ${stats.ino} ${stats.ctimeNs}\0`);
    }
  };
  try {
    add(root);
    return hash.digest("hex");
  } catch {
    // What cannot be read may be work.
    return randomUUID();
  }
}

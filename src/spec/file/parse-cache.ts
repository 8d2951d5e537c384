/**
 * Loading the YAML parser and warming it up takes a tenth of a short run. So the values of the files that every run
 * reads are kept with the text that they came from. They decide what a run may do, so they lie with the trust records.
 */
import { createHash } from "node:crypto";
import { join } from "node:path";
import { type Environment, foldersOf, trustFolder } from "../../host/environment.js";
import { VERSION } from "../../host/package.js";
import { readStoredJson, writePrivateFile } from "../../host/paths.js";

export type ParseCache = (path: string, text: string, parse: () => unknown) => unknown;

export function parseCacheOf(env: Environment): ParseCache {
  return (path, text, parse) => {
    const file = join(trustFolder(foldersOf(env)), "parsed", createHash("sha256").update(path).digest("hex"));
    const kept = readStoredJson<{ release: string; text: string; values: unknown }>(file);
    if (kept?.release === VERSION && kept.text === text) return kept.values;
    const values = parse();
    try {
      writePrivateFile(file, JSON.stringify({ release: VERSION, text, values }));
    } catch {
      // The run reports a state folder that it cannot write.
    }
    return values;
  };
}

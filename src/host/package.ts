import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import manifest from "../../package.json" with { type: "json" };

export const VERSION: string = manifest.version;

const MANUAL: readonly string[] = ["docs", "examples", "CHANGELOG.md"];

/** The files and folders at the top of the package that decide what it does. */
export const PACKAGE_FILES: readonly string[] = [
  "package.json",
  ...manifest.files.filter((name) => !MANUAL.includes(name)),
];

/** The path of a file that ships with the package, such as `dist/gateway.cjs` or `allowlists`. */
export function packagePath(...parts: string[]): string {
  let root = import.meta.dirname;
  while (!existsSync(join(root, "package.json")) && root !== dirname(root)) root = dirname(root);
  return join(root, ...parts);
}

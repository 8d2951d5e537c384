// Which test files `npm run test:fast` runs. It is read from each file, so there is no list or name to keep right.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { CHECKOUT } from "./lab.js";

const NEEDS_BUILD = /"(\.+\/)*dist\/[\w-]+\.c?js"/;
/** A sandbox on bubblewrap needs the build too, even when the source opens it. */
const NEEDS_LAB = /^import \{[^}]*\b(describeInLab|describe(Each|OnOne)Runtime|lacksLab|lacksBubblewrap)\b/m;
const NEEDS_GUEST = /"test\/lab\/guest"/;
const HELPER = /^import (?!type )[^;]*"(\.[^"]+)\.js";$/gm;

/** Whether the file, or a helper under `root` that it imports, needs the build or the lab. */
function needsMore(file: string, root: string, seen = new Set<string>()): boolean {
  if (seen.has(file) || !file.startsWith(`${root}/`) || !existsSync(file)) return false;
  seen.add(file);
  const text = readFileSync(file, "utf8");
  if ([NEEDS_BUILD, NEEDS_LAB, NEEDS_GUEST].some((need) => need.test(text))) return true;
  return [...text.matchAll(HELPER)].some(([, path]) => needsMore(join(dirname(file), `${path}.ts`), root, seen));
}

/** The test files that need neither the build nor the lab, relative to the checkout. */
export function fastFiles(checkout = CHECKOUT): string[] {
  const root = join(checkout, "test");
  const files = readdirSync(root, { recursive: true, encoding: "utf8" }).map((name) => join(root, name));
  return files
    .filter((file) => file.endsWith(".test.ts") && !needsMore(file, root))
    .map((file) => relative(checkout, file));
}

import { existsSync, lstatSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { CHECKOUT, say, step } from "./run.mjs";

const BUILD_INPUTS = [
  "src",
  "gateway",
  "schemas",
  "seccomp",
  "images",
  "package.json",
  "package-lock.json",
  "scripts/build.mjs",
  "scripts/build-plugins.mjs",
];

/** When a file, or anything in a folder, last changed; 0 if it is missing. */
function changedAt(name) {
  const path = join(CHECKOUT, name);
  if (!existsSync(path)) return 0;
  const stats = statSync(path);
  const entries = stats.isDirectory() ? readdirSync(path) : [];
  return Math.max(stats.mtimeMs, ...entries.map((entry) => changedAt(join(name, entry))));
}

export async function installModules({ force = false } = {}) {
  // A linked node_modules belongs to another checkout, and `npm ci` would empty it.
  if (lstatSync(join(CHECKOUT, "node_modules"), { throwIfNoEntry: false })?.isSymbolicLink()) return;
  if (!force && changedAt("node_modules/.package-lock.json") >= changedAt("package-lock.json")) return;
  say("installing node modules");
  // Under `npm install --global`, this npm would inherit the flag.
  const here = ["--global=false", "--location=project"];
  await step(["npm", "ci", ...here, "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"]);
}

async function build() {
  // The bundler's last output, so a build that failed half-way counts as missing.
  if (changedAt("dist/THIRD-PARTY-LICENSES.txt") > Math.max(...BUILD_INPUTS.map(changedAt))) return;
  say("building");
  await step([process.execPath, "scripts/build.mjs", "--no-types"]);
}

/** Installs and builds what is missing or stale. */
export async function prepareCheckout() {
  await installModules();
  await build();
}

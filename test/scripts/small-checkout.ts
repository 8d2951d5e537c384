import { cpSync } from "node:fs";
import { join } from "node:path";
import { CHECKOUT } from "../support/lab.js";
import { scratchFolder, writeFiles } from "../support/scratch.js";

const manifest = { name: "small", version: "1.0.0", dependencies: { local: "file:local" } };
export const lock = {
  lockfileVersion: 3,
  packages: { "": manifest, local: { version: "1.0.0" }, "node_modules/local": { resolved: "local", link: true } },
};

/** The real set-up scripts around a project that installs offline and builds at once. */
export function smallCheckout(folder = scratchFolder()) {
  cpSync(join(CHECKOUT, "scripts"), join(folder, "scripts"), { recursive: true });
  writeFiles(folder, {
    "package.json": JSON.stringify(manifest),
    "package-lock.json": JSON.stringify(lock),
    "local/package.json": '{ "name": "local", "version": "1.0.0" }',
    "src/deep/a.ts": "",
    "scripts/build.mjs": `import { mkdirSync, writeFileSync } from "node:fs";
      mkdirSync("dist", { recursive: true });
      writeFileSync("dist/THIRD-PARTY-LICENSES.txt", "");`,
  });
  return folder;
}

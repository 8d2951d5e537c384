// npm's `prepare`: the build, for `npm pack` and for an install from a git URL.
//
// For a git URL, npm runs `npm install` in a temporary clone and packs that. It passes --global on to that install, which
// then fetches no devDependencies, and links the clone into the global folder. This script makes up for both.
import { existsSync, mkdirSync, realpathSync, unlinkSync } from "node:fs";
import { join, sep } from "node:path";
import { installModules } from "./setup/checkout.mjs";
import { CHECKOUT, step } from "./setup/run.mjs";

/** npm would unpack the package through the link, and then delete it with the clone. */
function unlinkTemporaryClone({ npm_config_cache: cache, npm_config_global_prefix: prefix, npm_package_name: name }) {
  const isTemporary = cache && existsSync(cache) && CHECKOUT.startsWith(realpathSync(cache) + sep);
  if (!isTemporary) return;
  const installed = join(prefix, process.platform === "win32" ? "" : "lib", "node_modules", name);
  if (!existsSync(installed) || realpathSync(installed) !== CHECKOUT) return;
  unlinkSync(installed);
  mkdirSync(installed);
}

unlinkTemporaryClone(process.env);
if (!existsSync(join(CHECKOUT, "node_modules/esbuild"))) await installModules({ force: true });
await step([process.execPath, "scripts/build.mjs"]);

import { join } from "node:path";
import { HarnessError } from "../errors.js";
import { findProgram } from "../host/paths.js";
import { runTool } from "../runtimes/tool.js";
import { cachedFolder } from "./agent-cache.js";
import type { SoftwareContext } from "./context.js";
import { RESOLVE_BEFORE } from "./pins.js";

export interface PinnedPackage {
  name: string;
  version: string;
  program: string;
}

/**
 * Installs a package into the cache once, and resolves to its program. The user's own npm does it, so their
 * registry, proxy and CA apply. As in the images, only the package's own install script runs.
 */
export async function installPinned(
  { name, version, program }: PinnedPackage,
  context: SoftwareContext,
): Promise<string> {
  const spec = `${name}@${version}`;
  const entry = { name: `${program}-${version}`, inputs: [spec, process.arch, RESOLVE_BEFORE], env: context.env };
  const prefix = await cachedFolder(entry, async (draft) => {
    const npm = findProgram("npm", context.env);
    if (!npm) {
      throw new HarnessError("unavailable", `npm is needed to install ${spec}, and is not on PATH.`, {
        fix: "Install npm, or use the Docker runtime.",
      });
    }
    context.notify(`Installing ${spec} into the cache. Later runs reuse it.`);
    const steps = [
      ["install", "--global", `--prefix=${draft}`, `--before=${RESOLVE_BEFORE}`, "--ignore-scripts", spec],
      ["run", `--prefix=${join(draft, "lib/node_modules", name)}`, "--if-present", "postinstall"],
    ];
    for (const args of steps) {
      // Never in the workspace: an agent can write an .npmrc there.
      const options = { env: context.env, cwd: draft, signal: context.signal, progress: context.progress };
      if ((await runTool(npm, [...args, "--loglevel=error", "--no-update-notifier"], options)).succeeded) continue;
      throw new HarnessError("unavailable", `npm could not install ${spec}.`, {
        fix: "See its output above. Behind a company proxy, set HTTPS_PROXY and NODE_EXTRA_CA_CERTS.",
      });
    }
  });
  return join(prefix, "bin", program);
}

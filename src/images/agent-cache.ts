/** Installs agents into the user's cache, for runtimes without images. */
import { hash } from "node:crypto";
import { chmodSync, existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { HarnessError } from "../errors.js";
import { type Environment, foldersOf } from "../host/environment.js";
import { findProgram, realPath } from "../host/paths.js";
import { runTool } from "../runtimes/tool.js";
import { RESOLVE_BEFORE } from "./pins.js";
import type { SoftwareContext } from "./store.js";

interface CacheEntry {
  name: string;
  inputs: string[];
  env: Environment;
}

export function cachePath({ name, inputs, env }: CacheEntry): string {
  const digest = hash("sha256", inputs.join("\0"));
  return join(realPath(join(foldersOf(env).cache, "agents")), `${name}-${digest.slice(0, 12)}`);
}

/**
 * The folder of the cache that belongs to an entry, which `fill` makes the first time.
 * It appears whole, by a rename, or not at all. Runs that race each fill their own, and the first to finish wins.
 */
export async function cachedFolder(entry: CacheEntry, fill: (folder: string) => Promise<void>): Promise<string> {
  const folder = cachePath(entry);
  const parent = dirname(folder);
  if (existsSync(folder)) return folder;
  mkdirSync(parent, { recursive: true });
  const staging = mkdtempSync(join(parent, ".staging-"));
  try {
    await fill(staging);
    chmodSync(staging, 0o755);
    renameSync(staging, folder);
  } catch (error) {
    rmSync(staging, { recursive: true, force: true });
    if (!existsSync(folder)) throw error;
  }
  return folder;
}

interface PinnedPackage {
  name: string;
  version: string;
  program: string;
  /** Leaves out its optional packages. npm does that only in an install that is not global. */
  isLean?: boolean;
  /** Nothing published after this moment is installed. */
  before?: string;
}

/**
 * Installs a package into the cache once, and resolves to its program. The user's own npm does it, so their
 * registry, proxy and CA apply. As in the images, only the package's own install script runs.
 */
export async function installPinned(
  { name, version, program, isLean, before = RESOLVE_BEFORE }: PinnedPackage,
  context: SoftwareContext,
): Promise<string> {
  const spec = `${name}@${version}`;
  const entry = { name: `${program}-${version}`, inputs: [spec, process.arch, RESOLVE_BEFORE], env: context.env };
  const prefix = await cachedFolder(entry, async (staging) => {
    const npm = findProgram("npm", context.env);
    if (!npm) {
      throw new HarnessError("unavailable", `npm is needed to install ${spec}, and is not on PATH.`, {
        fix: "Install npm, or use the Docker runtime.",
      });
    }
    context.notify(`Installing ${spec} into the cache. Later runs reuse it.`);
    const steps = [
      [
        "install",
        isLean ? "--omit=optional" : "--global",
        `--prefix=${staging}`,
        `--before=${before}`,
        "--ignore-scripts",
        spec,
      ],
      ...(isLean
        ? []
        : [["run", `--prefix=${join(staging, "lib/node_modules", name)}`, "--if-present", "postinstall"]]),
    ];
    for (const args of steps) {
      // Never in the workspace: an agent can write an .npmrc there.
      const options = { env: context.env, cwd: staging, signal: context.signal, progress: context.progress };
      if ((await runTool(npm, [...args, "--loglevel=error", "--no-update-notifier"], options)).succeeded) continue;
      throw new HarnessError("unavailable", `npm could not install ${spec}.`, {
        fix: "See its output above. Behind a company proxy, set HTTPS_PROXY and NODE_EXTRA_CA_CERTS.",
      });
    }
  });
  return join(prefix, isLean ? "node_modules/.bin" : "bin", program);
}

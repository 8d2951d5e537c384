/** Keeps every sandbox, locked or not, from changing what later runs obey without being asked to. */
import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { invalidInput } from "../errors.js";
import { type Environment, foldersOf, trustFolder, userConfigFile } from "../host/environment.js";
import type { BindMount } from "../runtimes/plan.js";
import type { LoadedSpec } from "../spec/spec.js";
import { volumeOf } from "../spec/values.js";
import { type GuardedPath, guarded } from "../workspace/direct/guarded-paths.js";

/** A run may have other XDG variables than the user's shell, so the default places are guarded too. */
export function ownSettingsGuards(env: Environment): GuardedPath[] {
  const { home, state } = foldersOf(env);
  const usual = { HOME: home };
  const configs = [...new Set([env, usual].map(userConfigFile))];
  const folders = [
    ...configs.map(dirname),
    ...(foldersOf(usual).state === state ? [] : [trustFolder(foldersOf(usual))]),
  ];
  const linkFix = "It leads to harness's logs, and to what you trust. Point XDG_STATE_HOME at the real folder.";
  return [
    guarded(state, { guard: "hidden", kind: "unwatched", isFolder: true, named: true, linkFix }),
    ...folders.map((path) => guarded(path, { guard: "read-only", kind: "unwatched", isFolder: true, isCreated: true })),
    // The file may be a link into a repository of dotfiles.
    ...configs.filter((file) => existsSync(file)).map((file) => guarded(file, { guard: "read-only" })),
  ];
}

/** Refuses a mount whose source was swapped for a link after a trusted file was checked. `mounts` start with the workspace's. */
export function refuseMoved(spec: LoadedSpec, mounts: BindMount[]): void {
  const named = [spec.file ?? spec.workspace, ...(spec.volumes ?? []).map((volume) => volumeOf(volume).source)];
  for (const [index, { source }] of mounts.entries()) {
    if ((spec.trustedPaths?.[named[index] ?? ""] ?? source) === source) continue;
    throw invalidInput(`${named[index]} now leads to ${source}.`, "If you want this change, run `harness trust`.");
  }
}

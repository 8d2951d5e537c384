import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type Dockerode from "dockerode";
import { errnoOf, HarnessError } from "../../../errors.js";
import { type Environment, foldersOf } from "../../../host/environment.js";
import type { BindMount, Mount } from "../../plan.js";

/** `Mounts` takes any path. `Binds` splits at colons, so it is only for the options that nothing else can give. */
export function mountSettings(mounts: Mount[], env: Environment): Dockerode.HostConfig {
  const binds = mounts.map((mount): BindMount => {
    if (mount.kind === "bind") return mount;
    return { kind: "bind", source: emptySource(mount.isFolder, env), target: mount.target, readOnly: true };
  });
  // `Binds` would create it, and on Podman so would `Mounts`.
  const missing = binds.find(({ source }) => !existsSync(source));
  if (missing) throw new HarnessError("invalid-input", `Cannot mount ${missing.source}: it does not exist.`);
  return {
    Mounts: binds
      .filter(({ options }) => !options?.length)
      .map(({ source, target, readOnly }) => ({ Type: "bind", Source: source, Target: target, ReadOnly: readOnly })),
    Binds: binds.filter(({ options }) => options?.length).map(bindWithOptions),
  };
}

function bindWithOptions({ source, target, readOnly, options = [] }: BindMount): string {
  if (`${source}${target}`.includes(":")) {
    throw new HarnessError("unsupported", `Docker cannot mount ${source} with ${options}: a path has a colon.`, {
      fix: "Drop the option, or rename the folder.",
    });
  }
  return `${source}:${target}:${[readOnly ? "ro" : "rw", ...options]}`;
}

/** It lies in the state folder, which no sandbox sees, so none can fill it or swap it for a link. */
function emptySource(isFolder: boolean, env: Environment): string {
  const { state } = foldersOf(env);
  const path = join(state, isFolder ? "empty-folder" : "empty-file");
  mkdirSync(state, { recursive: true, mode: 0o700 });
  try {
    if (isFolder) mkdirSync(path, { mode: 0o555 });
    else writeFileSync(path, "", { mode: 0o444, flag: "wx" });
  } catch (error) {
    if (errnoOf(error) !== "EEXIST") throw error;
  }
  return path;
}

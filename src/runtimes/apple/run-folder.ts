import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { type Environment, foldersOf } from "../../host/environment.js";
import { currentOwner, isGone } from "../../host/owner.js";
import { isWithin } from "../../host/paths.js";
import { type Mount, type Plan, SANDBOX_HOME, SANDBOX_USER, type SandboxFile } from "../plan.js";
import { runTool } from "../tool.js";
import type { Volume } from "./run-arguments.js";

/**
 * A run's private folder on the Mac. `container` cannot copy into a sandbox before it starts, so the home and the
 * plan's files are made here and mounted. It also records the owning process, for `prune`.
 */
export class RunFolder {
  readonly runId: string;
  readonly #path: string;
  readonly #home: string;

  constructor(env: Environment, runId: string) {
    this.runId = runId;
    this.#path = join(runFoldersRoot(env), runId);
    this.#home = join(this.#path, "home");
  }

  static abandoned(env: Environment): RunFolder[] {
    const runIds = existsSync(runFoldersRoot(env)) ? readdirSync(runFoldersRoot(env)) : [];
    return runIds.map((runId) => new RunFolder(env, runId)).filter((folder) => folder.#isAbandoned());
  }

  /** Fills the folder, and returns all that the sandbox mounts, in order. */
  prepare({ user, files, mounts, links = [] }: Plan): Volume[] {
    mkdirSync(this.#home, { recursive: true, mode: 0o700 });
    this.write("owner.json", JSON.stringify(currentOwner()));
    const volumes = mounts.map((mount, index) => this.#volumeFor(mount, index));
    // No link can be put into the image, so the folder is mounted again, with all its guards.
    const again = links.flatMap((link) =>
      volumes
        .filter(({ target }) => isWithin(link.target, target))
        .map((volume) => ({ ...volume, target: join(link.path, relative(link.target, volume.target)) })),
    );
    return [
      { source: this.#home, target: SANDBOX_HOME, readOnly: false },
      ...[passwdFor(user), ...files].flatMap((file) => this.#place(file)),
      ...volumes,
      ...again,
    ];
  }

  write(name: string, content: string | Uint8Array, mode = 0o600): string {
    const path = join(this.#path, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content, { mode });
    return path;
  }

  async remove(): Promise<void> {
    // Some tools, such as Go, leave read-only folders. chmod -R does not follow the links that it finds.
    await runTool("/bin/chmod", ["-R", "u+rwX", this.#path], { env: {} });
    rmSync(this.#path, { recursive: true, force: true });
  }

  #place({ path, content, mode = 0o644 }: SandboxFile): Volume[] {
    if (!isWithin(SANDBOX_HOME, path)) {
      return [{ source: this.write(join("files", path), content, mode), target: path, readOnly: false }];
    }
    this.write(join("home", relative(SANDBOX_HOME, path)), content, mode);
    return [];
  }

  #volumeFor(mount: Mount, index: number): Volume {
    const { target } = mount;
    // Otherwise the guest creates the mount's parent folders as root, and the user cannot write in them.
    if (isWithin(SANDBOX_HOME, dirname(target))) {
      mkdirSync(join(this.#home, relative(SANDBOX_HOME, dirname(target))), { recursive: true });
    }
    if (mount.kind === "bind") return { source: mount.source, target, readOnly: mount.readOnly };
    const source = join(this.#path, `empty-${index}`);
    if (mount.isFolder) mkdirSync(source);
    else writeFileSync(source, "");
    return { source, target, readOnly: true };
  }

  #isAbandoned(): boolean {
    try {
      return isGone(JSON.parse(readFileSync(join(this.#path, "owner.json"), "utf8")));
    } catch {
      return false;
    }
  }
}

function runFoldersRoot(env: Environment): string {
  return join(foldersOf(env).cache, "apple");
}

function passwdFor({ uid, gid }: Plan["user"]): SandboxFile {
  const lines = [`${SANDBOX_USER}:x:${uid}:${gid}::${SANDBOX_HOME}:/bin/sh`, "root:x:0:0::/root:/bin/sh"];
  return { path: "/etc/passwd", content: `${lines.join("\n")}\n` };
}

// A user with a git identity and a repository, and git in every runtime's sandbox.
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { Machine, type MachineOptions } from "../support/machine.js";
import { outputOf, type Running } from "../support/process.js";
import { writeFiles } from "../support/scratch.js";

export const LOCKED = ["--egress", "allowed.test"];

export class GitUser extends Machine {
  /** A program that git on this machine must never run. It leaves `planted-ran` in the home folder. */
  readonly payload = `touch ${join(this.home, "planted-ran")}`;

  constructor(options: MachineOptions) {
    super(options);
    writeFiles(this.home, {
      ".gitconfig": `[user]\nname = Ada Lovelace\nemail = ada@example.com\n[init]\ndefaultBranch = main\n[protocol "file"]\nallow = always\n`,
      ".config/git/ignore": "*.mine\n",
    });
    this.write({});
    // The lab's image has no git.
    const libraries = execFileSync("ldd", ["/usr/bin/git"], { encoding: "utf8" }).match(/\/\S*lib(pcre|z\.)\S*/g) ?? [];
    const mounts = ["/usr/bin/git", ...libraries].flatMap((file) => ["-v", `${file}:${file}:ro`]);
    if (options.runtime === "docker") this.runArgs.push(...mounts);
  }

  /** Runs a script on this machine, as its user. */
  sh(script: string): Promise<string> {
    return outputOf(["sh", "-ec", script], this.spawnOptions());
  }

  get ranPayload(): boolean {
    return existsSync(join(this.home, "planted-ran"));
  }

  /** Resolves once the sandbox is up. Its script goes on at each line of input that it reads. */
  async begin(flags: string[], script: string): Promise<Running> {
    const running = this.start([...this.runArgs, ...flags, "--", "sh", "-c", `echo ready; read _; ${script}`]);
    await running.waitFor("ready\n");
    return running;
  }
}

export const COMMIT_ALL = "git init -q; git add -A; git commit -q --allow-empty -m first";

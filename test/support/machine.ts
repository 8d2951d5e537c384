// A new user of the built CLI: an empty home, a workspace and a clean environment.
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { readJsonLines } from "./json-lines.js";
import { CHECKOUT, insideLab, LAB_IMAGE, LAB_USER, labFile, underGvisor } from "./lab.js";
import type { RuntimeName } from "./needs.js";
import { type Result, type Running, type RunOptions, run, start } from "./process.js";
import { type Files, scratchFolder, writeFiles } from "./scratch.js";

export interface MachineOptions {
  runtime?: RuntimeName;
  /** Runs the CLI as the lab's ordinary user, not as root. */
  ordinaryUser?: boolean;
  /** Only CLIs under the same host name take a dead run's things for abandoned, and remove them. Needs root. */
  hostName?: string;
  /** The text of /etc/harness/policy.yaml, as only this machine's CLI sees it. Needs root. */
  policy?: string;
  /** Written into the workspace. */
  files?: Files;
  env?: NodeJS.ProcessEnv;
}

/** No variable moves the policy, so it is mounted in a namespace. An overlay supplies the mount point and changes nothing. */
const MOUNT_POLICY = `mount -t overlay overlay -o "lowerdir=$0/etc:/etc" "$0/etc"
  for path in $(findmnt -rn -o TARGET | grep ^/etc/ | sort -u); do mount --bind "$path" "$0$path"; done
  mount --rbind "$0/etc" /etc
  mount --bind "$0/policy" /etc/harness
  exec "$@"`;

/** The checkout may lie in a home that the ordinary user cannot enter, so that user gets a copy of the package. */
export function copyPackage(target: string): string {
  const { files } = JSON.parse(readFileSync(join(CHECKOUT, "package.json"), "utf8"));
  for (const name of ["package.json", ...files].filter((file) => existsSync(join(CHECKOUT, file)))) {
    cpSync(join(CHECKOUT, name), join(target, name), { recursive: true });
  }
  return target;
}

export class Machine {
  readonly #root = scratchFolder();
  readonly #user: { uid?: number; gid?: number };
  readonly home = join(this.#root, "home");
  readonly workspace = join(this.#root, "work");
  readonly runsFolder = join(this.home, ".local/state/harness/runs");
  /** With the option `policy`, the file that the CLI sees as /etc/harness/policy.yaml. */
  readonly policyFile = join(this.#root, "policy/policy.yaml");
  /** Put before any command, it gives that command the same view of /etc. */
  readonly underPolicy: string[] = [];
  readonly env: NodeJS.ProcessEnv;
  /** The command that starts the CLI. */
  readonly cli: string[];
  /** `harness run` with the image that this runtime needs: `machine.harness([...machine.runArgs, "--", "true"])`. */
  readonly runArgs: string[];

  constructor({ runtime, ordinaryUser = false, hostName, policy, files = {}, env }: MachineOptions = {}) {
    const node = ordinaryUser ? labFile("bin/node") : process.execPath;
    this.#user = ordinaryUser ? LAB_USER : {};
    this.cli = [node, join(ordinaryUser ? copyPackage(join(this.#root, "package")) : CHECKOUT, "dist/cli.cjs")];
    if (hostName) this.cli.unshift("unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', hostName);
    if (policy !== undefined) {
      writeFiles(this.#root, { "policy/policy.yaml": policy, "etc/harness/policy.yaml": "" });
      this.underPolicy = ["unshare", "--mount", "sh", "-ec", MOUNT_POLICY, this.#root];
      this.cli.unshift(...this.underPolicy);
    }
    const isolation = underGvisor ? ["--isolation", "gvisor"] : [];
    this.runArgs = runtime === "docker" ? ["run", "--image", LAB_IMAGE, ...isolation] : ["run"];
    this.env = {
      PATH: `${dirname(node)}:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin`,
      HOME: this.home,
      XDG_STATE_HOME: join(this.home, ".local/state"),
      XDG_DATA_HOME: join(this.home, ".local/share"),
      XDG_CONFIG_HOME: join(this.home, ".config"),
      XDG_CACHE_HOME: join(this.home, ".cache"),
      // Without the lab there is no engine: a test must never find the developer's own.
      DOCKER_HOST: `unix://${insideLab ? labFile("docker.sock") : join(this.#root, "no-engine.sock")}`,
      HARNESS_BASE_IMAGE: LAB_IMAGE,
      ...(insideLab && { NODE_EXTRA_CA_CERTS: labFile("ca.pem") }),
      ...(runtime && { HARNESS_CONTAINER_RUNTIME: runtime }),
      ...env,
    };
    for (const folder of [this.home, this.workspace]) mkdirSync(folder);
    this.write(files);
  }

  /** Writes files into the workspace, as this machine's user. */
  write(files: Files): void {
    writeFiles(this.workspace, files);
    if (this.#user.uid) execFileSync("chown", ["-R", `${this.#user.uid}:${this.#user.gid}`, this.#root]);
  }

  read(file: string): string {
    return readFileSync(join(this.workspace, file), "utf8");
  }

  /** The options that run any command as this user, in the workspace. */
  spawnOptions(options: RunOptions = {}): RunOptions {
    return { cwd: this.workspace, ...this.#user, ...options, env: { ...this.env, ...options.env } };
  }

  /** Runs the CLI to its end. */
  harness(args: string[], options?: RunOptions): Promise<Result> {
    return run([...this.cli, ...args], this.spawnOptions(options));
  }

  /** Starts the CLI with its stdin left open. */
  start(args: string[], options?: RunOptions): Running {
    return start([...this.cli, ...args], this.spawnOptions(options));
  }

  /** `harness run FLAGS -- sh -c SCRIPT`. */
  sandbox(flags: string[], script: string, options?: RunOptions): Promise<Result> {
    return this.harness([...this.runArgs, ...flags, "--", "sh", "-c", script], options);
  }

  /** Oldest first. */
  runIds(): string[] {
    const born = (id: string) => statSync(join(this.runsFolder, id)).birthtimeMs;
    return existsSync(this.runsFolder) ? readdirSync(this.runsFolder).sort((a, b) => born(a) - born(b)) : [];
  }

  lastRunId(): string {
    const id = this.runIds().at(-1);
    if (!id) throw new Error("no run has started on this machine");
    return id;
  }

  /** The audit records of a run, so far. */
  auditLog(runId = this.lastRunId()) {
    return readJsonLines(join(this.runsFolder, runId, "audit.jsonl"));
  }

  decisions(runId?: string) {
    return this.auditLog(runId).filter((record) => record.type === "decision");
  }
}

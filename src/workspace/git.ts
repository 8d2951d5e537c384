/**
 * Runs the host's git, in one of two places: the user's own repository, or a bare one that harness has written.
 * Never in a draft, whose configuration, hooks and attributes can all name a command.
 */

import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import { HarnessError } from "../errors.js";
import type { Environment } from "../host/environment.js";
import type { Bytes } from "../host/folder.js";
import { findProgram } from "../host/paths.js";
import { complaintOf } from "../runtimes/tool.js";
import type { ObjectFormat } from "./git-objects.js";

/** Set when harness is called from a git hook. They would turn git on another repository than the one meant. */
const REPOSITORY_VARIABLES = /^GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|NAMESPACE|\w*OBJECT_DIRECTOR\w+)$/;

/** A relative hooks path in the user's configuration would run a repository's own scripts. */
export const NO_HOOKS = ["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"];

export function withoutRepository(env: Environment): Environment {
  return Object.fromEntries(Object.entries(env).filter(([name]) => !REPOSITORY_VARIABLES.test(name)));
}

export interface GitOptions {
  /** A number is an open file. */
  input?: Bytes | number;
  env?: Environment;
}

export class Git {
  readonly #cwd: string;
  readonly #env: Environment;

  private constructor(cwd: string, env: Environment) {
    this.#cwd = cwd;
    this.#env = env;
  }

  static isInstalled(env: Environment): boolean {
    return findProgram("git", env) !== undefined;
  }

  /** With the user's own settings. */
  static ofUser(folder: string, env: Environment): Git {
    return new Git(folder, withoutRepository(env));
  }

  /** Makes `folder` a bare repository. None of the user's settings apply in it. */
  static bare(folder: string, env: Environment, hash: ObjectFormat = "sha1"): Git {
    for (const name of ["objects/info", "objects/pack", "refs/heads"])
      mkdirSync(join(folder, name), { recursive: true });
    const format = hash === "sha1" ? "" : `repositoryformatversion = 1\n[extensions]\nobjectformat = ${hash}\n`;
    writeFileSync(join(folder, "HEAD"), "ref: refs/heads/none\n");
    writeFileSync(join(folder, "config"), `[core]\nbare = true\n${format}`);
    return new Git(folder, { PATH: env.PATH, GIT_DIR: folder, GIT_CONFIG_NOSYSTEM: "1", GIT_ATTR_NOSYSTEM: "1" });
  }

  /** Resolves to what it prints. Rejects if it fails. */
  async run(args: string[], options?: GitOptions): Promise<Bytes> {
    const { output, done } = this.#start(args, options);
    const [printed, failure] = await Promise.all([buffer(output), done]);
    if (failure) throw failure;
    return printed.toString("latin1");
  }

  /** One line of answer, or undefined for a failure. */
  async ask(args: string[], options?: GitOptions): Promise<Bytes | undefined> {
    const { output, done } = this.#start(args, options);
    const [printed, failure] = await Promise.all([buffer(output), done]);
    return failure ? undefined : printed.toString("latin1").replace(/\n$/, "");
  }

  /** For commands that take `-z`. */
  async list(args: string[], options?: GitOptions): Promise<Bytes[]> {
    return (await this.run(args, options)).split("\0").slice(0, -1);
  }

  async *stream(args: string[]): AsyncGenerator<Buffer> {
    const { output, done } = this.#start(args);
    yield* output;
    const failure = await done;
    if (failure) throw failure;
  }

  #start(args: string[], { input, env }: GitOptions = {}): { output: Readable; done: Promise<Error | undefined> } {
    const program = findProgram("git", this.#env);
    if (!program) throw new HarnessError("unavailable", "This needs git on this machine.", { fix: "Install git." });
    const git: ChildProcess = spawn(program, [...NO_HOOKS, ...args], {
      cwd: this.#cwd,
      env: { ...this.#env, ...env },
      stdio: [typeof input === "string" ? "pipe" : (input ?? "ignore"), "pipe", "pipe"],
    });
    // If git stops reading, its exit code says why.
    if (typeof input === "string") git.stdin?.on("error", () => {}).end(input, "latin1");
    const done = Promise.all([text(git.stderr as Readable), once(git, "close")]).then(
      ([stderr, [code]]) =>
        code === 0
          ? undefined
          : new HarnessError("unavailable", `git failed: ${complaintOf({ succeeded: false, stdout: "", stderr })}`),
      (error: Error) => error,
    );
    return { output: git.stdout as Readable, done };
  }
}

/** Asks the host's git about a repository whose settings a sandbox may have written, so that none of them runs. */
import { execFile } from "node:child_process";
import { delimiter } from "node:path";
import type { Environment } from "../host/environment.js";
import { findProgram, isWithin, realPath } from "../host/paths.js";

const TIME_LIMIT_MS = 10_000;
const MAX_BYTES = 256_000_000;

/** Only these: they compare no file of the working tree, so they run no filter. */
type Query = ["config" | "ls-files" | "log" | "diff-tree", ...string[]];

export interface GitPlace {
  /** A real path. No program in it is taken for git. */
  workspace: string;
  env: Environment;
}

/** Resolves to the NUL-separated fields of the answer, or to undefined if git is missing or fails. */
export function askGit({ workspace, env }: GitPlace, query: Query, cwd = workspace): Promise<string[] | undefined> {
  const trusted = (env.PATH ?? "").split(delimiter).filter((folder) => !isWithin(workspace, realPath(folder)));
  const git = findProgram("git", { PATH: trusted.join(delimiter) });
  if (!git) return Promise.resolve(undefined);
  const kept = Object.entries(env).filter(([name]) => /^(HOME|XDG_CONFIG_HOME|GIT_CONFIG_\w+)$/.test(name));
  // A partial clone would fetch what it lacks, through a command of the repository's choosing.
  const offline = { GIT_NO_LAZY_FETCH: "1", GIT_ALLOW_PROTOCOL: "none", PATH: trusted.join(delimiter) };
  const args = ["--no-pager", "-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null", ...query];
  const options = { cwd, env: { ...Object.fromEntries(kept), ...offline }, timeout: TIME_LIMIT_MS };
  return new Promise<string[] | undefined>((resolve) => {
    execFile(git, args, { ...options, maxBuffer: MAX_BYTES }, (error, stdout) =>
      resolve(error ? undefined : stdout.split("\0").slice(0, -1)),
    );
  }).catch(() => undefined);
}

/** Lays the flags of `harness` and `harness run` over the user's and the project's defaults. The library has none. */
import { dirname, relative, resolve } from "node:path";
import { invalidInput } from "../errors.js";
import { type Environment, userConfigFile } from "../host/environment.js";
import { entryAt, realPath } from "../host/paths.js";
import { decodeText } from "../host/text-file.js";
import type { HostOptions, Run } from "../run/options.js";
import type { RunSpec } from "../spec/spec.js";
import { findProject, type Project, trustedInOtherWorktree } from "../workflow/trust/store.js";
import { readSmallFile } from "../workspace/git-config.js";

/** `useDefaults` is false after `--no-defaults`. */
export async function startWithDefaults(flags: RunSpec, options: HostOptions, useDefaults = true): Promise<Run> {
  const { cwd = process.cwd(), env = process.env, onNotice = () => {} } = options;
  const { trusted, untrusted } = useDefaults ? projectAt(cwd, env) : ({} as Project);
  if (flags.file !== undefined && isWorkflowFile(resolve(cwd, flags.file))) {
    onNotice(`Here -f only mounts ${flags.file}, and reads no settings. To run it: harness apply -f ${flags.file}`);
  } else if (untrusted) onNotice(untrustedNotice(untrusted, cwd));
  if (trusted && dirname(trusted.file) !== realPath(cwd)) {
    onNotice(`The settings and the workspace are those of ${relative(realPath(cwd), trusted.file)}.`);
  }
  // Without a file, a run loads no parser.
  if (!trusted && !(useDefaults && entryAt(userConfigFile(env)))) {
    return (await import("../run/run.js")).startHostedRun(flags, options);
  }
  return (await import("../workflow/apply.js")).startRunOverDefaults(flags, trusted, options);
}

/** Someone who has locked a project expects no open network in its new worktree, so there a notice is not enough. */
export function projectAt(cwd: string, env: Environment): Project {
  const project = findProject(cwd, env);
  const other = project.untrusted && trustedInOtherWorktree(project.untrusted, env);
  if (!other) return project;
  throw invalidInput(
    `You trust ${other}, but not yet ${project.untrusted}, in this worktree.`,
    "Run `harness trust` here, or go without it with --no-defaults.",
  );
}

export function untrustedNotice(file: string, cwd: string): string {
  return `${relative(realPath(cwd), file)} is not trusted, so its settings are not used. To use them: harness trust`;
}

function isWorkflowFile(path: string): boolean {
  const bytes = /\.ya?ml$/i.test(path) && readSmallFile(path);
  return !!bytes && /apiVersion\W+harness\//i.test(decodeText(bytes));
}

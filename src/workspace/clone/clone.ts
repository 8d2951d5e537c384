/** Clones with the user's own git, so their logins, proxies and URL rewrites apply and the sandbox needs none. */
import { HarnessError } from "../../errors.js";
import type { Environment } from "../../host/environment.js";
import { findProgram } from "../../host/paths.js";
import { printableLines } from "../../host/quoting.js";
import type { Repository } from "../../runtimes/plan.js";
import { runTool, type ToolResult } from "../../runtimes/tool.js";
import { NO_HOOKS, withoutRepository } from "../git.js";

type Git = (...args: string[]) => Promise<ToolResult>;

const LOGIN_HELPER = `!f() { printf 'username=%s\\npassword=%s\\n' "$HARNESS_GIT_USERNAME" "$HARNESS_GIT_PASSWORD"; }; f`;

/** Fills the empty `folder`, and returns the commit that is checked out. */
export async function clone(
  source: Repository,
  folder: string,
  env: Environment,
  signal: AbortSignal,
): Promise<string> {
  const git = gitIn(folder, source, env, signal);
  // Without --no-local, the clone of a folder shares its object files, and the sandbox could rewrite the original's.
  const options = ["--quiet", "--no-local", "--no-checkout", "--no-recurse-submodules", "--origin=origin"];
  const cloned = await git("clone", ...options, "--", source.repo, ".");
  if (!cloned.succeeded) throw failure(`clone ${source.repo}`, cloned);
  const { commit, checkout } = await findRef(git, source);
  const checkedOut = await git("checkout", "--quiet", "--force", "--no-recurse-submodules", ...checkout, "--");
  if (!checkedOut.succeeded) throw failure(`check out ${commit}`, checkedOut);
  return commit;
}

/** Asks whether a clone would find the ref. */
export async function findOnRemote(
  source: Repository,
  env: Environment,
  signal?: AbortSignal,
): Promise<{ status: "ok" | "warning"; detail: string }> {
  const { repo, ref = "HEAD" } = source;
  // The current folder may be a repository whose configuration a sandbox wrote.
  const listed = await gitIn("/", source, env, signal)("ls-remote", "--", repo, ref);
  if (!listed.succeeded) throw failure(`reach ${repo}`, listed);
  if (listed.stdout !== "") return { status: "ok", detail: `${repo} has ${ref}` };
  if (!/^[\da-f]{4,64}$/i.test(ref)) throw missingRef(repo, ref);
  return { status: "warning", detail: `${repo} answers. Only a clone can tell whether it has the commit ${ref}.` };
}

async function findRef(git: Git, { repo, ref = "HEAD" }: Repository): Promise<{ commit: string; checkout: string[] }> {
  const commitOf = async (name: string): Promise<string> =>
    (await git("rev-parse", "--quiet", "--verify", `${name}^{commit}`)).stdout.trim();
  const branch = ref.replace(/^refs\/heads\//, "");
  const remoteBranch = `refs/remotes/origin/${branch}`;
  // A branch or tag that is named like a commit must not stand in for it.
  const isCommit = /^([\da-f]{40}|[\da-f]{64})$/i.test(ref);
  const tip = ref === "HEAD" || isCommit ? "" : await commitOf(remoteBranch);
  if (tip) return { commit: tip, checkout: ["-B", branch, "--track", remoteBranch] };
  let commit = await commitOf(ref);
  // A pull request's head is on no branch, so the clone did not bring it.
  if (!commit && (await git("fetch", "--quiet", "--", "origin", ref)).succeeded) commit = await commitOf("FETCH_HEAD");
  if (commit) return { commit, checkout: ref === "HEAD" ? ["HEAD"] : ["--detach", commit] };
  throw missingRef(repo, ref);
}

function missingRef(repo: string, ref: string): HarnessError {
  const missing = ref === "HEAD" ? "default branch" : `branch, tag or commit "${ref}"`;
  return new HarnessError("not-found", `${repo} has no ${missing}.`, { fix: "Check spec.source.ref." });
}

function gitIn(cwd: string, { repo, login }: Repository, userEnv: Environment, signal?: AbortSignal): Git {
  const program = findProgram("git", userEnv);
  if (!program)
    throw new HarnessError("unavailable", "spec.source needs git on this machine.", { fix: "Install git." });
  const env = {
    ...withoutRepository(userEnv),
    GIT_TERMINAL_PROMPT: "0",
    HARNESS_GIT_USERNAME: login?.username,
    HARNESS_GIT_PASSWORD: login?.password,
  };
  // The login is in no argument and no file, goes to one host, and is not offered to the user's helpers to store.
  const settings = login
    ? ["-c", "credential.helper=", "-c", `credential.${new URL(repo).origin}.helper=${LOGIN_HELPER}`]
    : [];
  return (...args) => runTool(program, [...NO_HOOKS, ...settings, ...args], { cwd, env, signal, detached: true });
}

function failure(action: string, { stderr }: ToolResult): HarnessError {
  const complaint = stderr.trim().split(/\r?\n/).filter(Boolean).slice(0, 4).join("\n");
  // The user's own URL rewrites can put a token into what git prints.
  const shown = printableLines(complaint.replace(/(?<=:\/\/)[^/\s]*@/g, "").slice(0, 1000));
  return new HarnessError("unavailable", `Cannot ${action}. git says:\n${shown}`, {
    fix: "Check spec.source, and that `git clone` of it works here without asking for a password.",
  });
}

/**
 * Finds the work that removing a checkout would lose. The sandbox could write the clone's configuration, hooks and
 * index, and git would run what they name. So git gets a repository of our own, which links only to the clone's refs
 * and objects.
 */
import { mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { plural } from "../../audit/wording.js";
import type { Environment } from "../../host/environment.js";
import { findProgram } from "../../host/paths.js";
import { runToolWithin } from "../../runtimes/tool.js";
import type { Checkout } from "./checkouts.js";

/** A named pipe in the place of a ref would make git wait for ever. */
const TIME_LIMIT_MS = 20_000;
const SHA256_CONFIG = "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n";

/** As in "2 commits that no remote has and 1 uncommitted change". Undefined if there is none. */
export async function unsavedWork(checkout: Checkout, env: Environment): Promise<string | undefined> {
  const record = checkout.read();
  const clone = record && join(checkout.files, record.path);
  try {
    const { commits = 0, changes = 0 } = record && clone ? await countWork(clone, record.commit, env) : {};
    const others = countFiles(checkout.files, clone);
    const parts = [
      commits > 0 && `${plural(commits, "commit")} that no remote has`,
      changes > 0 && plural(changes, "uncommitted change"),
      others > 0 && `${plural(others, "file")} outside git`,
    ];
    return new Intl.ListFormat("en").format(parts.filter((part) => part !== false)) || undefined;
  } catch {
    return "files that could not be checked for unsaved work";
  }
}

async function countWork(
  clone: string,
  base: string,
  userEnv: Environment,
): Promise<{ commits?: number; changes?: number }> {
  const own = mkdtempSync(join(tmpdir(), "harness-git-"));
  // The user's own configuration is left out too, since the clone's .gitattributes could call on its filters.
  const env = { GIT_DIR: own, GIT_WORK_TREE: clone, GIT_CONFIG_NOSYSTEM: "1", GIT_NO_REPLACE_OBJECTS: "1" };
  const options = { cwd: clone, env, detached: true };
  const git = async (...args: string[]): Promise<string> => {
    const { succeeded, stdout, stderr } = await runToolWithin(
      TIME_LIMIT_MS,
      findProgram("git", userEnv) ?? "",
      args,
      options,
    );
    if (succeeded) return stdout;
    throw new Error(stderr);
  };
  try {
    writeFileSync(join(own, "HEAD"), "ref: refs/heads/unused\n");
    writeFileSync(join(own, "config"), base.length === 64 ? SHA256_CONFIG : "");
    for (const name of ["objects", "refs", "packed-refs"]) symlinkSync(join(clone, ".git", name), join(own, name));
    symlinkSync(join(clone, ".git", "HEAD"), join(own, "CLONE_HEAD"));
    // The brackets make it a pattern, which may match nothing.
    const tips = ["CLONE_HEAD", "--branches", "--glob=refs/stas[h]"];
    const commits = await git("rev-list", "--count", ...tips, "--not", "--remotes", base, "--");
    await git("read-tree", "CLONE_HEAD");
    // Unlike `git status`, this starts no git in a submodule, which has a configuration of its own.
    const paths = await git("ls-files", "-z", "--modified", "--others", "--exclude-standard");
    return { commits: Number(commits), changes: paths.split("\0").length - 1 };
  } finally {
    rmSync(own, { recursive: true, force: true });
  }
}

function countFiles(folder: string, except: string | undefined): number {
  if (folder === except) return 0;
  const entries = readdirSync(folder, { withFileTypes: true });
  return entries.reduce(
    (sum, entry) => sum + (entry.isDirectory() ? countFiles(join(folder, entry.name), except) : 1),
    0,
  );
}

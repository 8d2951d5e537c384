// Repositories on a git host in the lab. A test judges a push by their refs.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { CHECKOUT, labFile, onInternet } from "../support/lab.js";
import { start } from "../support/process.js";
import { scratchFolder } from "../support/scratch.js";

export const TOKEN = "ghp_theRealTokenOfTheUser0123456789";
export const AUTHOR = {
  ...{ GIT_AUTHOR_NAME: "A", GIT_AUTHOR_EMAIL: "a@example.com" },
  ...{ GIT_COMMITTER_NAME: "A", GIT_COMMITTER_EMAIL: "a@example.com" },
};

/** Each has one commit, on the branches `main` and `agent/old`. */
export function createRepositories(names: string[]) {
  const root = scratchFolder();
  const git = (name: string, ...args: string[]) => {
    const env = { PATH: process.env.PATH, ...AUTHOR, GIT_DIR: join(root, `${name}.git`) };
    return execFileSync("git", args, { env, encoding: "utf8", input: "" }).trim();
  };
  for (const name of names) {
    git(name, "init", "--quiet", "--bare", "--initial-branch=main", join(root, `${name}.git`));
    git(name, "config", "receive.advertisePushOptions", "true");
    const commit = git(name, "commit-tree", "-m", "first", git(name, "mktree"));
    for (const branch of ["main", "agent/old"]) git(name, "update-ref", `refs/heads/${branch}`, commit);
  }
  /** Each ref, with the subject of its commit. */
  const refsOf = (name: string) => git(name, "for-each-ref", "--format=%(refname) %(subject)").split("\n");
  return { root, git, refsOf };
}

export async function startGitHost(names: string[]) {
  const repositories = createRepositories(names);
  const program = join(CHECKOUT, "test/lab/git-server.mjs");
  const server = start(onInternet([process.execPath, program, repositories.root, TOKEN, labFile("")]));
  const host = `spare.test:${(await server.waitFor(/port (\d+)\./))[1]}`;
  return {
    ...repositories,
    host,
    /** The flags that give a run the token, which must be in its environment. */
    login: ["--secret", `TOKEN@${host}`, "--gateway-ca", labFile("ca.pem")],
    requests: () => server.output.stdout.trim().split("\n").slice(1),
    [Symbol.asyncDispose]: server[Symbol.asyncDispose],
  };
}

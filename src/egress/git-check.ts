/** What `harness check` says of a target that `--git` limits. */
import { notListed, readOnly, routeGitRequest } from "../../gateway/policy/git-request.js";
import { describeAccess, repositoriesOf } from "../../gateway/policy/git-rule.js";
import { entryFor, type Reason, type Target } from "../../gateway/policy/index.js";
import type { GitConfig } from "../../gateway/protocol/filters.js";

interface GitVerdict {
  method?: string;
  path?: string;
  decision: "allow" | "deny";
  reason: Reason;
  why: string;
}

const DEPENDS_ON_BODY = {
  push: "if it is to branches that --git names",
  "lfs-batch": "for downloads, and for uploads if --git names branches",
  "new-pull-request": "if it is from a branch that --git names",
  graphql: "for queries that start at an allowed repository, and for the run's own pull requests",
};

/** Without `method`, a path on a git host is a repository to fetch, or `REPO:BRANCH` to push to. */
export function judgeGit(git: GitConfig, target: Target, method = "", path = ""): GitVerdict | undefined {
  const entry = entryFor(target.host, target.port);
  if (!git.hosts.includes(entry)) return undefined;
  if (!method && path.length <= 1 && git.grants?.includes(entry)) return allowed("only for what --git allows");
  const repositories = repositoriesOf(git.rules);
  const isGitHost = repositories.some((repository) => repository.target.host === target.host);
  if (!method && isGitHost && !path.includes("/info/")) return judgeRepository(git, target, path);
  const request = { method: method.toUpperCase() || "GET", path: path.startsWith("/") ? path : `/${path}` };
  const route = routeGitRequest(repositories, target, request.method, request.path);
  const shown = { ...request, path: request.path.replace(/\?.*/s, "") };
  if ("reason" in route) return { ...shown, decision: "deny", ...route };
  return { ...shown, ...allowed(route.kind === "read" ? "--git allows it" : `only ${DEPENDS_ON_BODY[route.kind]}`) };
}

function judgeRepository(git: GitConfig, target: Target, path: string): GitVerdict {
  const [, name = "", branch] = /^(.*?)\/?(?::(.*))?$/s.exec(path) ?? [];
  const repositories = repositoriesOf(git.rules);
  const route = routeGitRequest(repositories, target, "POST", `${name}/git-upload-pack`);
  const shown = { method: branch === undefined ? "fetch" : "push", path };
  const repository = "reason" in route ? undefined : route.repository;
  if (!repository) return { ...shown, decision: "deny", ...notListed(repositories) };
  const why = `--git allows ${describeAccess(repository)}`;
  if (branch === undefined || repository.mayPush(branch)) return { ...shown, ...allowed(why) };
  const refusal = repository.globs.length > 0 ? { reason: "ref-not-listed" as const, why } : readOnly(repository);
  return { ...shown, decision: "deny", ...refusal };
}

function allowed(why: string): GitVerdict {
  return { decision: "allow", reason: "listed", why };
}

/** What `harness check` says of a target that `--git`, a budget or `--cooldown` covers. */
import { CooldownRule } from "../../gateway/policy/cooldown-rule.js";
import { notListed, readOnly, routeGitRequest } from "../../gateway/policy/git-request.js";
import { describeAccess, repositoriesOf } from "../../gateway/policy/git-rule.js";
import { entryFor, explainRefusal, parseRule, type Reason, type Target } from "../../gateway/policy/index.js";
import { routeModelRequest } from "../../gateway/policy/model-request.js";
import { onPort, RuleIndex } from "../../gateway/policy/policy.js";
import { type RegistryRequest, RegistryRouter } from "../../gateway/policy/registry-request.js";
import type { BudgetConfig, CooldownConfig, GitConfig } from "../../gateway/protocol/filters.js";

/** It is laid over the allowlist's verdict, so what it leaves out stays as the allowlist decided. */
interface FilterVerdict {
  method?: string;
  path?: string;
  decision?: "allow" | "deny";
  reason?: Reason;
  why: string;
}

const DEPENDS_ON_BODY = {
  push: "if it is to branches that --git names",
  "lfs-batch": "for downloads, and for uploads if --git names branches",
  "new-pull-request": "if it is from a branch that --git names",
  graphql: "for queries that start at an allowed repository, and for the run's own pull requests",
};

/** Without `method`, a path on a git host is a repository to fetch, or `REPO:BRANCH` to push to. */
export function judgeGit(git: GitConfig, target: Target, method = "", path = ""): FilterVerdict | undefined {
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

function judgeRepository(git: GitConfig, target: Target, path: string): FilterVerdict {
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

function allowed(why: string): FilterVerdict {
  return { decision: "allow", reason: "listed", why };
}

const COUNTED = "counted towards the budget, and refused once that is spent";

/** Nothing, unless the target is metered. */
export function judgeBudget(
  { hosts }: BudgetConfig,
  target: Target,
  method = "",
  path = "",
): FilterVerdict | undefined {
  if (!onPort(new RuleIndex(hosts.map((entry) => parseRule(entry))).forTarget(target), target.port)) return undefined;
  if (!method) return { why: `its model calls are ${COUNTED}` };
  const route = routeModelRequest(method.toUpperCase(), path || "/");
  const shown = { method: method.toUpperCase(), path: path.replace(/\?.*/s, "") || "/" };
  if (route.kind !== "refused")
    return { ...shown, why: route.kind === "free" ? "it costs nothing" : `it is ${COUNTED}` };
  return { ...shown, decision: "deny", reason: route.reason, why: explainRefusal({ ...target, ...route }).why };
}

/** Without the network, it cannot know a release's age. */
export function judgeCooldown(
  config: CooldownConfig,
  written: Omit<RegistryRequest, "method"> & { method?: string },
): FilterVerdict | undefined {
  const router = new RegistryRouter(config.registries);
  if (!router.covers(written.target)) return undefined;
  const limit = `at least ${config.duration} old`;
  if (!written.method && written.path.length <= 1) return { why: `read-only, and only for releases ${limit}` };

  const path = written.path.startsWith("/") ? written.path : `/${written.path}`;
  const request = { ...written, method: written.method?.toUpperCase() ?? "GET", path };
  const shown = { method: request.method, path: path.replace(/\?.*/s, "") };
  const routes = router.route(request);
  const route = typeof routes === "string" ? routes : (routes[0] ?? "unknown-registry-path");
  if (typeof route === "string") {
    return { ...shown, decision: "deny", reason: route, why: explainRefusal({ host: "", reason: route }).why };
  }
  if (route.kind === "query") return { ...shown, why: "it carries no package" };
  if (new CooldownRule(config).excepts(route)) return { ...shown, why: `--cooldown-except names ${route.name}` };
  if (route.kind === "index") return { ...shown, why: `with only the releases of ${route.name} that are ${limit}` };
  return { ...shown, why: `only if ${route.name} ${route.version} is ${limit}` };
}

/** What `--git` makes of a request's host, method and path. The filter then reads the bodies that need reading. */
import { describeAccess, GITHUB, isOnGitHub, type Repository } from "./git-rule.js";
import { normalisePath } from "./request-rule.js";
import { entryFor } from "./rule.js";
import type { Reason } from "./spec.js";
import type { Target } from "./target.js";

export const GITHUB_API = `api.${GITHUB}`;

/** Where GitHub keeps LFS objects. Only the addresses that its batch API hands out are allowed there. */
const GITHUB_LFS = [`lfs.${GITHUB}`, "github-cloud.githubusercontent.com", "github-cloud.s3.amazonaws.com"];
/** Other ways to write to GitHub, which stay shut whatever the allowlist or a secret says. */
const GITHUB_SHUT = ["uploads", "gist", "www", "ssh"].map((name) => `${name}.${GITHUB}`);
/** API paths that describe the token or the service, and no repository. */
const GITHUB_GENERAL = ["/", "/user", "/rate_limit", "/meta"];

export type GitRoute =
  | { kind: "read"; repository?: Repository }
  | { kind: "graphql"; repository?: undefined }
  | { kind: "push" | "lfs-batch" | "new-pull-request"; repository: Repository };

export interface GitRefusal {
  reason: Reason;
  why: string;
}

/** Keyed by the method and what follows the repository's path. */
const ENDPOINTS = new Map<string, { kind: "read" | "push" | "lfs-batch"; needsPush?: true }>([
  ["GET /info/refs?service=git-upload-pack", { kind: "read" }],
  ["POST /git-upload-pack", { kind: "read" }],
  ["GET /info/refs?service=git-receive-pack", { kind: "read", needsPush: true }],
  ["POST /git-receive-pack", { kind: "push", needsPush: true }],
  ["POST /info/lfs/objects/batch", { kind: "lfs-batch" }],
  ["GET /info/lfs/locks", { kind: "read" }],
  ["POST /info/lfs/locks/verify", { kind: "read" }],
]);

/** The hosts that the rules limit, and those of them that they allow. */
export function gitScopeOf(repositories: Repository[]): { hosts: string[]; grants: string[] } {
  const onGitHub = repositories.some(isOnGitHub);
  const named = repositories.map(({ target }) => entryFor(target.host, target.port));
  const grants = [...new Set([...named, ...(onGitHub ? [GITHUB_API, ...GITHUB_LFS] : [])])];
  return { hosts: [...new Set([...grants, ...(onGitHub ? GITHUB_SHUT : [])])], grants };
}

/** For a target in the rules' scope. `url` is the path as the client wrote it, with its query. */
export function routeGitRequest(
  repositories: Repository[],
  target: Target,
  method: string,
  url: string,
): GitRoute | GitRefusal {
  const onGitHub = repositories.filter(isOnGitHub);
  if (target.host === GITHUB_API && onGitHub.length > 0) return routeApiRequest(onGitHub, method, url);
  const here = repositories.filter((each) => each.target.host === target.host && each.target.port === target.port);
  if (here.length === 0) return notAllowed(`of ${target.host}, only the files of an allowed LFS transfer are reached`);
  let named: Repository | undefined;
  for (const repository of here) {
    const rest = after(`/${repository.path}`, url, isOnGitHub(repository))?.replace(/^\.git/, "");
    if (!rest?.startsWith("/")) continue;
    named = repository;
    const endpoint = ENDPOINTS.get(`${method} ${rest.replace(/^(\/info\/lfs\/locks)\?.*/s, "$1")}`);
    if (endpoint?.needsPush && repository.globs.length === 0) return readOnly(repository);
    if (endpoint) return { kind: endpoint.kind, repository };
  }
  return named ? notAllowed(`${named.name} is reached only by git's smart HTTP and by LFS`) : notListed(here);
}

function routeApiRequest(repositories: Repository[], method: string, url: string): GitRoute | GitRefusal {
  if (method === "POST" && url === "/graphql") return { kind: "graphql" };
  const [path = ""] = url.split("?", 1);
  const reads = method === "GET" || method === "HEAD";
  if (reads && GITHUB_GENERAL.includes(path)) return { kind: "read" };
  // The name of a branch or a file may hold an encoded slash.
  if (normalisePath(path.replace(/%2f/gi, "/")) === undefined) {
    return { reason: "ambiguous-path", why: "servers differ on how they read such a path" };
  }
  for (const repository of repositories) {
    const rest = after(`/repos/${repository.path}`, url, true);
    if (rest === undefined || !/^(?:[/?]|$)/.test(rest)) continue;
    if (reads) return { kind: "read", repository };
    if (repository.globs.length === 0) return readOnly(repository);
    if (method === "POST" && rest === "/pulls") return { kind: "new-pull-request", repository };
    return notAllowed("of GitHub's REST API, --git allows only reading and opening a pull request");
  }
  return notListed(repositories);
}

function after(prefix: string, url: string, ignoresCase: boolean): string | undefined {
  const start = url.slice(0, prefix.length);
  return (ignoresCase ? start.toLowerCase() : start) === prefix ? url.slice(prefix.length) : undefined;
}

export function notListed(repositories: Repository[]): GitRefusal {
  const allowed = repositories.map((repository) => `${repository.name} (${describeAccess(repository)})`);
  return { reason: "repository-not-listed", why: `--git allows only ${allowed.join(", ")}` };
}

export function readOnly({ name }: Repository): GitRefusal {
  const why = `${name} is read-only; the user can allow pushes with --git ${name}:BRANCH-GLOB`;
  return { reason: "ref-not-listed", why };
}

export function notAllowed(why: string): GitRefusal {
  return { reason: "operation-not-allowed", why };
}

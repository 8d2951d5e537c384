/**
 * Limits a git host to the repositories and branches of `--git`. A token usually reaches much more, so every request
 * to such a host is refused unless it is known here. docs/git.md lists what passes.
 */
import { GITHUB_API, notAllowed, routeGitRequest } from "../policy/git-request.js";
import { isOnGitHub, type Repository, repositoriesOf } from "../policy/git-rule.js";
import { refusalMessage } from "../policy/index.js";
import type { GitConfig } from "../protocol/filters.js";
import { asRefusal } from "./body.js";
import {
  covering,
  type FilterRefusal,
  type FilterRequest,
  type FilterResult,
  type FilterServices,
  type HttpFilter,
} from "./filter.js";
import { GitHubApi } from "./git/github.js";
import { LFS_TYPE, LfsTransfers } from "./git/lfs.js";
import { checkPush } from "./git/push.js";

export function createFilter(config: GitConfig, services: FilterServices): HttpFilter {
  const repositories = repositoriesOf(config.rules);
  const github = new GitHubApi(repositories.filter(isOnGitHub), services);
  const lfs = new LfsTransfers();
  const apiReads = new WeakMap<FilterRequest, Repository>();

  async function check(request: FilterRequest): Promise<FilterResult> {
    if (request.isWebSocket) return notAllowed("--git allows no WebSocket");
    if (lfs.isOffered(request)) return undefined;
    const route = routeGitRequest(repositories, request.target, request.method, request.path);
    if ("reason" in route) return route;
    if (route.repository) request.note({ repository: route.repository.name });
    switch (route.kind) {
      case "read":
        if (route.repository && request.target.host === GITHUB_API) apiReads.set(request, route.repository);
        return undefined;
      case "push":
        return checkPush(request, route.repository);
      case "lfs-batch":
        return lfs.checkBatch(request, route.repository);
      case "new-pull-request":
        return github.checkNewPullRequest(request, route.repository);
      case "graphql":
        return github.checkGraphql(request);
    }
  }

  return {
    covers: covering(config.hosts),
    async request(request) {
      const refusal = await check(request).catch(asRefusal);
      return refusal && { answer: answerFor(request, refusal), ...refusal };
    },
    async response(response, request) {
      const [repository, link] = [apiReads.get(request), response.headers.get("link")];
      // GitHub links to further pages by the repository's number, which no rule names.
      if (repository && link) {
        response.headers.set("Link", link.replace(/(?<=\.com)\/repositories\/\d+/g, `/repos/${repository.path}`));
      }
      await lfs.readOffers(response, request);
      return undefined;
    },
  };
}

/** gh and git-lfs show the `message` of a JSON error. git shows the usual plain text. */
function answerFor({ target, path }: FilterRequest, refusal: FilterRefusal): FilterRefusal["answer"] {
  const type = target.host === GITHUB_API ? "application/json" : path.includes("/info/lfs/") && LFS_TYPE;
  const body = JSON.stringify({ message: refusalMessage(refusal) });
  return type ? { status: 403, type, body } : undefined;
}

/** Which filters a gateway has, and in what order. */
import type { Policy } from "../policy/index.js";
import type { GatewayConfig } from "../protocol/config.js";
import type { FilterConfigs } from "../protocol/filters.js";
import { canDecode } from "./body.js";
import type { FilterServices, HttpFilter } from "./filter.js";
import { requestRulesFilter } from "./request-rules.js";
import { secretsFilter } from "./secrets.js";

type CreateFilter<Config> = (config: Config, services: FilterServices) => HttpFilter | Promise<HttpFilter>;
type Loader<Config> = () => Promise<{ createFilter: CreateFilter<Config> }>;

/** One line for each key of `FilterConfigs`. A filter's code is loaded only if it is configured. */
export const OPTIONAL: { [Name in keyof Required<FilterConfigs>]: Loader<NonNullable<FilterConfigs[Name]>> } = {
  git: () => import("./git.js"),
  cooldown: () => import("./cooldown.js"),
  budget: () => import("./budget.js"),
};

export interface Filters {
  /** A request passes these in order, and its response in reverse. */
  all: HttpFilter[];
  /** Those that a filter's own request passes. */
  forSideRequests: HttpFilter[];
}

/** Secrets come last, so that no other filter sees one, in a request or in a response's head. */
export async function loadFilters(
  config: GatewayConfig,
  policy: () => Policy,
  services: FilterServices,
): Promise<Filters> {
  const optional: HttpFilter[] = [];
  for (const [name, settings] of Object.entries(config.filters ?? {})) {
    if (settings === undefined) continue;
    const load = (OPTIONAL as Record<string, Loader<never> | undefined>)[name];
    if (!load) throw new Error(`this gateway has no filter named ${name}`);
    const filter = await (await load()).createFilter(settings as never, services);
    optional.push(groundRules(filter), filter);
  }
  const secrets = secretsFilter(config.secrets, config.policy);
  return { all: [requestRulesFilter(policy), ...optional, secrets], forSideRequests: [secrets] };
}

/** What every optional filter relies on: the server acts on the request as written, and uses a known encoding. */
function groundRules(filter: HttpFilter): HttpFilter {
  return {
    covers: (target) => filter.covers(target),
    request({ headers }) {
      if (headers.hasOverride) {
        return { reason: "malformed", why: "a header asks the server to act on another method, path or host" };
      }
      if (!filter.response) return undefined;
      const offered = (headers.get("accept-encoding") ?? "").toLowerCase().split(/\s*,\s*/);
      const readable = offered.filter((item) => canDecode(item.replace(/\s*;.*/, "")));
      headers.set("Accept-Encoding", readable.join(", ") || "identity");
      return undefined;
    },
  };
}

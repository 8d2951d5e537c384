/** What `harness check` says of a target that `--cooldown` covers. Without the network, it cannot know a release's age. */
import { CooldownRule } from "../../gateway/policy/cooldown-rule.js";
import { explainRefusal, type Reason } from "../../gateway/policy/index.js";
import { type RegistryRequest, RegistryRouter } from "../../gateway/policy/registry-request.js";
import type { CooldownConfig } from "../../gateway/protocol/filters.js";

interface CooldownVerdict {
  method?: string;
  path?: string;
  decision?: "deny";
  reason?: Reason;
  why: string;
}

export function judgeCooldown(
  config: CooldownConfig,
  written: Omit<RegistryRequest, "method"> & { method?: string },
): CooldownVerdict | undefined {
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

/** The settings of the optional filters in `gateway/filters/`. They are plain JSON and hold no secret. */
import type { Registry } from "../policy/registry-request.js";
import type { PolicySpec } from "../policy/spec.js";
import type { Price, UsageLimits } from "./usage.js";

export interface FilterScope {
  /** Canonical allowlist entries, each for one port. Every request to these passes the filter. */
  hosts: string[];
  /** Those of `hosts` that the filter also allows. The others are reached only if the allowlist says so. */
  grants?: string[];
}

export interface GitConfig extends FilterScope {
  /** In canonical form, such as `github.com/acme/app:agent/*`. */
  rules: string[];
}

export interface CooldownConfig extends FilterScope {
  /** As the user wrote it, for messages. */
  duration: string;
  minimumAgeMs: number;
  /** The values of `--cooldown-except`, in canonical form. */
  except: string[];
  registries: Registry[];
}

export interface BudgetConfig extends FilterScope, UsageLimits {
  /** The user's own, which beat the price data. */
  prices: Price[];
}

/** One optional key for each filter. Its value extends `FilterScope`. */
export type FilterConfigs = {
  git?: GitConfig;
  cooldown?: CooldownConfig;
  budget?: BudgetConfig;
};

export function scopesOf(filters: FilterConfigs = {}): FilterScope[] {
  return Object.values<FilterScope | undefined>(filters).filter((scope) => scope !== undefined);
}

/** The policy that a gateway enforces: the allowlist, and what its filters cover and grant. */
export function policyWithFilters({ policy, filters }: { policy: PolicySpec; filters?: FilterConfigs }): PolicySpec {
  const scopes = scopesOf(filters);
  if (scopes.length === 0) return policy;
  return {
    ...policy,
    filtered: scopes.flatMap(({ hosts }) => hosts),
    granted: scopes.flatMap(({ grants = [] }) => grants),
  };
}

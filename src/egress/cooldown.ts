/** From `--cooldown` and `--cooldown-except` to the gateway's settings, and the words that explain them. */
import { ECOSYSTEMS, type Ecosystem, parseException } from "../../gateway/policy/cooldown-rule.js";
import {
  compilePolicy,
  decide,
  entryFor,
  HTTP_PORT,
  isLoopback,
  MACHINE_HOST,
  type PolicySpec,
  parseRule,
  TLS_PORT,
} from "../../gateway/policy/index.js";
import { decodePath, originOf, type Registry, RegistryRouter } from "../../gateway/policy/registry-request.js";
import type { CooldownConfig } from "../../gateway/protocol/filters.js";
import { invalidInput } from "../errors.js";
import { asInputError, splitEntries, targetOfUrl } from "./entries.js";
import type { ListContext } from "./list.js";
import { findPreset } from "./presets.js";
import { configuredIndexes } from "./registry-config.js";

export interface CooldownRequest {
  cooldown?: Pick<CooldownConfig, "duration" | "minimumAgeMs">;
  cooldownExcept?: string[];
}

/** What `plan` and `check` show. */
export interface CooldownView extends Pick<CooldownConfig, "duration" | "except"> {
  /** Those that the run can reach. */
  registries: Registry[];
}

/** In a preset's file, the registry's hosts stand above the comment that starts like this. */
const END_OF_REGISTRY = /^# --cooldown /m;
/** Where the index lies on a preset's first host. Each host of the npm preset has its own. */
const INDEX_FOLDERS: Partial<Record<Ecosystem, string>> = { pypi: "/simple/", crates: "/" };

/**
 * Covers every known registry, allowed or not, because a learning run or `harness allow` may reach one later.
 * One on a host of `--git` is left out: that filter already refuses every package there, and this one would refuse git.
 */
export function readCooldown(
  { cooldown, cooldownExcept = [] }: CooldownRequest,
  { env, variables, registries: mirrors = [] }: ListContext,
  gitHosts: string[] = [],
): { config?: CooldownConfig; files: string[] } {
  if (cooldown === undefined) {
    if (cooldownExcept.length === 0) return { files: [] };
    throw invalidInput("--cooldown-except needs --cooldown.", "Add a length of time, as in --cooldown 7d.");
  }
  const { indexes, files } = configuredIndexes(env, variables);
  const own = [...mirrors, ...indexes]
    .flatMap(({ ecosystem, url }) => registryAt(ecosystem, url))
    .filter((registry) => !registry.hosts.every((entry) => gitHosts.includes(entry)));
  const all = [...own, ...ECOSYSTEMS.map(ofPreset)];
  const registries = [...new Map(all.map((each) => [`${each.ecosystem} ${each.index}`, each])).values()];
  const hosts = [...new Set(registries.flatMap((registry) => registry.hosts))];
  const except = [...new Set(cooldownExcept.map(readException))];
  return { config: { ...cooldown, hosts, except, registries }, files };
}

function readException(text: string): string {
  try {
    return parseException(text).text;
  } catch (error) {
    throw asInputError(error, { text, line: 1 }, "--cooldown-except value");
  }
}

function ofPreset(ecosystem: Ecosystem): Registry {
  const [above = ""] = (findPreset(ecosystem)?.text ?? "").split(END_OF_REGISTRY, 1);
  const entries = splitEntries(above).map(({ text }) => text);
  const folder = INDEX_FOLDERS[ecosystem];
  const hosts = entries.flatMap((entry) => [entry, `${entry}:${HTTP_PORT}`]).map((entry) => parseRule(entry).text);
  return { ecosystem, hosts, index: folder && `https://${entries[0]}${folder}` };
}

/** Leaves out a login in the URL. An address that no sandbox could reach needs no cover. */
function registryAt(ecosystem: Ecosystem, text: string): Registry[] {
  const named = targetOfUrl(text);
  if (!named) return [];
  const url = new URL(text);
  const isSecure = url.protocol === "https:";
  const target = isLoopback(named.host) ? { ...named, host: MACHINE_HOST, isAddress: false } : named;
  const folder = `${url.pathname}/`.replace(/\/+/g, "/");
  const index = originOf({ target, isSecure }) + (decodePath(folder) ? folder : "/");
  return [{ ecosystem, hosts: [entryFor(target.host, target.port)], index }];
}

function registriesInUse({ registries }: CooldownConfig, spec: PolicySpec): Registry[] {
  const policy = compilePolicy(spec);
  const listed = policy.rules.filter(({ effect }) => effect === "allow");
  return registries.filter((registry) => {
    const router = new RegistryRouter([registry]);
    return [...registry.hosts.map(parseRule), ...listed].some(({ host, port = TLS_PORT, kind }) => {
      const target = { host, port, isAddress: kind === "cidr" };
      return !host.includes("/") && router.covers(target) && decide(policy, target).allowed;
    });
  });
}

export function cooldownWarnings(
  config: CooldownConfig | undefined,
  spec: PolicySpec,
  setupRules: string[] = [],
): string[] {
  if (!config) return [];
  const rules = [...spec.rules, ...setupRules];
  const warnings: string[] = [];
  if (spec.mode === "learn") {
    warnings.push("--cooldown covers only the registries that it knows, and this run can reach any other mirror.");
  } else if (spec.mode === "enforce" && registriesInUse(config, { ...spec, rules }).length === 0) {
    warnings.push(
      "--cooldown allows no host by itself, and no registry is allowed. Add --egress preset:npm, preset:pypi or preset:crates.",
    );
  }
  const uncovered = ["go", "maven", "rubygems", "apt"].filter((name) =>
    findPreset(name)?.rules.every((rule) => rules.includes(rule)),
  );
  if (uncovered.length > 0) {
    warnings.push(`--cooldown does not apply to ${uncovered.map((name) => `preset:${name}`).join(", ")}.`);
  }
  return warnings;
}

export function viewCooldown(
  config: CooldownConfig | undefined,
  spec: PolicySpec,
  setupRules: string[] = [],
): CooldownView | undefined {
  if (!config) return undefined;
  const registries = registriesInUse(config, { ...spec, rules: [...spec.rules, ...setupRules] });
  return { duration: config.duration, except: config.except, registries };
}

/** The rule, then each registry that it holds for. */
export function describeCooldown(view: CooldownView | undefined): string[] {
  if (!view) return [];
  const { duration, except, registries } = view;
  return [
    `no release younger than ${duration}${except.length > 0 ? `, except ${except.join(", ")}` : ""}`,
    ...registries.map(({ ecosystem, hosts, index }) => {
      const place = index ?? hosts.filter((entry) => !entry.endsWith(`:${HTTP_PORT}`)).join(", ");
      return `${ecosystem} is read-only at ${place}`;
    }),
  ];
}

/** An agent that is not told would take a missing version for a fault, and try to work around it. */
export function cooldownInstructions(config: CooldownConfig | undefined): string | undefined {
  return (
    config &&
    `In this sandbox, npm, PyPI and crates releases younger than ${config.duration} are missing or shown as yanked, ` +
      "and cannot be installed. Use an older version, or ask the user to run with --cooldown-except PACKAGE."
  );
}

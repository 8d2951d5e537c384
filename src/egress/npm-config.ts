/**
 * The registries in the user's own npm configuration. A project's .npmrc is never read: an agent can write it,
 * and would widen its next run.
 */

import { existsSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import { entryFor, isLoopback, MACHINE_HOST } from "../../gateway/policy/index.js";
import { type Environment, foldersOf } from "../host/environment.js";
import { expandHome } from "../host/paths.js";
import { printable } from "../host/quoting.js";
import { readTextFile } from "../host/text-file.js";
import { targetOfUrl } from "./entries.js";

export interface NpmRegistries {
  rules: string[];
  file: string | undefined;
  warnings: string[];
}

type Setting = [key: string, value: string];

const REGISTRY_KEY = /^(?:@[^:\s]+:)?registry$/;
const SETTING = /^[ \t]*([^\s=;#]+)[ \t]*=[ \t]*["']?([^\s"';#]+)/gm;

/** `npm run` and `npx` export the project's .npmrc as variables, so under them the variables cannot be trusted. */
const isUnderNpm = (env: Environment): boolean => env.npm_execpath !== undefined;

export function npmRegistrySettings(env: Environment): { settings: Setting[]; file: string | undefined } {
  const variables = new Map(isUnderNpm(env) ? [] : settingsInVariables(env));
  const file = userNpmrc(variables.get("userconfig"), foldersOf(env).home);
  const settings = new Map([...(file ? settingsInFile(file, env) : []), ...variables]);
  return { settings: [...settings].filter(([key]) => REGISTRY_KEY.test(key)), file };
}

export function npmRegistries(env: Environment): NpmRegistries {
  const { settings, file } = npmRegistrySettings(env);
  const found: NpmRegistries = { rules: [], file, warnings: [] };
  const leaveOut = (key: string, cause: string): number =>
    found.warnings.push(`preset:npm leaves out the setting ${printable(key)}: ${cause}.`);
  for (const [key, value] of settings) {
    const target = targetOfUrl(value);
    if (!target) leaveOut(key, "it is not an http or https URL");
    else if (isLoopback(target.host)) leaveOut(key, `to reach it, list ${entryFor(MACHINE_HOST, target.port)}`);
    else found.rules.push(entryFor(target.host, target.port));
  }
  const exported = isUnderNpm(env) ? targetOfUrl(env.npm_config_registry ?? "") : undefined;
  if (exported && !found.rules.includes(entryFor(exported.host, exported.port))) {
    leaveOut("npm_config_registry", "under npx or npm run it may come from the workspace");
  }
  return found;
}

function userNpmrc(named: string | undefined, home: string): string | undefined {
  const expanded = named && expandHome(named, home);
  const path = expanded && isAbsolute(expanded) ? expanded : join(home, ".npmrc");
  return existsSync(path) ? path : undefined;
}

function settingsInVariables(env: Environment): Setting[] {
  return Object.entries(env).flatMap(([name, value]): Setting[] =>
    value && /^npm_config_/i.test(name) ? [[name.slice("npm_config_".length).toLowerCase(), value]] : [],
  );
}

function settingsInFile(file: string, env: Environment): Setting[] {
  const [topLevel = ""] = readTextFile(file, "npm configuration").split(/^[ \t]*\[/m, 1);
  const expand = (value: string): string =>
    value.replace(/\$\{(\w+)\??\}/g, (reference, name: string) => env[name] ?? reference);
  return [...topLevel.matchAll(SETTING)].map(([, key = "", value = ""]) => [key, expand(value)]);
}

/**
 * The package indexes in the user's own configuration, for `--cooldown` to cover. Finding one allows nothing. A project's
 * files are never read: an agent can write them, and so choose where the dates come from.
 */
import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Ecosystem } from "../../gateway/policy/cooldown-rule.js";
import { configHome, type Environment, foldersOf } from "../host/environment.js";
import { readTextFile } from "../host/text-file.js";
import type { RegistryIndex } from "./list.js";
import { npmRegistrySettings } from "./npm-config.js";

export interface ConfiguredIndexes {
  indexes: RegistryIndex[];
  /** Every file that was read. */
  files: string[];
}

interface PackageManager {
  ecosystem: Ecosystem;
  variables?: RegExp;
  files: (string | undefined)[];
  /** Finds the settings in a file that hold an index's URL. */
  settings: RegExp;
}

const URLS = /https?:\/\/[^\s"',\]]+/gi;

function packageManagers(env: Environment): PackageManager[] {
  const { home } = foldersOf(env);
  const config = configHome(env);
  const cargo = env.CARGO_HOME || join(home, ".cargo");
  const pipFolders = ["/etc", "/etc/xdg/pip", join(home, ".pip"), join(config, "pip")];
  return [
    {
      ecosystem: "npm",
      variables: /^YARN_(?:REGISTRY|NPM_REGISTRY_SERVER)$/,
      files: [join(home, ".yarnrc"), join(home, ".yarnrc.yml")],
      settings: /^[ \t]*"?(?:(?:@[^:\s]+:)?registry|npmRegistryServer)\b.*/gm,
    },
    {
      ecosystem: "pypi",
      variables: /^(?:(?:PIP|UV)_(?:EXTRA_)?INDEX_URL|UV_(?:DEFAULT_)?INDEX)$/,
      files: [
        ...[...pipFolders, join(home, "Library/Application Support/pip")].map((folder) => join(folder, "pip.conf")),
        env.PIP_CONFIG_FILE,
      ],
      // A value goes on in the indented lines that follow.
      settings: /^[ \t]*(?:extra[-_])?index[-_]url[ \t]*[=:].*(?:\s*\n[ \t]+https?:.*)*/gim,
    },
    {
      ecosystem: "pypi",
      files: ["/etc/uv/uv.toml", join(config, "uv/uv.toml"), env.UV_CONFIG_FILE],
      settings: /(?<![\w-])(?:(?:extra-)?index-)?url[ \t]*=[ \t]*(?:\[[^\]]*|["'][^"'\n]*)/g,
    },
    {
      ecosystem: "crates",
      variables: /^CARGO_REGISTRIES_\w+_INDEX$/,
      files: [join(cargo, "config.toml"), join(cargo, "config")],
      settings: /sparse\+[^\s"']+/g,
    },
  ];
}

/** `variables` are those that the user gives the sandbox. */
export function configuredIndexes(env: Environment, variables: Environment): ConfiguredIndexes {
  const npm = npmRegistrySettings(env);
  const found: ConfiguredIndexes = { indexes: [], files: npm.file ? [npm.file] : [] };
  const add = (ecosystem: Ecosystem, text = ""): void => {
    for (const url of text.match(URLS) ?? []) found.indexes.push({ ecosystem, url });
  };
  for (const [, value] of npm.settings) add("npm", value);
  for (const [name, value] of Object.entries(variables)) {
    if (/^npm_config_(?:@[^:]+:)?registry$/i.test(name)) add("npm", value);
  }
  for (const { ecosystem, variables: names, files, settings } of packageManagers(env)) {
    for (const [name, value = ""] of [...Object.entries(env), ...Object.entries(variables)]) {
      // Without sparse+, a Cargo index is a git repository.
      if (names?.test(name) && (ecosystem !== "crates" || value.startsWith("sparse+"))) add(ecosystem, value);
    }
    for (const file of files) {
      if (!file || file === "/dev/null" || !existsSync(file)) continue;
      found.files.push(file);
      const text = readTextFile(file, "package manager's configuration").replace(/^[ \t]*[#;].*/gm, "");
      add(ecosystem, text.match(settings)?.join(" "));
    }
  }
  return found;
}

/**
 * The one place that hands settings to git in the sandbox. They stand in for git's system file, so `git config`, the
 * repository's own settings and a mounted `~/.gitconfig` all win over them.
 */
import { existsSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import { parseRule } from "../../gateway/policy/index.js";
import type { Secret } from "../../gateway/protocol/config.js";
import { configHome, type Environment, foldersOf } from "../host/environment.js";
import { expandHome } from "../host/paths.js";
import type { SandboxFile } from "../runtimes/plan.js";
import { askGit, type GitPlace } from "./ask-git.js";
import { type Config, formatSettings, type GitSetting, readConfig, readSmallFile } from "./git-config.js";

/** What is taken from the user's own settings. A repository's are not, as a sandbox may have written them. */
export interface UserGit {
  config: Config;
  identity: GitSetting[];
  ignoreFile: string;
  ignores: string;
}

export interface GitSeed {
  files: SandboxFile[];
  /** For every program of the sandbox. */
  env: Record<string, string>;
}

const FOLDER = "/etc/harness/git";
const SETTINGS = `${FOLDER}/config`;
const ATTRIBUTES = `${FOLDER}/attributes`;
/** The user's name and ignore patterns have files of their own, so that a shared Kubernetes manifest can leave them out. */
export const PERSONAL_GIT_FILES = { identity: `${FOLDER}/identity`, ignores: `${FOLDER}/ignore` };

const IDENTITY_KEY = /^(user|author|committer)\.(name|email)$/;
const IDENTITY_VARIABLES = ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"];

export async function readUserGit(place: GitPlace): Promise<UserGit> {
  const { env } = place;
  const { home } = foldersOf(env);
  const folder = join(configHome(env), "git");
  const global = env.GIT_CONFIG_GLOBAL ? [env.GIT_CONFIG_GLOBAL] : [join(folder, "config"), join(home, ".gitconfig")];
  const system = env.GIT_CONFIG_NOSYSTEM ? [] : [env.GIT_CONFIG_SYSTEM ?? "/etc/gitconfig"];
  const config = readConfig([...system, ...global], home);
  const conditionAt = config.entries.findIndex(({ key }) => key.startsWith("includeif."));
  // Only git can tell which conditions hold. Without its answer, what follows the first one is left out.
  const certain = config.entries.slice(0, conditionAt < 0 ? undefined : conditionAt);
  const asked = conditionAt < 0 ? undefined : await askUserSettings(place);
  const settings = new Map(asked ?? certain.map(({ key, value }) => [key, value]));
  const ignoreFile = expandHome(settings.get("core.excludesfile") ?? join(folder, "ignore"), home);
  return {
    config,
    identity: identityOf(settings, env),
    ignoreFile,
    ignores: (isAbsolute(ignoreFile) && readSmallFile(ignoreFile)?.toString()) || "",
  };
}

export function readRemotes(workspace: string, home: string): string[] {
  const { entries } = readConfig([join(workspace, ".git/config")], home);
  return entries.filter(({ key }) => /^(remote|submodule)\..+\.(push)?url$/.test(key)).map(({ value }) => value);
}

async function askUserSettings(place: GitPlace): Promise<GitSetting[] | undefined> {
  const cwd = existsSync(place.workspace) ? place.workspace : "/";
  const fields = await askGit(place, ["config", "--list", "--show-scope", "-z"], cwd);
  return fields?.flatMap((field, index): GitSetting[] => {
    const [key = "", ...lines] = field.split("\n");
    return index % 2 === 1 && /^(system|global)$/.test(fields[index - 1] ?? "") ? [[key, lines.join("\n")]] : [];
  });
}

function identityOf(settings: Map<string, string>, env: Environment): GitSetting[] {
  const all: GitSetting[] = [
    ["user.email", env.EMAIL ?? ""],
    ...settings,
    ...IDENTITY_VARIABLES.map((name): GitSetting => [name.slice(4).toLowerCase().replace("_", "."), env[name] ?? ""]),
  ];
  return [...new Map(all.filter(([key, value]) => IDENTITY_KEY.test(key) && value !== ""))];
}

/** Git asks the helper for a password, and gets the placeholder. Set-up has no such variable, and so gets nothing. */
export function credentialHelpers(secrets: readonly Secret[]): GitSetting[] {
  return secrets.flatMap(({ name, hosts }) =>
    hosts.flatMap(urlsOf).flatMap((url): GitSetting[] => [
      // A name in the remote's URL wins over this one. GitHub and GitLab take any.
      [`credential.${url}.username`, "x-access-token"],
      [`credential.${url}.helper`, `!f() { test "$1" != get || printf '%s\\n' \${${name}:+"password=$${name}"}; }; f`],
    ]),
  );
}

/** In git's patterns a `*` stands for one whole label, and nothing stands for a range of addresses. */
function urlsOf(entry: string): string[] {
  const { kind, host, port } = parseRule(entry);
  if (host.includes("/")) return [];
  const name = host.includes(":") ? `[${host}]` : host.replace(/^\./, "").replace(/[^.]*\*[^.]*/g, "*");
  const prefixes = kind === "suffix" || host.startsWith(".") ? ["", "*.", "*.*.", "*.*.*."] : [""];
  return prefixes.map((prefix) => `https://${prefix}${name}:${port}`);
}

/** Git would commit the empty file that covers a hidden one. This filter gives it what the index has instead. */
const KEEP_COVERED: GitSetting[] = [
  ["core.attributesFile", ATTRIBUTES],
  ["filter.harness-hidden.clean", "if test -s %f || test -w %f; then cat; else git cat-file blob :0:%f; fi"],
];

/** A pattern for this one path, in an ignore list and in an attributes file alike. */
function patternFor(path: string): string {
  return `/${path.replace(/[\\*?[]/g, "\\$&").replace(/[ \t\r\n]/g, "[[:space:]]")}`;
}

/** Pure. `covered` are hidden paths, from the top of their working tree. With nothing to say, it adds nothing. */
export function seedGit({ identity, ignores: own }: UserGit, settings: GitSetting[], covered: string[]): GitSeed {
  const patterns = covered.map(patternFor);
  const ignores = own + patterns.map((pattern) => `\n${pattern}\n`).join("");
  if (identity.length + settings.length === 0 && ignores === "") return { files: [], env: {} };
  const all: GitSetting[] = [
    ["include.path", "/etc/gitconfig"],
    ["include.path", PERSONAL_GIT_FILES.identity],
    ...(ignores === "" ? [] : [["core.excludesFile", PERSONAL_GIT_FILES.ignores] satisfies GitSetting]),
    ...(covered.length > 0 ? KEEP_COVERED : []),
    ...settings,
  ];
  const files = [
    { path: SETTINGS, content: formatSettings(all) },
    { path: PERSONAL_GIT_FILES.identity, content: formatSettings(identity) },
    { path: PERSONAL_GIT_FILES.ignores, content: ignores },
    { path: ATTRIBUTES, content: patterns.map((pattern) => `${pattern} filter=harness-hidden\n`).join("") },
  ];
  return { files: files.filter(({ content }) => content !== ""), env: { GIT_CONFIG_SYSTEM: SETTINGS } };
}

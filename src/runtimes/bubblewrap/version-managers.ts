/**
 * Finds the tools that nvm, pyenv, rustup, mise and conda have put on the user's PATH, so that a shell or an agent in the
 * sandbox runs the same versions. Only installations are shown, never a manager's whole folder.
 */
import { existsSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { type Environment, foldersOf } from "../../host/environment.js";
import { entriesIn, isWithin } from "../../host/paths.js";
import { readTextFile } from "../../host/text-file.js";
import { SANDBOX_WORKSPACE, type SandboxFile } from "../plan.js";

/** What one folder of PATH needs in order to work. */
export interface Managed {
  /** Shown without their settings. */
  installations?: string[];
  /** A manager's own code, and files that hold no credentials. */
  parts?: string[];
  /** Programs whose links and interpreters are followed. */
  programs?: string[];
  /** The manager's own command, if it lies elsewhere on PATH. */
  command?: string;
  env?: Environment;
  files?: SandboxFile[];
}

type Manager = (folder: string, env: Environment) => Managed | undefined | Promise<Managed | undefined>;

const inHome = (env: Environment, path: string): string => join(foldersOf(env).home, path);
const under = (root: string, names: string[]): string[] => names.map((name) => join(root, name));

function foldersIn(folder: string): string[] {
  return entriesIn(folder).flatMap((entry) => (entry.isDirectory() ? join(folder, entry.name) : []));
}

const nvm: Manager = (folder, env) => {
  const roots = [env.NVM_DIR || inHome(env, ".nvm"), inHome(env, ".config/nvm")];
  const isActive = basename(folder) === "bin" && roots.some((root) => isWithin(join(root, "versions"), folder));
  return isActive ? { installations: [dirname(folder)] } : undefined;
};

const pyenv: Manager = (folder, env) => {
  const root = resolve(env.PYENV_ROOT || inHome(env, ".pyenv"));
  if (!isWithin(root, folder)) return undefined;
  return {
    installations: foldersIn(join(root, "versions")),
    parts: under(root, ["bin", "libexec", "plugins", "pyenv.d", "shims", "version", "versions"]),
    env: { PYENV_ROOT: root, PYENV_VERSION: env.PYENV_VERSION },
  };
};

/** CARGO_HOME holds the registries' tokens and must be writable, so the sandbox has its own. */
const rustup: Manager = (folder, env) => {
  const root = resolve(env.RUSTUP_HOME || inHome(env, ".rustup"));
  const isCargos = folder === resolve(env.CARGO_HOME || inHome(env, ".cargo"), "bin");
  if (!existsSync(join(root, "toolchains")) || !existsSync(join(folder, "rustup"))) return undefined;
  return {
    parts: [...under(root, ["settings.toml", "toolchains", "update-hashes"]), ...(isCargos ? [folder] : [])],
    programs: isCargos ? [] : under(folder, ["rustup", "cargo", "rustc", "rustdoc", "rustfmt"]),
    env: { RUSTUP_HOME: root, RUSTUP_TOOLCHAIN: env.RUSTUP_TOOLCHAIN },
  };
};

const MISE_SETTINGS = "/etc/mise-tools.toml";

/** `mise activate` puts each installation on PATH. A shim asks mise, which then needs all of them and the versions. */
const mise: Manager = async (folder, env) => {
  const root = resolve(env.MISE_DATA_DIR || join(dirname(foldersOf(env).data), "mise"));
  const installs = join(root, "installs");
  if (isWithin(installs, folder) && folder !== installs) {
    return { installations: [join(installs, ...relative(installs, folder).split("/").slice(0, 2))] };
  }
  if (folder !== join(root, "shims")) return undefined;
  const shim = entriesIn(folder)[0]?.name;
  return {
    installations: foldersIn(installs).flatMap(foldersIn),
    parts: [folder, ...under(root, ["installs", "migrations"])],
    programs: shim ? [join(folder, shim)] : [],
    command: "mise",
    env: {
      MISE_DATA_DIR: root,
      MISE_GLOBAL_CONFIG_FILE: MISE_SETTINGS,
      MISE_TRUSTED_CONFIG_PATHS: SANDBOX_WORKSPACE,
      MISE_OFFLINE: "1",
    },
    files: [{ path: MISE_SETTINGS, content: await miseVersions(env) }],
  };
};

/** The versions that the user's settings choose. The rest of that file, and a tool's options, may hold tokens. */
async function miseVersions(env: Environment): Promise<string> {
  const folder = env.MISE_CONFIG_DIR || join(env.XDG_CONFIG_HOME || inHome(env, ".config"), "mise");
  const file = env.MISE_GLOBAL_CONFIG_FILE || join(folder, "config.toml");
  const { parse, stringify } = await import("smol-toml");
  try {
    const tools = Object.entries(parse(readTextFile(file, "settings of mise")).tools ?? {});
    const versionsOf = (wanted: { version?: string }): unknown[] => [wanted].flat().map((one) => one.version ?? one);
    return stringify({ tools: Object.fromEntries(tools.map(([name, wanted]) => [name, versionsOf(wanted)])) });
  } catch {
    // Without a file that it can read, mise has no default versions outside the sandbox either.
    return "";
  }
}

const conda: Manager = (folder, env) => {
  const prefix = dirname(folder);
  if (basename(folder) !== "bin" || !existsSync(join(prefix, "conda-meta"))) return undefined;
  return { installations: [prefix], env: prefix === env.CONDA_PREFIX ? { CONDA_PREFIX: prefix } : undefined };
};

/** Undefined for a folder that no manager has put on PATH. */
export async function findManaged(folder: string, env: Environment): Promise<Managed | undefined> {
  for (const manager of [nvm, pyenv, mise, conda, rustup]) {
    const managed = await manager(folder, env);
    if (managed) return managed;
  }
  return undefined;
}

/** The places at the top of an installation where package managers keep settings, tokens, and addresses with logins. */
const SETTINGS = /^(\.(?!mise).*|etc|var|conda-meta|pkgs|condarc(\.d)?|npmrc|pip\.conf|uv\.toml|credentials.*)$/;
const NAMED_SETTINGS = [
  "config.toml",
  "settings.xml",
  "gradle.properties",
  "conf/settings.xml",
  "lib/node_modules/npm/npmrc",
];

/** A conda installation's `envs` are installations too, each with settings of its own. */
export function settingsIn(installation: string): string[] {
  const names = entriesIn(installation).flatMap(({ name }) => (SETTINGS.test(name) ? name : []));
  return [
    ...under(installation, [...names, ...NAMED_SETTINGS]).filter((path) => existsSync(path)),
    ...foldersIn(join(installation, "envs")).flatMap(settingsIn),
  ];
}

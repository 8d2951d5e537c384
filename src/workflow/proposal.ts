/** Reads a project, and proposes the tightest set-up in which an agent can still work on it. It changes nothing. */
import { basename, join } from "node:path";
import { AGENTS, findAgent } from "../agents/catalog.js";
import { isSignedIn, loginOf } from "../agents/login.js";
import { readGitRules } from "../egress/git.js";
import { credentialsOf, PROVIDERS, providersWithCredentials } from "../egress/providers.js";
import { COPIED, readEnvFileAsWritten } from "../host/env-file.js";
import { type Environment, foldersOf } from "../host/environment.js";
import { entriesIn, entryAt, realPath } from "../host/paths.js";
import { readDevcontainer } from "../images/project/devcontainer.js";
import { chooseRuntime } from "../plan/choose-runtime.js";
import { can } from "../runtimes/catalog.js";
import { askGit } from "../workspace/ask-git.js";
import { type Choices, nameAfter, providersFor } from "./starter-file.js";
import { findVenv } from "./venv.js";

/** The files that show which registries a project uses. */
const REGISTRIES: Record<string, RegExp> = {
  npm: /^(package(-lock)?\.json|npm-shrinkwrap\.json|yarn\.lock|pnpm-lock\.yaml|bun\.lockb?)$/,
  pypi: /^(pyproject\.toml|(uv|poetry|pdm)\.lock|Pipfile(\.lock)?|requirements.*\.txt|setup\.py)$/,
  crates: /^Cargo\.(toml|lock)$/,
  go: /^go\.(mod|sum)$/,
  maven: /^(pom\.xml|build\.gradle(\.kts)?|gradle\.lockfile)$/,
  rubygems: /^Gemfile(\.lock)?$/,
};
const WITH_COOLDOWN = ["npm", "pypi", "crates"];
const NOT_THE_PROJECTS = /^(\..*|node_modules|vendor|venv|target|dist|build|examples?|fixtures)$/;
/** A plain `Dockerfile` is usually for production, and has no tools. */
const DEVELOPMENT_DOCKERFILES = ["Dockerfile.dev", "dev.Dockerfile"];
/** For a project in one language that the stock image lacks. */
const TOOLCHAINS: Record<string, string> = { go: "golang:1", crates: "rust:1" };
const OWN_AGENTS: Record<string, string> = { anthropic: "claude", openai: "codex" };
/** The URL schemes of databases and queues, with their usual ports. */
const SERVICES: Record<string, number> = {
  postgres: 5432,
  postgresql: 5432,
  mysql: 3306,
  redis: 6379,
  mongodb: 27017,
  amqp: 5672,
};
const SERVICE_VARIABLES = ["DATABASE_URL", "TEST_DATABASE_URL", "REDIS_URL", "MONGODB_URI"];

/** `isInformed` is false if the folder and the environment gave nothing to go by. What is `given` wins. */
export async function propose(
  folder: string,
  env: Environment,
  given: Partial<Choices>,
): Promise<{ choices: Choices; isInformed: boolean }> {
  const dotEnv = readDotEnv(join(folder, ".env"));
  const model = modelOf(env, dotEnv, given);
  const { agent, provider } = model;
  const registries = registriesOf(folder);
  const egress = given.egress ?? registries.map((name) => `preset:${name}`);
  const name = given.name ?? nameAfter(basename(folder));
  const { image, venv } = await toolsOf(folder, registries, env);
  const basics: Choices = { name, image, agent, provider, egress, prompt: given.prompt, asDefaults: true };
  // `none` starts no gateway, and all the rest needs one.
  if (egress.some((entry) => entry.toLowerCase() === "none")) return { choices: basics, isInformed: true };
  const repository = await repositoryOf(folder, env);
  const token = repository?.startsWith("github.com/") && ["GH_TOKEN", "GITHUB_TOKEN"].find((key) => env[key]);
  const variables = SERVICE_VARIABLES.filter((key) => localPortIn(env[key]));
  const ports = [...variables.map((key) => env[key]), ...Object.values(dotEnv)].flatMap(
    (url) => localPortIn(url) ?? [],
  );
  const choices: Choices = {
    ...basics,
    venv: egress.includes("preset:pypi") ? venv : undefined,
    cooldown: WITH_COOLDOWN.some((preset) => egress.includes(`preset:${preset}`)) ? "7d" : undefined,
    git: token ? `${repository}:agent/**` : repository,
    forward: [...new Set(ports)],
    // Left in the folder, the file would show its keys to the sandbox.
    envFile: providersWithCredentials(dotEnv).length > 0 ? ".env" : undefined,
    keys: token ? [...model.keys, token] : model.keys,
    variables,
  };
  return {
    choices,
    isInformed: model.isFound || registries.length + ports.length > 0 || (repository ?? image) !== undefined,
  };
}

/** `keys` holds the variable to take from the user's environment, unless the key is only in `.env`. */
function modelOf(
  env: Environment,
  dotEnv: Environment,
  given: Partial<Choices>,
): { agent: string; provider: string; keys: string[]; isFound: boolean } {
  const withKeys = [env, dotEnv].flatMap(providersWithCredentials).map(({ name }) => name);
  const signedIn = AGENTS.find(({ name, login }) => login && isSignedIn(loginOf(name, login, foldersOf(env))))?.name;
  const preferred = given.provider ?? withKeys[0];
  const agent = given.agent ?? (preferred ? OWN_AGENTS[preferred] : signedIn) ?? findAgent().name;
  const usable = providersFor(agent);
  const provider = given.provider ?? withKeys.find((name) => usable.includes(name)) ?? usable[0] ?? "local";
  const credentials = PROVIDERS.filter(({ name }) => name === provider).flatMap(credentialsOf);
  const key =
    credentials.find((name) => env[name]) ?? (credentials.some((name) => dotEnv[name]) ? [] : credentials.slice(0, 1));
  return { agent, provider, keys: [key].flat(), isFound: withKeys.length > 0 || signedIn !== undefined };
}

/** Only where runs have images. Elsewhere the user's own tools serve. */
async function toolsOf(
  folder: string,
  registries: string[],
  env: Environment,
): Promise<Pick<Choices, "image" | "venv">> {
  const hasDevcontainer = await readDevcontainer(realPath(folder)).then(Boolean, () => false);
  const dockerfile = DEVELOPMENT_DOCKERFILES.find((name) => entryAt(join(folder, name))?.isFile());
  const venv = findVenv(folder);
  const toolchain = { ...TOOLCHAINS, pypi: venv?.python && `python:${venv.python}` }[registries.join()];
  if (!hasDevcontainer && !dockerfile && !toolchain && !venv) return {};
  // The runs will be locked, which not every runtime can do.
  const runtime = await chooseRuntime({ egress: [] }, env).then(
    ({ runtime }) => runtime.facts.name,
    () => undefined,
  );
  if (!runtime || !can(runtime, "images")) return {};
  if (hasDevcontainer && can(runtime, "devcontainer")) return { image: ["devcontainer", "true"] };
  if (dockerfile && can(runtime, "dockerfile")) return { image: ["dockerfile", dockerfile] };
  return { image: toolchain ? ["image", toolchain] : undefined, venv: can(runtime, "setup") ? venv : undefined };
}

/** Looks one folder down too, for a project in several parts. */
function registriesOf(folder: string): string[] {
  const top = entriesIn(folder);
  const parts = top.filter((entry) => entry.isDirectory() && !NOT_THE_PROJECTS.test(entry.name));
  const names = [...top, ...parts.flatMap(({ name }) => entriesIn(join(folder, name)))].map(({ name }) => name);
  return Object.entries(REGISTRIES).flatMap(([preset, file]) => (names.some((name) => file.test(name)) ? preset : []));
}

/** `origin` as HOST/OWNER/REPO, without a login. A folder, or an alias from ssh's settings, is none. */
async function repositoryOf(workspace: string, env: Environment): Promise<string | undefined> {
  const [remote = ""] =
    (await askGit({ workspace, env }, ["config", "-z", "--get", "remote.origin.url"], workspace)) ?? [];
  const asUrl = remote.includes("://") ? remote : `ssh://${remote.replace(/:\/?/, "/")}`;
  try {
    const { protocol, host, hostname, pathname } = new URL(asUrl);
    if (!/^(https|ssh):$/.test(protocol) || !/\w\.\w/.test(hostname)) return undefined;
    const repository = (protocol === "https:" ? host : hostname) + pathname.replace(/(\.git)?\/*$/, "");
    // A colon in the path would name branches to push to.
    return pathname.includes(":") ? undefined : readGitRules([repository], { rules: [], localOnly: false })?.rules[0];
  } catch {
    return undefined;
  }
}

/** Empty for a file that is unreadable, or that copies a variable of the user's: it may have come with a clone. */
function readDotEnv(path: string): Environment {
  if (!entryAt(path)?.isFile()) return {};
  try {
    const variables = readEnvFileAsWritten(path);
    return Object.values(variables).includes(COPIED) ? {} : variables;
  } catch {
    return {};
  }
}

function localPortIn(url = ""): number | undefined {
  const [, scheme = "", port] =
    /^(\w+)(?:\+\w+)?:\/\/(?:[^/]*@)?(?:localhost|127\.0\.0\.1)(?::(\d{1,5}))?(?:[/?]|$)/.exec(url) ?? [];
  return Object.hasOwn(SERVICES, scheme) ? Number(port ?? SERVICES[scheme]) : undefined;
}

/**
 * Reads a dev container's definition, and keeps only what describes its image. The file comes with the project, so it
 * may be a stranger's: its host commands, privileges and mounts are left out, and it can name no file outside the project.
 */
import { existsSync, readFileSync, statSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { type HarnessError, invalidInput, messageOf } from "../../errors.js";
import { entriesIn, isWithin, realPath } from "../../host/paths.js";
import { printable } from "../../host/quoting.js";
import { type FileHashes, readTextFile, requireTrusted } from "../../host/text-file.js";
import { type DevcontainerFile, type ProjectBuild, SANDBOX_WORKSPACE } from "../../runtimes/plan.js";

export interface Definition {
  build: Omit<ProjectBuild, "hidden">;
  /** The files and folders that define the image. A locked sandbox must not change them. */
  files: string[];
  notices: string[];
}

type Json = Record<string, unknown>;

interface Project {
  workspace: string;
  /** The hash that the file at a real path must have. Undefined where the run does not rest on trust. */
  trustedHash(path: string): string | undefined;
}

const FOR_THE_CLI = ["image", "features", "overrideFeatureInstallOrder", "containerUser", "remoteUser"];
const READ_HERE = ["build", "dockerFile", "context", "dockerComposeFile", "service", "containerEnv", "remoteEnv"];
/** Only an editor uses these, so no notice names them. */
const FOR_EDITORS = /^(\$schema|name|customizations|extensions|settings|(otherP|p)ortsAttributes|shutdownAction)$/;
const BUILD_KEYS = ["dockerfile", "context", "args", "target"];

/** With `trusted`, a file that is not among them, or differs, is refused. */
export async function readDevcontainer(workspace: string, trusted?: FileHashes): Promise<Definition> {
  const project: Project = { workspace, trustedHash: (path) => trusted && (trusted[path] ?? "none") };
  const definition = findDefinition(workspace);
  const file = inProject(definition, workspace);
  const config = await parseDefinition(file, project);
  const service = config.dockerComposeFile ? await readService(config, file, project) : undefined;
  const image = String((service ?? config).image ?? "").trim();
  const build = service?.build ?? { dockerfile: config.dockerFile, context: config.context, ...mapping(config.build) };
  const dockerfile = dockerfileOf(build, dirname(file), project);
  if (!dockerfile && !image) throw mistake(file, "it names no image, Dockerfile or Compose service");

  const folder = inProject(join(workspace, ".devcontainer"), workspace);
  const leftOut = [
    ...Object.keys(config).filter((key) => ![...FOR_THE_CLI, ...READ_HERE].includes(key) && !FOR_EDITORS.test(key)),
    ...Object.keys(build).flatMap((key) => (BUILD_KEYS.includes(key) ? [] : `build.${key}`)),
    ...(service?.leftOut ?? []),
    ...new Set(
      JSON.stringify(config)
        .match(/\$\{(localEnv|env):(?!HOME\b|PATH\b)\w+/g)
        ?.map((use) => `${use}}`),
    ),
  ];
  const hint = leftOut.some((key) => /^(on|post|update)\w+Command$/.test(key)) ? " Run set-up steps with --setup." : "";
  const devcontainer = {
    folder,
    // The copy has only one folder above it, so the definition cannot be put any higher.
    subfolder: isWithin(dirname(folder), file) ? relative(folder, dirname(file)) : "..",
    files: filesIn(folder, project),
    settings: withoutLocalEnv({
      ...Object.fromEntries(FOR_THE_CLI.map((key) => [key, config[key]])),
      image: dockerfile ? undefined : image,
    }),
    buildSettings: withoutLocalEnv({ args: build.args, target: build.target }),
    variables: variablesOf({ ...mapping(config.containerEnv), ...mapping(config.remoteEnv) }, file),
  };
  return {
    build: { source: file, dockerfile, devcontainer },
    files: [folder, definition, ...(service?.files ?? []), ...(dockerfile ? [dockerfile.file] : [])],
    notices:
      leftOut.length > 0 ? [printable(`Left out of ${relative(workspace, file)}: ${leftOut.join(", ")}.${hint}`)] : [],
  };
}

/** The places that the specification lists. If several hold a file, none is chosen: a sandbox could have added one. */
function findDefinition(workspace: string): string {
  const folder = join(workspace, ".devcontainer");
  const usual = join(folder, "devcontainer.json");
  const inFolder = existsSync(usual)
    ? [usual]
    : entriesIn(folder).map(({ name }) => join(folder, name, basename(usual)));
  const [first, ...others] = [...inFolder, `${folder}.json`].filter((file) => existsSync(file));
  if (first && others.length === 0) return first;
  if (!first) {
    throw invalidInput(
      `${workspace} has no .devcontainer/devcontainer.json.`,
      "Add one, or use --dockerfile or --image.",
    );
  }
  throw invalidInput(
    printable(
      `There are several dev containers: ${[first, ...others].map((file) => relative(workspace, file)).join(", ")}.`,
    ),
    "Make .devcontainer/devcontainer.json the one that you want, or a link to it, and remove any .devcontainer.json.",
  );
}

async function parseDefinition(file: string, { workspace, trustedHash }: Project): Promise<Json> {
  const { parse, printParseErrorCode } = await import("jsonc-parser");
  const text = readTextFile(file, "dev container definition", trustedHash(file));
  const errors: Parameters<typeof parse>[1] = [];
  const config = parse(text, errors, { allowTrailingComma: true });
  const [first] = errors;
  if (first) {
    const words = printParseErrorCode(first.error)
      .replace(/\B[A-Z]/g, " $&")
      .toLowerCase();
    throw mistake(`${file}:${text.slice(0, first.offset).split("\n").length}`, words);
  }
  // The CLI works on a copy, so it would take these for the copy's.
  return replaceInStrings(config, (value) =>
    value
      .replace(/\$\{(local|container)WorkspaceFolderBasename\}/g, () => basename(workspace))
      .replaceAll(`\${containerWorkspaceFolder}`, SANDBOX_WORKSPACE)
      .replaceAll(`\${localWorkspaceFolder}`, () => workspace),
  );
}

interface Service {
  image: unknown;
  build: Json;
  files: string[];
  leftOut: string[];
}

/** Only the image of the one service is used. Compose itself would also hand a build the host's secrets and ssh agent. */
async function readService(config: Json, file: string, { workspace, trustedHash }: Project): Promise<Service> {
  const { parse } = await import("yaml");
  const files = [config.dockerComposeFile]
    .flat()
    .map((name) => inProject(resolve(dirname(file), String(name)), workspace));
  const all = files.map((path) => {
    const text = readTextFile(path, "Compose file", trustedHash(path));
    try {
      const { services } = mapping(parse(text, { merge: true, logLevel: "error" }));
      return replaceInStrings(services, (value) => value.replace(/\$\{\w+(?::?-([^}]*))?\}/g, "$1"));
    } catch (error) {
      throw mistake(path, messageOf(error).replace(/:?\n.*/s, ""));
    }
  });
  const versions = all.map((services) => mapping(services[String(config.service)]));
  const { image, build: _, ...rest }: Json = Object.assign({}, ...versions);
  const builds = versions.flatMap(({ build }) => (typeof build === "string" ? { context: build } : (build ?? [])));
  const build: Json = Object.assign({}, ...builds);
  if (builds.length > 0) {
    build.context = resolve(dirname(files[0] ?? file), String(build.context ?? "."));
    build.dockerfile = resolve(String(build.context), String(build.dockerfile ?? "Dockerfile"));
  }
  if (Array.isArray(build.args)) build.args = Object.fromEntries(build.args.map((pair) => `${pair}`.split(/=(.*)/s)));
  const others = new Set(all.flatMap(Object.keys).filter((name) => name !== config.service));
  const leftOut = [
    ...Object.keys(rest).map((key) => `${config.service}.${key}`),
    ...[...others].map((name) => `the service ${name}`),
  ];
  return { image, build, files, leftOut };
}

function dockerfileOf(
  { dockerfile, context }: Json,
  folder: string,
  { workspace, trustedHash }: Project,
): ProjectBuild["dockerfile"] {
  if (typeof dockerfile !== "string") return undefined;
  const file = resolve(folder, dockerfile);
  const from = typeof context === "string" ? resolve(folder, context) : dirname(file);
  const real = { file: inProject(file, workspace), context: inProject(from, workspace) };
  return { ...real, text: readTextFile(real.file, "Dockerfile", trustedHash(real.file)) };
}

/** Each value as a Dockerfile's ENV takes it. `${containerEnv:NAME}` is the image's value, and the host's are not read. */
function variablesOf(variables: Json, file: string): Record<string, string> {
  const entries = Object.entries(variables).filter(([, value]) => value !== null);
  return Object.fromEntries(
    entries.map(([name, value]) => {
      if (!/^[\w.-]+$/.test(name) || /[\r\n]/.test(`${value}`)) {
        throw mistake(file, `the variable ${JSON.stringify(name)} needs a plain name and a value of one line`);
      }
      const text = `${value}`
        .replace(/\$\{(?:localEnv|env):\w+(?::([^}]*))?\}/g, "$1")
        .replace(/[\\"$]/g, "\\$&")
        .replace(/\\\$\{containerEnv:(\w+)(?::([^}]*))?\}/g, `\${$1:-$2}`);
      return [name, `"${text}"`];
    }),
  );
}

/** The CLI would fill in its own variables, and a proxy's may hold a password. So each takes its default. */
function withoutLocalEnv(settings: Json): Json {
  const withDefaults = (text: string): string => {
    const filled = text.replace(/\$\{(?:localEnv|env):(?!(?:HOME|PATH)[:}])[^:}]*(?::([^}]*))?\}/g, "$1");
    // A default may itself be such a variable.
    return filled === text ? text : withDefaults(filled);
  };
  return replaceInStrings(settings, withDefaults);
}

/**
 * The files under a folder, and the links that lead to something in it, by their paths from it. The CLI would write its
 * lockfile through any other link.
 */
function filesIn(top: string, project: Project, folder = ""): DevcontainerFile[] {
  const entries = entriesIn(join(top, folder)).sort((one, other) => (one.name < other.name ? -1 : 1));
  return entries.flatMap((entry): DevcontainerFile[] => {
    const path = join(folder, entry.name);
    const full = join(top, path);
    if (entry.isDirectory()) return filesIn(top, project, path);
    if (entry.isFile()) {
      const content = requireTrusted(readFileSync(full), full, project.trustedHash(full)).toString("latin1");
      return [{ path, content, mode: statSync(full).mode & 0o100 ? 0o755 : 0o644 }];
    }
    const staysInside = entry.isSymbolicLink() && existsSync(full) && isWithin(top, realPath(full));
    return staysInside ? [{ path, link: relative(dirname(full), realPath(full)) || "." }] : [];
  });
}

function inProject(path: string, workspace: string): string {
  if (isWithin(workspace, realPath(path))) return realPath(path);
  throw invalidInput(
    printable(`The dev container uses ${realPath(path)}, which lies outside the project.`),
    "If you trust it, build it with `devcontainer build` and name the result with --image.",
  );
}

function replaceInStrings(value: unknown, replace: (text: string) => string): Json {
  return JSON.parse(JSON.stringify(mapping(value)), (_, one) => (typeof one === "string" ? replace(one) : one));
}

function mapping(value: unknown): Json {
  return typeof value === "object" && value !== null && !Array.isArray(value) ? (value as Json) : {};
}

function mistake(place: string, problem: string): HarnessError {
  return invalidInput(printable(`${place}: ${problem}.`), "Correct the file.");
}

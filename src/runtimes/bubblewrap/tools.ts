/**
 * Finds what must be shown for a program that is installed outside the system folders, as under nvm or in
 * ~/.local/bin: its links, its own installation and its interpreter, and never the home folder around them.
 */
import { closeSync, existsSync, lstatSync, openSync, readlinkSync, readSync } from "node:fs";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { HarnessError } from "../../errors.js";
import { type Environment, foldersOf } from "../../host/environment.js";
import { entryAt, findProgram, isWithin, realPath } from "../../host/paths.js";
import { hostAgent } from "../../images/host-agent.js";
import type { Plan } from "../plan.js";
import type { RunContext } from "../runtime.js";
import { type Shown, SYSTEM_FOLDERS, SYSTEM_PATH } from "./machine.js";

/** The parts of an installation prefix that its programs load. Its `etc` and `share` may hold credentials. */
const PREFIX_PARTS = ["bin", "lib", "lib64", "libexec", "include", "conf", "pyvenv.cfg"];

const PYTHONS = [".pyenv/versions", ".local/share/uv/python"];

export class Tools {
  readonly #env: Environment;
  readonly #home: string;
  readonly #untrusted: string[];
  readonly #shown = new Map<string, Shown>();
  readonly #path = new Set<string>();
  readonly #visited = new Set<string>();

  /** A link or `#!` line in an `untrusted` folder is not followed: a sandbox could have pointed it at any file. */
  constructor(env: Environment, untrusted: string[]) {
    this.#home = realPath(foldersOf(env).home);
    this.#untrusted = untrusted;
    const trusted = (env.PATH ?? "").split(":").filter((folder) => this.#isTrusted(folder));
    this.#env = { PATH: trusted.join(":") };
  }

  /** Takes a name on the user's `PATH` or an absolute path. One that is not there adds nothing. */
  add(program: string): void {
    if (program.includes("/") && !isAbsolute(program)) return;
    const found = findProgram(basename(program), isAbsolute(program) ? { PATH: dirname(program) } : this.#env);
    if (!found || !this.#isTrusted(dirname(found))) return;
    if (!isSystem(found)) this.#path.add(dirname(found));
    this.#follow(found);
  }

  /** A sandbox may have written the `.venv`, so its Python is shown only if pyenv or uv has installed it. */
  addPythonOf(project: string): void {
    const python = ["python3", "python"].map((name) => linkedFrom(join(project, ".venv/bin", name))).find(Boolean);
    const isInstalled = (path: string): boolean => PYTHONS.some((folder) => isWithin(join(this.#home, folder), path));
    if (python && existsSync(python) && isInstalled(python) && isInstalled(realPath(python))) this.#follow(python);
  }

  addFolder(path: string): void {
    if (!isSystem(path)) this.#shown.set(path, { path });
  }

  /** Leaves out a path that lies inside another. */
  get shown(): Shown[] {
    const all = [...this.#shown.values()];
    return all.filter((one) => !all.some((other) => other !== one && isWithin(other.path, one.path)));
  }

  /** The folders to put first on the sandbox's `PATH`. */
  get path(): string[] {
    return [...this.#path];
  }

  #follow(path: string): void {
    if (this.#visited.has(path) || !this.#isTrusted(dirname(path))) return;
    this.#visited.add(path);
    const direct = join(realPath(dirname(path)), basename(path));
    const linkTo = direct === path ? targetOf(path) : direct;
    for (const part of direct === path ? this.#installation(path) : []) this.addFolder(part);
    if (!isSystem(path)) this.#shown.set(path, { path, linkTo });
    if (linkTo) this.#follow(linkTo);
    else this.add(interpreterOf(path) ?? ".");
  }

  #installation(path: string): string[] {
    const nodePackage = path.match(/^.*?\/node_modules\/(@[^/]+\/)?(?!\.bin\/)[^/]+(?=\/)/)?.[0];
    if (nodePackage) return [nodePackage];
    const prefix = dirname(dirname(path));
    if (basename(dirname(path)) !== "bin" || isWithin(prefix, this.#home)) return [];
    // ~/.local/bin and its like are shared by unrelated programs and the user's own scripts.
    const parts = dirname(prefix) === this.#home ? ["lib", "pyvenv.cfg"] : PREFIX_PARTS;
    return parts.map((part) => join(prefix, part)).filter((part) => existsSync(part));
  }

  #isTrusted(folder: string): boolean {
    return (
      isAbsolute(folder) && !this.#untrusted.some((one) => isWithin(one, folder) || isWithin(one, realPath(folder)))
    );
  }
}

function isSystem(path: string): boolean {
  return [...SYSTEM_FOLDERS, "/etc"].some((folder) => isWithin(folder, path));
}

function targetOf(path: string): string | undefined {
  return lstatSync(path).isSymbolicLink() ? resolve(dirname(path), readlinkSync(path)) : undefined;
}

/** Where a link leads, if that is outside its own folder. */
function linkedFrom(link: string): string | undefined {
  const target = entryAt(link)?.isSymbolicLink() ? targetOf(link) : undefined;
  return target && dirname(target) !== dirname(link) ? target : undefined;
}

/** The program that a script's first line names, directly or through `env`. */
function interpreterOf(path: string): string | undefined {
  const start = Buffer.alloc(256);
  try {
    const descriptor = openSync(path, "r");
    readSync(descriptor, start);
    closeSync(descriptor);
  } catch {
    // A program may be executable without being readable, but a script cannot.
  }
  return start.toString().match(/^#![ \t]*(?:\S*\/env[ \t]+(?:-\S+[ \t]+)*)?([^\s\0]+)/)?.[1];
}

export interface FoundSoftware {
  shown: Shown[];
  /** The sandbox's `PATH`. */
  path: string[];
}

/** What a sandbox is shown beside the system folders: the agent or command that it runs, and harness's own Node. */
export async function findSoftware(plan: Plan, context: RunContext): Promise<FoundSoftware> {
  if (plan.software.kind === "image") {
    throw new HarnessError("unsupported", "The bubblewrap runtime runs this machine's own programs, not an image.", {
      fix: "Leave the image out, or use the Docker runtime.",
    });
  }
  const agent = await hostAgent(plan.software.agent, context);
  const writable = plan.mounts.flatMap((mount) => (mount.kind === "bind" && !mount.readOnly ? [mount.source] : []));
  const tools = new Tools(context.env, [...writable, ...(plan.links ?? []).map(({ path }) => path)]);
  for (const folder of agent.readOnlyFolders) tools.addFolder(folder);
  const command = plan.software.agent === "shell" ? plan.main?.argv[0] : undefined;
  // A path that lies in a mount means the sandbox's file, not the machine's.
  if (command && !plan.mounts.some((mount) => command.startsWith("/") && isWithin(mount.target, command)))
    tools.add(command);
  for (const { path } of plan.links ?? []) tools.addPythonOf(path);
  tools.add(process.execPath);
  return { shown: tools.shown, path: [...new Set([...agent.path, ...tools.path, ...SYSTEM_PATH])] };
}

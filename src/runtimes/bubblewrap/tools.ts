/**
 * Finds what must be shown for a program that is installed outside the system folders, as under nvm or in
 * ~/.local/bin: its links, its own installation and its interpreter, and never the home folder around them.
 */
import { closeSync, existsSync, lstatSync, openSync, readlinkSync, readSync, statSync } from "node:fs";
import { basename, dirname, isAbsolute, join, relative, resolve } from "node:path";
import { invalidInput } from "../../errors.js";
import { type Environment, foldersOf } from "../../host/environment.js";
import { entriesIn, entryAt, findProgram, isWithin, realPath } from "../../host/paths.js";
import type { Mount } from "../plan.js";
import { type Shown, SYSTEM_FOLDERS } from "./machine.js";
import { settingsIn } from "./version-managers.js";

/** The parts of an installation prefix that its programs load. Its `etc` and `share` may hold credentials. */
const PREFIX_PARTS = ["bin", "lib", "lib64", "libexec", "include", "conf", "pyvenv.cfg"];

const PYTHONS = [".pyenv/versions", ".local/share/uv/python"];

export class Tools {
  readonly #env: Environment;
  readonly #home: string;
  readonly #private: string[];
  readonly #untrusted: string[];
  readonly #shown = new Map<string, Shown>();
  readonly #path = new Set<string>();
  readonly #settings = new Set<string>();
  readonly #visited = new Set<string>();

  /** A link or `#!` line in an `untrusted` folder is not followed: a sandbox could have pointed it at any file. */
  constructor(env: Environment, untrusted: string[]) {
    this.#home = realPath(foldersOf(env).home);
    this.#private = Object.values(foldersOf(env)).map(realPath);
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

  /** Shows a folder of installed programs, without the settings in it. */
  addInstallation(folder: string): void {
    if (!this.mayShow(folder)) return;
    this.addFolder(folder);
    for (const path of settingsIn(folder)) this.#settings.add(path);
  }

  /** Shows a folder that the user named, with all that its programs lead to. Returns the folder of those programs. */
  addTool(folder: string): string {
    if (!this.mayShow(folder)) {
      throw invalidInput(
        `--tool ${folder} lies in a writable mount.`,
        "Mount it read-only, or use its path in the sandbox.",
      );
    }
    this.addInstallation(folder);
    const bin = existsSync(join(folder, "bin")) ? join(folder, "bin") : folder;
    for (const { name } of entriesIn(bin)) this.addProgram(join(bin, name));
    return bin;
  }

  /** Like `add` with an absolute path, but leaves `path` alone. */
  addProgram(path: string): void {
    if (findProgram(basename(path), { PATH: dirname(path) })) this.#follow(path);
  }

  /** Not what a sandbox could have written, and nothing that holds the home folder or one of harness's own. */
  mayShow(path: string): boolean {
    return this.#isTrusted(path) && existsSync(path) && !this.#private.some((one) => isWithin(realPath(path), one));
  }

  /** Mounts that hide the installations' settings. A setting that is a link is skipped: only its target could be hidden. */
  get hidden(): Mount[] {
    const { shown } = this;
    return [...this.#settings].flatMap((target): Mount[] => {
      const top = shown.find(({ path }) => isWithin(path, target))?.path;
      const isDirect = top && realPath(target) === join(realPath(top), relative(top, target));
      return isDirect ? [{ kind: "hide", target, isFolder: statSync(target).isDirectory() }] : [];
    });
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

export function isSystem(path: string): boolean {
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

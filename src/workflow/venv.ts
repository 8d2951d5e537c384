/** A venv holds links to the Python that made it, and packages built for that one. In an image it must be made again. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { entriesIn, entryAt } from "../host/paths.js";

export interface Venv {
  folder: string;
  /** As in `3.12`. */
  python?: string;
  /** The shell command that makes it, with the project's packages. */
  command: string;
}

const FOLDERS = [".venv", "venv", "env"];
const INSTALLERS = [
  { name: "uv", args: "sync --frozen --active" },
  { name: "poetry", args: "install" },
];
const REQUIREMENTS = /^((dev|test)[-_])?requirements([-_](dev|tests?))?\.txt$/;

export function findVenv(project: string): Venv | undefined {
  const folder = FOLDERS.find((name) => entryAt(join(project, name, "pyvenv.cfg"))?.isFile());
  if (!folder) return undefined;
  const python = entriesIn(join(project, folder, "lib"))
    .map(({ name }) => /^python(3\.\d+)$/.exec(name)?.[1])
    .find(Boolean);
  return { folder, python, command: [`python3 -m venv ${folder}`, ...installSteps(project, folder)].join(" && ") };
}

function installSteps(project: string, venv: string): string[] {
  const install = `${venv}/bin/pip install --quiet`;
  const has = (name: string): boolean => existsSync(join(project, name));
  const installer = INSTALLERS.find(({ name }) => has(`${name}.lock`));
  if (installer) {
    const { name, args } = installer;
    // In a venv of its own, so that its dependencies do not mix with the project's.
    const own = `/tmp/${name}`;
    const get = [`python3 -m venv ${own}`, `${own}/bin/pip install --quiet ${name}`];
    return [...get, `. ${venv}/bin/activate`, `${own}/bin/${name} ${args}`];
  }
  const lists = entriesIn(project).flatMap(({ name }) => (REQUIREMENTS.test(name) ? `-r ${name}` : []));
  if (lists.length > 0) return [`${install} ${lists.sort().join(" ")}`];
  return ["pyproject.toml", "setup.py"].some(has) ? [`${install} -e .`] : [];
}

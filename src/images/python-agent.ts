/** Installs an agent from PyPI into the user's cache, for runtimes without images. */
import { mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { HarnessError } from "../errors.js";
import { findProgram, isWithin, realPath } from "../host/paths.js";
import { runTool } from "../runtimes/tool.js";
import { cachedFolder } from "./agent-cache.js";
import { type Pin, resolveBefore } from "./pins.js";
import type { SoftwareContext } from "./store.js";

export interface PythonAgent {
  /** The environment, and the parts of the Python that it runs on. */
  readOnlyFolders: string[];
  /** Holds the agent's programs and not the environment's `python`, so the agent's commands still get the host's. */
  programs: string;
}

/** As in the images, only wheels are installed, so none of the package's code runs on the host. */
export async function installPython(pin: Pin, context: SoftwareContext): Promise<PythonAgent> {
  const { PROGRAM: program = "", PYTHON_PACKAGE, VERSION, UV_VERSION = "" } = pin.args;
  const spec = `${PYTHON_PACKAGE}==${VERSION}`;
  const entry = { name: `${program}-${VERSION}`, inputs: [JSON.stringify(pin), process.arch], env: context.env };
  const folder = await cachedFolder(entry, async (staging) => {
    context.notify(`Installing ${spec} into the cache. Later runs reuse it.`);
    const uv = findProgram("uv", context.env) ?? (await installUv(UV_VERSION, context));
    const python = join(staging, "venv/bin/python");
    const run = (...args: string[]): Promise<void> => install(spec, [uv, "--quiet", ...args], staging, context);
    await run("venv", "--relocatable", "--python", pin.python ?? ">=3", "venv");
    // The sandbox is shown the interpreter under its real path only.
    await run("venv", "--relocatable", "--clear", "--python", realPath(python), "venv");
    const cooldown = `--exclude-newer=${resolveBefore(pin)}`;
    await run("pip", "install", "--python", python, "--only-binary=:all:", "--compile-bytecode", cooldown, spec);
    mkdirSync(join(staging, "programs"));
    for (const name of readdirSync(dirname(python)).filter((file) => file.startsWith(program))) {
      symlinkSync(`../venv/bin/${name}`, join(staging, "programs", name));
    }
  });
  const interpreter = realPath(join(folder, "venv/bin/python"));
  const python = isWithin("/usr", interpreter) ? [] : [interpreter, join(interpreter, "../../lib")];
  return { readOnlyFolders: [folder, ...python], programs: join(folder, "programs") };
}

async function installUv(version: string, context: SoftwareContext): Promise<string> {
  const folder = await cachedFolder({ name: `uv-${version}`, inputs: [process.arch], env: context.env }, (staging) => {
    const pip = ["-m", "pip", "install", "--quiet", "--only-binary=:all:", `--target=${staging}`, `uv==${version}`];
    const python = findProgram("python3", context.env);
    if (python) return install("uv", [python, ...pip], staging, context);
    throw new HarnessError("unavailable", "This agent is installed with uv or pip, and neither is on PATH.", {
      fix: "Install uv, or use the Docker runtime.",
    });
  });
  return join(folder, "bin/uv");
}

/** `cwd` is never the workspace: an agent can write a uv.toml there. */
async function install(
  what: string,
  [tool = "", ...args]: string[],
  cwd: string,
  context: SoftwareContext,
): Promise<void> {
  const { env, signal, progress } = context;
  if ((await runTool(tool, args, { env, cwd, signal, progress })).succeeded) return;
  throw new HarnessError("unavailable", `Could not install ${what}.`, {
    fix: "See the output above. It needs uv, or Python with pip. Behind a company proxy, set HTTPS_PROXY and SSL_CERT_FILE.",
  });
}

/** An agent that harness cannot install runs from the user's own copy, mounted read-only at the same path. */
import { existsSync } from "node:fs";
import { dirname, join, sep } from "node:path";
import { HarnessError } from "../errors.js";
import { type Environment, foldersOf } from "../host/environment.js";
import { findProgram, isWithin, realPath } from "../host/paths.js";
import type { Agent } from "./agent.js";

export interface Installed {
  program: string;
  /** All that the sandbox is shown of it. */
  root: string;
}

/** Only reads: an agent is never run outside a sandbox. */
export function findInstalled({ ownInstall }: Agent, env: Environment): Installed | undefined {
  if (!ownInstall) return undefined;
  const found = process.platform === "linux" ? findProgram(ownInstall.program, env) : undefined;
  if (!found) return undefined;
  const program = realPath(found);
  const root = rootOf(program, ownInstall.program);
  return { program, root: isWithin(root, realPath(foldersOf(env).home)) ? program : root };
}

export function notInstalled(name: string, { program, from }: NonNullable<Agent["ownInstall"]>): HarnessError {
  return new HarnessError("unavailable", `harness cannot install ${name}, and found no ${program} for Linux on PATH.`, {
    fix: `Install it${from ? ` from ${from}` : ""}, or name an image that holds it with --image.`,
  });
}

/**
 * What to mount for a program: its npm package, its Python environment, or its own folder if that lies under one named
 * after the program, as in `cursor-agent/versions/1.2/`. Otherwise only the file.
 */
function rootOf(program: string, name: string): string {
  const npmPackage = /^.*?\/node_modules\/(@[^/]+\/)?[^/]+/.exec(program)?.[0];
  if (npmPackage) return npmPackage;
  const folder = dirname(program);
  if (existsSync(join(dirname(folder), "pyvenv.cfg"))) return dirname(folder);
  return dirname(folder).split(sep).includes(name) ? folder : program;
}

import { chmodSync, closeSync, openSync, readFileSync, readSync, writeFileSync } from "node:fs";
import { dirname, join, sep } from "node:path";
import { HarnessError } from "../errors.js";
import { findProgram, isWithin, realPath } from "../host/paths.js";
import { shellWord } from "../host/quoting.js";
import type { OwnPackage } from "../runtimes/plan.js";
import { cachedFolder, installPinned } from "./agent-cache.js";
import { PINNED_NODE, type Pin, pinOf, resolveBefore } from "./pins.js";
import { installPython } from "./python-agent.js";
import type { SoftwareContext } from "./store.js";

/** What a sandbox made of the host's own files needs in order to run an agent. */
export interface HostAgent {
  /** A program that needs nothing beside it is listed alone, so that its folder stays hidden. */
  readOnlyFolders: string[];
  /** Folders to put first on `PATH`. */
  path: string[];
}

/** The agent that is installed on the host, or else the pinned one, with a Node that can run it. */
export async function hostAgent(agent: string, context: SoftwareContext, own?: OwnPackage): Promise<HostAgent> {
  if (agent === "shell") return { readOnlyFolders: [], path: [] };
  const pin = pinOf(agent, own);
  if (pin.from) return withAdapter(await hostAgent(pin.from, context), pin.args, context);
  const { PACKAGE: name, VERSION: version, PROGRAM: program = agent } = pin.args;
  const onHost = findProgram(program, context.env);
  if (!name || !version) return pythonAgent(pin.fromPypi ?? pin, onHost, context);

  const installation =
    (onHost && examine(onHost, program, name)) ||
    examine(await installPinned({ name, version, program, before: resolveBefore(pin) }, context), program, name);
  if (!installation) {
    throw new HarnessError("unavailable", `${name}@${version} has no program for this machine.`, {
      fix: `Install ${agent} yourself, or use the Docker runtime.`,
    });
  }
  return withLauncher(program, installation, context);
}

/** An adapter is always the pinned one: the settings that harness hands it are not part of any standard. */
async function withAdapter(
  agent: HostAgent,
  pin: Record<string, string>,
  context: SoftwareContext,
): Promise<HostAgent> {
  const { PACKAGE: name = "", VERSION: version = "", PROGRAM: program = "" } = pin;
  const installed = await installPinned({ name, version, program, isLean: true }, context);
  const adapter = await withLauncher(program, examine(installed, program, name) as Installation, context);
  const readOnlyFolders = [...new Set([...agent.readOnlyFolders, ...adapter.readOnlyFolders])];
  return { readOnlyFolders, path: [...agent.path, ...adapter.path] };
}

/** The host's own is used only from /usr, which every sandbox sees whole. Elsewhere its files may be anywhere. */
async function pythonAgent(pin: Pin, onHost: string | undefined, context: SoftwareContext): Promise<HostAgent> {
  if (onHost && isWithin("/usr", onHost) && isWithin("/usr", realPath(onHost)))
    return { readOnlyFolders: [], path: [] };
  const { readOnlyFolders, programs } = await installPython(pin, context);
  return { readOnlyFolders, path: [programs] };
}

/** The launcher names the agent's Node by its path, so the commands that the agent runs still get the host's. */
async function withLauncher(agent: string, installation: Installation, context: SoftwareContext): Promise<HostAgent> {
  const node = installation.needsNode ? [await nodeFor(installation.needsNode, context)] : [];
  const words = [...node, installation.program].map(shellWord);
  const script = `#!/bin/sh\nexec ${words.join(" ")} "$@"\n`;
  const launcher = await cachedFolder(
    { name: `${agent}-launcher`, inputs: [script], env: context.env },
    async (staging) => {
      writeFileSync(join(staging, agent), script);
      chmodSync(join(staging, agent), 0o755);
    },
  );
  return { readOnlyFolders: [installation.root, ...node, launcher], path: [launcher] };
}

async function nodeFor(oldest: string, context: SoftwareContext): Promise<string> {
  if (process.versions.node.localeCompare(oldest, "en", { numeric: true }) >= 0) return realPath(process.execPath);
  const pinned = { name: `node-linux-${process.arch}`, version: PINNED_NODE, program: "node" };
  return realPath(await installPinned(pinned, context));
}

/** An installed agent, as far as reading its files can tell. It is never run outside a sandbox. */
interface Installation {
  program: string;
  /** All that must be visible for it to run: a folder of packages, or the program alone. */
  root: string;
  /** The oldest Node that runs it, as in "22.19.0". Absent for a native program. */
  needsNode?: string;
}

/** Undefined for another program of the same name, and for a version manager's shim, whose dependencies are unknown. */
function examine(path: string, agent: string, packageName: string): Installation | undefined {
  const program = realPath(path);
  const start = startOf(program);
  const isNative = start.startsWith("\x7fELF");
  const found = enclosingPackage(dirname(program), packageName);
  if (found) {
    // Its dependencies may be hoisted beside it.
    const root = found.folder.match(/^.*?\/node_modules(?=\/)/)?.[0] ?? found.folder;
    if (isNative) return { program, root };
    return /^#!.*\bnode\b/.test(start) ? { program, root, needsNode: found.oldestNode } : undefined;
  }
  // The agent pi always has a package.json. A native `pi` is Debian's program that prints the digits of π.
  return isNative && agent !== "pi" && program.split(sep).includes(agent) ? { program, root: program } : undefined;
}

function enclosingPackage(folder: string, name: string): { folder: string; oldestNode: string } | undefined {
  const manifest = readManifest(folder);
  if (manifest?.name === name) return { folder, oldestNode: manifest.engines?.node?.match(/\d[\d.]*/)?.[0] ?? "0" };
  return folder === dirname(folder) ? undefined : enclosingPackage(dirname(folder), name);
}

function readManifest(folder: string): { name?: string; engines?: { node?: string } } | undefined {
  try {
    return JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  } catch {
    return undefined;
  }
}

function startOf(file: string): string {
  const bytes = Buffer.alloc(128);
  const descriptor = openSync(file, "r");
  try {
    return bytes.toString("latin1", 0, readSync(descriptor, bytes));
  } finally {
    closeSync(descriptor);
  }
}

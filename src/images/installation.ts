import { closeSync, openSync, readFileSync, readSync } from "node:fs";
import { dirname, join, sep } from "node:path";
import { realPath } from "../host/paths.js";

/** An installed agent, as far as reading its files can tell. It is never run outside a sandbox. */
export interface Installation {
  program: string;
  /** All that must be visible for it to run: a folder of packages, or the program alone. */
  root: string;
  /** The oldest Node that runs it, as in "22.19.0". Absent for a native program. */
  needsNode?: string;
}

/** Undefined for another program of the same name, and for a version manager's shim, whose needs cannot be told. */
export function examine(path: string, agent: string, packageName: string): Installation | undefined {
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
  // pi always comes with its package.json, and Debian's `pi` prints digits.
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

// Compares this build with the first release, commit ba1d6e3. README.md says how its data was captured.
import { deepStrictEqual } from "node:assert";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { CHECKOUT } from "../support/lab.js";
import { Machine, type MachineOptions } from "../support/machine.js";

/** A built checkout of the release. When it is set, the tests run that build and record what it offers. */
const RELEASE = process.env.COMPAT_RELEASE;

export const PACKAGE = RELEASE ?? CHECKOUT;
export const library = await import(join(PACKAGE, "dist/index.js"));

export function newMachine(options: MachineOptions = {}): Machine {
  const machine = new Machine({ runtime: "bubblewrap", ...options });
  machine.cli.splice(-1, 1, join(PACKAGE, "dist/cli.cjs"));
  return machine;
}

/** Expects every line of released/NAME.txt among `facts`: a later version may add facts, but never drop one. */
export function expectReleased(name: string, facts: string[]): void {
  const file = join(import.meta.dirname, "released", `${name}.txt`);
  if (RELEASE) writeFileSync(file, `${[...new Set(facts)].sort().join("\n")}\n`);
  const released = readFileSync(file, "utf8").trimEnd().split("\n");
  const lost = released.filter((fact) => !facts.includes(fact));
  deepStrictEqual(lost, [], `lost from released/${name}.txt:\n${lost.join("\n")}`);
}

function leavesOf(path: string, value: unknown): [string, unknown][] {
  if (value === undefined) return [];
  if (value === null || typeof value !== "object") return [[path, value]];
  const step = (key: string) => (Array.isArray(value) ? "[]" : `.${key}`);
  const leaves = Object.entries(value).flatMap(([key, inner]) => leavesOf(path + step(key), inner));
  return [[path, Array.isArray(value) ? [] : {}], ...leaves];
}

/** One fact for each key at any depth, with the type of its value. */
export const keysOf = (path: string, value: unknown): string[] =>
  leavesOf(path, value).map(([key, leaf]) => `${key}: ${Array.isArray(leaf) ? "array" : typeof leaf}`);

/** One fact for each plain value at any depth. */
export const valuesOf = (path: string, value: unknown): string[] =>
  leavesOf(path, value)
    .filter(([, leaf]) => typeof leaf !== "object")
    .map(([key, leaf]) => `${key} = ${JSON.stringify(leaf)}`);

export const parseLines = (text: string) =>
  text
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

export async function jsonOf(machine: Machine, args: string[], cwd = machine.workspace) {
  const { stdout, stderr } = await machine.harness([...args, "--json"], { cwd });
  if (stdout === "") throw new Error(`harness ${args.join(" ")} printed no JSON: ${stderr}`);
  return JSON.parse(stdout);
}

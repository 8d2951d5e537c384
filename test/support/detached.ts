import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import type { Machine } from "./machine.js";
import type { RunOptions } from "./process.js";

/** Ends the machine's detached runs with the test, since nothing else would. */
export function stopWithTest(machine: Machine): Machine {
  onTestFinished(async () => {
    if (machine.runIds().length > 0) await machine.harness(["stop", ...machine.runIds()]);
  });
  return machine;
}

/** `harness run -d FLAGS -- sh -c SCRIPT`. Resolves to the run's id. */
export async function detach(machine: Machine, flags: string[], script: string, options?: RunOptions): Promise<string> {
  const { code, stdout, stderr } = await stopWithTest(machine).sandbox(["-d", ...flags], script, options);
  expect(code, stderr).toBe(0);
  expect(stdout).toBe(`${machine.lastRunId()}\n`);
  return stdout.trim();
}

/** The id of the process that owns a run. */
export const ownerOf = (machine: Machine, id: string): number =>
  JSON.parse(readFileSync(join(machine.runsFolder, id, "run.json"), "utf8")).owner.pid;

/** A script that waits until the file exists. */
export const untilExists = (file: string): string => `until [ -e ${file} ]; do sleep 0.05; done`;

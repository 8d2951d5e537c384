import { expect, it } from "vitest";
import { docker } from "../support/engine.js";
import { Machine } from "../support/machine.js";
import type { Result, Running } from "../support/process.js";
import { killWithReaper, processesWith } from "../support/processes.js";
import { newMarker } from "../support/received.js";
import { followNextRun, killContainer } from "./engine-api.js";
import {
  allRecords,
  expectAllLogged,
  expectNextRunToCleanUp,
  LONG,
  leftOnEngine,
  requests,
  scaled,
  WILDCARD,
} from "./rig.js";

const locked = (marker: string) => [
  ...[...WILDCARD, "--setup-egress", "other.test", "--setup", requests(`setup-${marker}`, 2)],
  ...["--", "sh", "-c", requests(marker, 3)],
];

/** Runs once, and calls `strike` at the first event named `step`. */
async function runUntil(machine: Machine, args: string[], step: string, strike: (run: Running) => unknown) {
  const seen = new Set<string>();
  let struck: unknown;
  using _events = await followNextRun(machine, (event) => {
    if (event === step && !seen.has(step)) struck = strike(run);
    seen.add(event);
  });
  const run = machine.start([...machine.runArgs, ...args]);
  const result: Result = await run.done;
  return { ...result, steps: [...seen], struck: await struck };
}

/** The kinds of event in an undisturbed run, in their order. */
async function stepsOf(machine: Machine, args: string[]): Promise<string[]> {
  await expectNextRunToCleanUp(machine);
  const { code, steps } = await runUntil(machine, args, "", () => {});
  expect(code).toBe(0);
  return steps;
}

const sample = (steps: string[]) => steps.filter((_, index) => scaled(index + 1) > scaled(index));

const runningContainers = (name: string) => docker("ps", "--quiet", "--filter", `name=${name}`);

export function killsOnDocker(): void {
  it(
    "of the CLI and its reaper ends the gateway and lets nothing out unlogged, and the next run cleans up",
    LONG,
    async () => {
      const [machine, marker] = [new Machine({ runtime: "docker" }), newMarker()];
      const steps = await stepsOf(machine, locked(marker));
      expect(steps).toEqual(expect.arrayContaining(["network main create", "container setup commit"]));
      for (const [index, step] of sample(steps).entries()) {
        await runUntil(machine, locked(`s${index}-${marker}`), step, killWithReaper);
        await expect.poll(() => runningContainers(`${machine.lastRunId()}-gateway`), { message: step }).toBe("");
        await expectNextRunToCleanUp(machine, step);
      }
      expect(expectAllLogged(marker, allRecords(machine)).length).toBeGreaterThan(5);
    },
  );

  it("of the CLI leaves nothing, even of a sandbox that has a way out of its own", LONG, async () => {
    const [machine, marker] = [new Machine({ runtime: "docker" }), newMarker()];
    const idle = (seconds: number) => ["--egress", "none", "--", "sh", "-c", `sleep ${seconds}; : ${marker}`];
    const steps = await stepsOf(machine, idle(0));
    for (const step of sample(steps.slice(0, steps.indexOf("container main start") + 1))) {
      await runUntil(machine, idle(600), step, (run) => run.child.kill("SIGKILL"));
      await expect.poll(() => processesWith(`"runId":"${machine.lastRunId()}"`)).toEqual([]);
      expect(await leftOnEngine(machine), step).toEqual([]);
    }
  });

  it("of the gateway ends the run with the cause, lets nothing out unlogged, and leaves nothing", LONG, async () => {
    const [machine, marker] = [new Machine({ runtime: "docker" }), newMarker()];
    const steps = await stepsOf(machine, locked(marker));
    const whileItRuns = steps.slice(steps.indexOf("container gateway start"), steps.indexOf("container main die"));
    let failures = 0;
    for (const [index, step] of sample(whileItRuns).entries()) {
      const kill = () => killContainer(`harness-${machine.lastRunId()}-gateway`);
      const { code, stdout, stderr } = await runUntil(machine, locked(`s${index}-${marker}`), step, kill);
      // On a busy machine the program may be done before the kill lands.
      if (code === 0) expect(stdout.match(/hello/g), step).toHaveLength(3);
      else expect([code, stderr], step).toEqual([125, expect.stringContaining("The gateway stopped")]);
      if (code !== 0) failures++;
      expect(machine.auditLog().at(-1), step).toMatchObject({ type: "end", exitCode: code });
      await expect.poll(() => leftOnEngine(machine), { message: step }).toEqual([]);
    }
    expect(failures).toBeGreaterThan(0);
    expectAllLogged(marker, allRecords(machine));
  });
}

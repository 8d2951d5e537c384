// With no engine, a run's steps are the processes that it starts and the records that it writes.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import { Machine } from "../support/machine.js";
import { commandLineOf, descendantsOf, isAlive, processesWith } from "../support/processes.js";
import { newMarker } from "../support/received.js";
import { allRecords, expectAllLogged, expectNextRunToCleanUp, requests, WILDCARD } from "./rig.js";

type Step = (seen: { processes: number[]; records: number }) => boolean;

const isStarter = (pid: number) => /^[^\0]*\0\/starter\.cjs\0$/.test(commandLineOf(pid));

const STEPS: Record<string, Step> = {
  "the outer bubblewrap's start": ({ processes }) => processes.length >= 1,
  "the making of its namespaces": ({ processes }) => processes.length >= 2,
  "the starter's start": ({ processes }) => processes.some(isStarter),
  ...Object.fromEntries(
    [1, 2, 3, 4, 5, 6, 7, 8].map((count): [string, Step] => [`record ${count}`, ({ records }) => records >= count]),
  ),
};

const VICTIMS: Record<string, (cli: number, processes: number[]) => number | undefined> = {
  "the CLI, which holds the gateway,": (cli) => cli,
  "the outer bubblewrap": (_cli, [outer]) => outer,
  "the starter": (_cli, processes) => processes.find(isStarter),
};

export function killsOnBubblewrap(): void {
  it.each(Object.entries(VICTIMS))("of %s ends it all, and lets nothing out unlogged", async (_name, victimOf) => {
    for (const [step, isReached] of Object.entries(STEPS)) {
      const [machine, marker] = [new Machine({ runtime: "bubblewrap" }), newMarker()];
      const setup = ["--setup", requests(`setup-${marker}`, 1)];
      const main = ["sh", "-c", `${requests(marker, 3)}; sleep 600`];
      await using run = machine.start([...machine.runArgs, ...WILDCARD, ...setup, "--", ...main]);
      const cli = run.child.pid as number;
      let processes: number[] = [];
      let victim: number | undefined;
      while (!victim) {
        await sleep(1);
        expect(run.child.exitCode, run.output.stderr).toBeNull();
        processes = descendantsOf(cli);
        if (isReached({ processes, records: allRecords(machine).length })) victim = victimOf(cli, processes);
      }
      process.kill(victim, "SIGKILL");

      const left = () => [cli, ...processes, ...processesWith(marker), ...processesWith(machine.workspace)];
      await expect
        .poll(() => left().filter(isAlive).map(commandLineOf), { message: step, timeout: 20_000 })
        .toEqual([]);
      const { code, stderr } = await run.done;
      if (victim !== cli) expect([code, stderr], step).toEqual([125, expect.stringContaining("harness: The sandbox ")]);
      expectAllLogged(marker, allRecords(machine));
      if (step === "record 8") await expectNextRunToCleanUp(machine);
    }
  });

  it("of a program's own bubblewrap ends the program, with the exit code of a kill", async () => {
    const [machine, marker] = [new Machine({ runtime: "bubblewrap" }), newMarker()];
    await using run = machine.start([...machine.runArgs, "--", "sh", "-c", `echo up; sleep 600; : ${marker}`]);
    await run.waitFor(/^up/);
    const inner = descendantsOf(run.child.pid as number).find((pid) => commandLineOf(pid).includes(marker));
    process.kill(inner as number, "SIGKILL");
    expect((await run.done).code).toBe(137);
    expect(processesWith(marker)).toEqual([]);
  });
}

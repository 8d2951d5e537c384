// The background process is killed at each step: Docker's events, or on bubblewrap its processes and records.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import { Machine } from "../support/machine.js";
import type { RuntimeName } from "../support/needs.js";
import { commandLineOf, descendantsOf, isAlive, processesWith } from "../support/processes.js";
import { newMarker } from "../support/received.js";
import { followNextRun } from "./engine-api.js";
import { allRecords, expectAllLogged, expectNextRunToCleanUp, LONG, requests, scaled, WILDCARD } from "./rig.js";

export function killsOfBackground(runtime: RuntimeName): void {
  it("of a detached run's process ends it all, and lets nothing out unlogged", LONG, async () => {
    const [machine, marker] = [new Machine({ runtime }), newMarker()];
    await expectNextRunToCleanUp(machine);
    let kills = 0;
    for (let step = 0, hasEnded = false; !hasEnded; step += Math.round(100 / scaled(100))) {
      let events = 0;
      using _events = await followNextRun(machine, () => events++);
      const earlier = allRecords(machine).length;
      const setup = ["--setup", requests(`setup${step}-${marker}`, 1)];
      const main = ["sh", "-c", `${requests(`main${step}-${marker}`, 2)}; sleep 0.5`];
      await using launcher = machine.start([...machine.runArgs, "-d", ...WILDCARD, ...setup, "--", ...main]);
      const isBackground = (pid: number) => commandLineOf(pid).includes("background.cjs");
      const findBackground = () => descendantsOf(launcher.child.pid as number).find(isBackground);
      const background = await expect.poll(findBackground, { interval: 1 }).toBeDefined().then(findBackground);

      const seen = new Set<number>();
      while (isAlive(background) && events + seen.size + allRecords(machine).length - earlier < step) {
        for (const pid of descendantsOf(background)) seen.add(pid);
        await sleep(1);
      }
      hasEnded = !isAlive(background);
      if (!hasEnded) kills += Number(process.kill(background, "SIGKILL"));

      const { code, stdout, stderr } = await launcher.done;
      if (stdout === "")
        expect([code, stderr], `step ${step}`).toEqual([125, expect.stringContaining("background process")]);
      const left = () => [...seen, ...processesWith(marker)].filter(isAlive).map(commandLineOf);
      await expect.poll(left, { message: `step ${step}` }).toEqual([]);
      expect(JSON.parse((await machine.harness(["ps", "--json"])).stdout)).toEqual([]);
      await expectNextRunToCleanUp(machine, `step ${step}`);
    }
    expect(kills).toBeGreaterThanOrEqual(scaled(10));
    expect(expectAllLogged(marker, allRecords(machine)).length).toBeGreaterThan(2);
  });
}

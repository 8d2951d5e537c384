import { describe, expect, it } from "vitest";
import { leftovers } from "../../support/engine.js";
import { Machine } from "../../support/machine.js";
import { describeInLab } from "../../support/needs.js";
import { Relay } from "./relay.js";

const NETWORKS = [
  { network: "a gateway", flags: ["--egress", "allowed.test"] },
  { network: "no gateway", flags: [] },
];
const MAX_CALLS = 60;
const HUNG_MS = 60_000;
const LOSS = /^harness: (The Docker engine at \S+ stopped answering|Cannot reach a Docker engine at \S+ .+)\.$/m;

/** The engine finishes a call whose caller is gone, so a thing may appear after one pass. */
async function leftAfterPrune(runIds: string[]): Promise<string[]> {
  await new Machine({ runtime: "docker" }).harness(["prune"]);
  return (await Promise.all(runIds.map(leftovers))).flat();
}

/** One run for each call that a run makes, with the engine lost in the middle of that call's answer. */
async function loseAtEachCall(flags: string[], script: string) {
  const runs = [];
  for (let lostAt = 1; lostAt <= MAX_CALLS; lostAt++) {
    const relay = new Relay({ lostAt });
    const result = await relay.machine.sandbox(flags, script, { timeout: HUNG_MS, killSignal: "SIGKILL" });
    if (!relay.lastCall) return runs;
    runs.push({ ...result, call: relay.lastCall, ids: relay.machine.runIds() });
  }
  throw new Error(`a run makes more than ${MAX_CALLS} calls`);
}

describeInLab("an engine that is lost", () => {
  describe.each(NETWORKS)("in a run with $network", ({ flags }) => {
    it("ends the run with the cause, and prune removes the rest", async () => {
      const relay = new Relay();
      const { machine } = relay;
      await using running = machine.start([...machine.runArgs, ...flags, "--", "sh", "-c", "echo up; sleep 600"]);
      await running.waitFor(/^up/);
      relay.cut();
      expect(await running.done).toMatchObject({ code: 125, stderr: expect.stringMatching(LOSS) });
      await expect.poll(() => leftAfterPrune(machine.runIds())).toEqual([]);
    });

    it("gives the cause or the program's own exit code, whichever answer breaks off", {
      timeout: 300_000,
    }, async () => {
      const runs = await loseAtEachCall(flags, "exit 7");
      const isHonest = ({ code, stderr }) => code === 7 || (code === 125 && LOSS.test(stderr));
      expect(runs.filter((run) => !isHonest(run))).toEqual([]);
      expect(runs.filter(({ code }) => code === 125).length).toBeGreaterThan(8);
      await expect.poll(() => leftAfterPrune(runs.flatMap(({ ids }) => ids))).toEqual([]);
    });
  });
});

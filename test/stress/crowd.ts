import { expect, it } from "vitest";
import { Machine } from "../support/machine.js";
import type { RuntimeName } from "../support/needs.js";
import { descendantsOf, isAlive } from "../support/processes.js";
import { newMarker, originsReceived } from "../support/received.js";
import { LONG, leftOnEngine, scaled } from "./rig.js";

const RUNS = scaled(40);

export function crowd(runtime: RuntimeName): void {
  it(`works ${RUNS} at once, each with its own network, rules and log, and leaves nothing`, LONG, async () => {
    const [machine, marker] = [new Machine({ runtime }), newMarker()];
    const hosts = Array.from({ length: RUNS }, (_, index) => `n${index}-${marker}.allowed.test`);
    const network = runtime === "docker" ? "$HTTP_PROXY" : "$(readlink /proc/self/ns/net)";
    const runs = hosts.map((host, index) => {
      const neighbours = `curl -s https://${hosts.at(index - 1)}/neighbour`;
      const script = `echo "on ${network}"; read _; ${neighbours}; curl -sS https://${host}/own`;
      return machine.start([...machine.runArgs, "--egress", host, "--", "sh", "-c", script]);
    });
    const opened = await Promise.allSettled(runs.map(async (run) => (await run.waitFor(/^on (\S+)\n/m))[1]));
    const processes = runs.flatMap(({ child }) => descendantsOf(child.pid as number));
    for (const run of runs) run.child.stdin.end();
    const results = await Promise.all(runs.map((run) => run.done));

    expect(results.filter(({ code }) => code !== 0)).toEqual([]);
    expect(new Set(opened.map((outcome) => outcome.status === "fulfilled" && outcome.value)).size).toBe(RUNS);
    const arrived = originsReceived(marker).filter(({ kind }) => kind === "request");
    expect(arrived.map(({ host, url }) => `${host}${url}`).sort()).toEqual(hosts.map((host) => `${host}/own`).sort());
    expect(machine.runIds()).toHaveLength(RUNS);
    for (const id of machine.runIds()) {
      const [start, ...rest] = machine.auditLog(id);
      const index = hosts.findIndex((host) => start.rules[0].startsWith(host));
      expect(rest).toMatchObject([
        { decision: "deny", host: hosts.at(index - 1) },
        { decision: "allow", host: hosts[index] },
        { type: "close" },
        { type: "end", exitCode: 0 },
      ]);
    }
    await expect.poll(() => leftOnEngine(machine)).toEqual([]);
    await expect.poll(() => processes.filter(isAlive)).toEqual([]);
  });
}

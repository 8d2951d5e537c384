// The limits are those of docs/gateway.md.
import { expect, it, type TestContext } from "vitest";
import { Machine } from "../support/machine.js";
import type { RuntimeName } from "../support/needs.js";
import { gatewayPeak } from "../support/processes.js";
import { dnsReceived, newMarker, originsReceived } from "../support/received.js";
import { LONG, programs, scaled } from "./rig.js";

const CONNECTIONS = 8192;
const REFUSAL_BURST = 1000;
const FOLD_SECONDS = 5;
/** Ten targets by name, and one record for each way in and reason. */
const RECORDS_PER_FOLD = 10 + 6;

interface Flood {
  kind: "stalled" | "huge" | "refused" | "dns";
  count: number;
  maxMib: number;
}

/** Checks what holds for every flood. Resolves to the answers that the sandbox got, and the log's counts by reason. */
async function withstand(runtime: RuntimeName, { kind, count, maxMib }: Flood, { annotate }: TestContext) {
  const [machine, marker] = [new Machine({ runtime, files: programs() }), newMarker()];
  const flood = ["node", "flood.mjs", kind, `${count}`, marker];
  await using run = machine.start([...machine.runArgs, "--egress", "*.allowed.test,other.test:7777", "--", ...flood]);
  const { answers, roundTrips } = JSON.parse((await run.waitFor(/^report (.*)\n/m))[1] as string);
  const peak = await gatewayPeak(machine, run);
  run.child.stdin.end();
  const { code, stderr } = await run.done;

  const log = machine.auditLog();
  const refusals = log.filter(({ decision }) => decision === "deny");
  const reasons: Record<string, number> = {};
  for (const { reason, count = 1 } of refusals) reasons[reason] = (reasons[reason] ?? 0) + count;
  await annotate(JSON.stringify({ peakMib: peak, records: refusals.length, reasons, answers, roundTrips }));
  const seconds = Math.ceil((Date.parse(log.at(-1).time) - Date.parse(log[0].time)) / 1000);
  expect(code).toBe(0);
  expect([...originsReceived(marker), ...dnsReceived(marker)]).toEqual([]);
  expect(log.at(-1).totals).toMatchObject({ allowed: 2, refused: count });
  expect(refusals.length).toBeLessThanOrEqual(
    REFUSAL_BURST + seconds + (seconds / FOLD_SECONDS + 1) * RECORDS_PER_FOLD,
  );
  expect(stderr.split("\n").length).toBeLessThan(60);
  expect(roundTrips).not.toContain(0);
  expect(peak).toBeLessThan(maxMib);
  return { answers, reasons };
}

export function floods(runtime: RuntimeName): void {
  it("has its stalled handshakes timed out, and those past the limit turned away", LONG, async (context) => {
    const count = scaled(9000);
    const { reasons } = await withstand(runtime, { kind: "stalled", count, maxMib: 640 }, context);
    // The allowed stream holds one place.
    const admitted = Math.min(count, CONNECTIONS - 1);
    expect({ overloaded: 0, ...reasons }).toEqual({ malformed: admitted, overloaded: count - admitted });
  });

  it("has its huge heads and hellos refused", LONG, async (context) => {
    const count = scaled(3000);
    const { reasons } = await withstand(runtime, { kind: "huge", count, maxMib: 256 }, context);
    expect(reasons).toEqual({ malformed: count });
  });

  it("has a flood of connections to unlisted names refused, each with an answer", LONG, async (context) => {
    const count = 4 * scaled(5000);
    expect(await withstand(runtime, { kind: "refused", count, maxMib: 256 }, context)).toEqual({
      answers: { 403: count * 0.75, alert: count * 0.25 },
      reasons: { "not-listed": count },
    });
  });

  it("has a flood of lookups of unlisted names refused, each with an answer", LONG, async (context) => {
    const count = scaled(20_000);
    expect(await withstand(runtime, { kind: "dns", count, maxMib: 256 }, context)).toEqual({
      answers: { ENOTFOUND: count },
      reasons: { "not-listed": count },
    });
  });
}

import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { all, doctor } from "../run/diagnosis.js";
import { Machine } from "../support/machine.js";
import { describeEachRuntime } from "../support/needs.js";

describeEachRuntime("harness doctor", (runtime) => {
  it("proves every protection for an ordinary user, and leaves no run or folder behind", async () => {
    const machine = new Machine({ runtime, ordinaryUser: true });
    expect(await doctor(machine)).toMatchObject({ code: 0, version: 1, ok: true, runtime, protections: all("ok") });
    expect(machine.runIds()).toEqual([]);
    expect(readdirSync(join(machine.home, ".cache/harness")).filter((name) => name.startsWith("doctor"))).toEqual([]);
  });
});

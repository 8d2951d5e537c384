import { existsSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { Machine } from "../support/machine.js";
import { describeInLab } from "../support/needs.js";
import { run } from "../support/process.js";
import { smallCheckout } from "./small-checkout.js";

describeInLab("the set-up, as an ordinary user", () => {
  it("prints the line that installs a missing package", async () => {
    const machine = new Machine({ ordinaryUser: true });
    symlinkSync(machine.home, join(smallCheckout(machine.workspace), "node_modules"));
    machine.write({ "scripts/system-packages.json": '{ "start": ["curl", "not-installed"] }' });
    const { code, stderr } = await run(["node", "scripts/start.mjs"], machine.spawnOptions());
    const advice = existsSync("/usr/bin/apt-get") ? "run: sudo apt-get install" : "install what Debian calls:";
    expect(stderr).toContain(`setup: missing packages; ${advice} not-installed\n`);
    expect(code).toBe(1);
  });
});

// What happens when the machine cannot give a sandbox what it needs. test/desktop has the limits that do hold.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { CHECKOUT } from "../../support/lab.js";
import { Machine } from "../../support/machine.js";
import { describeUnless, lacksBubblewrap, lacksLab } from "../../support/needs.js";
import { outputOf } from "../../support/process.js";

const runtime = "bubblewrap";

describeUnless(lacksLab() ?? lacksBubblewrap(), "bubblewrap", () => {
  // The lab's user has never logged in, so it has no systemd of its own on any machine.
  it("stops a run whose limit it cannot enforce, with the cause and the fix", async () => {
    const machine = new Machine({ runtime, ordinaryUser: true });
    const { code, stderr } = await machine.sandbox(["--memory", "64m"], "touch ran");
    expect([code, existsSync(join(machine.workspace, "ran"))]).toEqual([125, false]);
    expect(stderr).toMatch(/Cannot limit the sandbox's resources: .*(systemd|cgroup v2).*leave the limits out/s);
  });

  it("opens the sessions that it has descriptors for, and rejects the rest", async () => {
    const program = `const { Sandboxes } = require(${JSON.stringify(join(CHECKOUT, "dist/index.cjs"))});
      const sandboxes = new Sandboxes({ workspace: "." });
      const opening = Array.from({ length: 40 }, (_, n) => sandboxes.open("user" + n));
      Promise.all(opening.map((one) => one.then(() => "open", (error) => error.message))).then(async (outcomes) => {
        await sandboxes[Symbol.asyncDispose]();
        console.log(JSON.stringify(outcomes));
      });`;
    const argv = ["prlimit", "--nofile=256", process.execPath, "-e", program];
    const outcomes = JSON.parse(await outputOf(argv, new Machine({ runtime }).spawnOptions()));
    const kinds = outcomes.map((outcome: string) => outcome.match(/too many open files/)?.[0] ?? outcome);
    expect(new Set(kinds)).toEqual(new Set(["open", "too many open files"]));
  });
});

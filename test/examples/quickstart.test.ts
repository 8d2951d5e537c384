import { join } from "node:path";
import { expect, it } from "vitest";
import { CHECKOUT } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeUnless, lacksBubblewrap } from "../support/needs.js";
import { run } from "../support/process.js";

const example = join(CHECKOUT, "examples/quickstart/run.mjs");

describeUnless(lacksBubblewrap(), "the quickstart", () => {
  it("reaches its server, is refused an unlisted host, and shows the summary and the log", async () => {
    const machine = new Machine();
    const { code, stdout, stderr } = await run([process.execPath, example], machine.spawnOptions());

    expect(code, stderr).toBe(0);
    const [duringRun, log] = stdout.split("$ harness audit show");
    expect(duringRun).toMatch(/Hello from your machine's loopback.*403/s);
    // The summary comes first, with no warning before it.
    expect(stderr).toMatch(/^harness: Run .*unlisted\.example/s);
    expect(log).toMatch(/host\.docker\.internal.*unlisted\.example/s);
    expect(machine.auditLog()[0]).toMatchObject({ type: "start", runtime: "bubblewrap" });
    expect(machine.decisions().filter(({ via }) => via !== "dns")).toMatchObject([
      { decision: "allow", host: "host.docker.internal" },
      { decision: "deny", host: "unlisted.example", reason: "not-listed" },
    ]);
  });
});

import { join } from "node:path";
import { expect, it } from "vitest";
import { loadStockImage, STOCK_IMAGE_TIMEOUT } from "../lab/stock-images.js";
import { CHECKOUT } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeInLab, describeUnless, lacksBubblewrap } from "../support/needs.js";
import { run } from "../support/process.js";

const example = join(CHECKOUT, "examples/quickstart/run.mjs");

describeUnless(lacksBubblewrap(), "the quickstart", () => {
  it("reaches its server, is refused an unlisted host, and shows the summary and the log", async () => {
    const machine = new Machine();
    const { code, stdout, stderr } = await run([process.execPath, example], machine.spawnOptions());

    expect(code, stderr).toBe(0);
    const [duringRun, log] = stdout.split("$ harness audit show");
    expect(duringRun).toMatch(/Hello from your machine's loopback.*403/s);
    expect(stderr).toContain("unlisted.example");
    expect(log).toMatch(/host\.docker\.internal.*unlisted\.example/s);
    expect(machine.auditLog()[0]).toMatchObject({ type: "start", runtime: "bubblewrap" });
    expect(machine.decisions().filter(({ via }) => via !== "dns")).toMatchObject([
      { decision: "allow", host: "host.docker.internal" },
      { decision: "deny", host: "unlisted.example", reason: "not-listed" },
    ]);
  });
});

describeInLab("the quickstart, where bubblewrap cannot make a sandbox", () => {
  it("runs on Docker", { timeout: STOCK_IMAGE_TIMEOUT }, async () => {
    await loadStockImage("shell");
    const machine = new Machine();
    const broken = [
      "unshare",
      "--mount",
      "sh",
      "-c",
      'mount --bind /bin/false "$(command -v bwrap)" && exec "$@"',
      "sh",
    ];
    const { code, stderr } = await run([...broken, process.execPath, example], machine.spawnOptions());
    expect(code, stderr).toBe(0);
    expect(machine.auditLog()[0]).toMatchObject({ type: "start", runtime: "docker" });
  });
});

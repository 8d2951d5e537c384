import { join } from "node:path";
import { expect, it } from "vitest";
import { loadStockImage, STOCK_IMAGE_TIMEOUT } from "../lab/stock-images.js";
import { CHECKOUT } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeInLab } from "../support/needs.js";
import { run } from "../support/process.js";

const example = join(CHECKOUT, "examples/quickstart/run.mjs");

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

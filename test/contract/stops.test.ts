import { join } from "node:path";
import { expect, it } from "vitest";
import { Sandboxes } from "../../dist/index.js";
import { CHECKOUT, LAB_IMAGE } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeEachRuntime } from "../support/needs.js";
import { outputOf } from "../support/process.js";

describeEachRuntime("the library", (runtime) => {
  const image = runtime === "docker" ? LAB_IMAGE : undefined;

  it("lets `harness delete` end a session whose set-up hangs", async () => {
    const machine = new Machine({ runtime });
    const sandboxes = new Sandboxes(
      { image, setup: "touch began; sleep 600" },
      { cwd: machine.workspace, env: machine.env },
    );
    const refused = expect(sandboxes.open("stuck")).rejects.toThrow(/is closed/);
    await expect.poll(() => machine.read("began"), { timeout: 60_000 }).toBe("");
    await machine.harness(["delete", sandboxes.nameOf("stuck")]);
    await refused;
    expect(machine.auditLog().at(-1)).toMatchObject({ type: "end", exitCode: 125 });
  });

  it("lets its host exit although a client of a published port has stopped reading", async () => {
    const machine = new Machine({ runtime });
    const flood =
      "net.createServer((c) => { c.write(Buffer.alloc(64e6)); setTimeout(process.exit, 1500) }).listen(8000, () => console.log())";
    const host = `import { run } from ${JSON.stringify(join(CHECKOUT, "dist/index.js"))};
      import { connect } from "node:net";
      import { PassThrough } from "node:stream";
      const port = ${{ docker: 18451, bubblewrap: 18452 }[runtime]};
      const stdout = new PassThrough().once("data", () => connect(port, "127.0.0.1").on("error", () => {}).pause().unref());
      const spec = ${JSON.stringify({ image, egress: [], command: ["node", "-e", flood] })};
      console.log((await run({ ...spec, ports: ["127.0.0.1:" + port + ":8000"] }, { stdout })).status);`;
    expect(await outputOf([process.execPath, "--input-type=module", "-e", host], machine.spawnOptions())).toBe(
      "succeeded",
    );
  });
});

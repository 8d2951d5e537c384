import { expect, it } from "vitest";
import { Machine } from "../support/machine.js";
import { describeEachRuntime } from "../support/needs.js";

describeEachRuntime("a run", (runtime) => {
  it("uses nothing that a later Node would warn of", async () => {
    const machine = new Machine({ runtime, env: { NODE_OPTIONS: "--pending-deprecation" } });
    const { code, stdout, stderr } = await machine.sandbox(
      ["--egress", "allowed.test"],
      "curl -s https://allowed.test",
    );
    expect([code, stdout]).toEqual([0, "hello from allowed.test\n"]);
    expect(stderr).not.toContain("DeprecationWarning");
  });
});

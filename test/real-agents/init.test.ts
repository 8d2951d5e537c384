import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { STOCK_IMAGE_TIMEOUT } from "../lab/stock-images.js";
import { describeEachRuntime } from "../support/needs.js";
import { machineWith } from "./machines.js";

describeEachRuntime("a new user", (runtime) => {
  it("gets from init to a locked agent with no flag but the prompt", { timeout: STOCK_IMAGE_TIMEOUT }, async () => {
    const options = { files: { "package-lock.json": "{}" }, env: { ANTHROPIC_API_KEY: "sk-ant-api03-of-a-new-user" } };
    const machine = await machineWith("claude", runtime, options);
    await machine.harness(["init", "--yes"]);
    const { code, stdout, stderr } = await machine.harness(["-p", "write the file"]);
    expect([code, stdout.trim()], stderr).toEqual([0, "Wrote hello.txt."]);
    expect(new Set(machine.decisions().map(({ host }) => host))).toEqual(new Set(["api.anthropic.com"]));
    expect(existsSync(join(machine.workspace, "hello.txt"))).toBe(false);
    await machine.harness(["accept"]);
    expect(existsSync(join(machine.workspace, "hello.txt"))).toBe(true);
  });
});

import { expect, it } from "vitest";
import { pinOf } from "../../src/images/pins.js";
import { Machine } from "../support/machine.js";
import { describeUnless, lacksBubblewrap, lacksLab } from "../support/needs.js";
import { pathWithRealNpm } from "./machines.js";

describeUnless(lacksLab() ?? lacksBubblewrap(), "on bubblewrap, an agent that the host lacks", () => {
  it("is installed on first use, and works", { timeout: 600_000 }, async () => {
    const machine = new Machine({ runtime: "bubblewrap", env: { PATH: await pathWithRealNpm() } });
    const args = ["-a", "pi", "--model-url", "http://api.openai.com/v1", "-p", "write the file"];
    const { PACKAGE, VERSION } = pinOf("pi").args;
    expect(await machine.harness(args)).toEqual({
      code: 0,
      stdout: "Wrote hello.txt.\n",
      stderr: expect.stringContaining(`Installing ${PACKAGE}@${VERSION}`),
    });
    expect(machine.read("hello.txt")).not.toBe("");
    expect(await machine.harness(args)).toMatchObject({ code: 0, stderr: expect.not.stringContaining("Installing") });
  });
});

import { chmodSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { pinOf } from "../../src/images/pins.js";
import { outsideLab } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeUnless, lacksBubblewrap, lacksLab } from "../support/needs.js";
import { outputOf } from "../support/process.js";
import { scratchFolder } from "../support/scratch.js";

/** A PATH with no agent, whose npm is the real one, run where it can reach its registry. */
async function pathWithRealNpm() {
  const settings = ["LAB_CALLER", "HOME", "PATH", "NODE_EXTRA_CA_CERTS"].map(
    (name) => `${name}=${process.env[name] ?? ""}`,
  );
  const npm = await outputOf(["sh", "-c", "command -v npm"]);
  const words = ["/usr/bin/env", ...settings, ...outsideLab([npm])].map((word) => `'${word}'`);
  const bin = scratchFolder({ npm: `#!/bin/sh\nexec ${words.join(" ")} "$@"\n` });
  chmodSync(join(bin, "npm"), 0o755);
  return `${bin}:/usr/bin:/bin`;
}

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

// What the built library makes of a caller that has no compiler.
import { describe, expect, it } from "vitest";
import { run } from "../dist/index.js";
import { Machine } from "./support/machine.js";
import { workflow } from "./workflow/files.js";

function optionsOnNewMachine() {
  const machine = new Machine({ runtime: "bubblewrap", files: { "harness.yaml": workflow({ command: "true" }) } });
  return { cwd: machine.workspace, env: machine.env };
}

describe("a spec", () => {
  it.each([
    [{ name: "demo", seed: { files: [] } }, 'no option "seed"'],
    [{ configFiles: [] }, 'no option "configFiles"'],
  ])("is refused with %j", async (spec, message) => {
    await expect(run({ command: ["true"], ...spec }, optionsOnNewMachine())).rejects.toThrow(message);
  });
});

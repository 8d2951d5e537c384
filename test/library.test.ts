// What the built library makes of a caller that has no compiler.
import { describe, expect, it } from "vitest";
import { applyWorkflow, run, Sandboxes, startWorkflow } from "../dist/index.js";
import { schemaFaults } from "./audit/logs.js";
import { Machine } from "./support/machine.js";
import { describeUnless, lacksBubblewrap } from "./support/needs.js";
import { workflow } from "./workflow/files.js";

function optionsOnNewMachine() {
  const machine = new Machine({ runtime: "bubblewrap", files: { "harness.yaml": workflow({ command: "true" }) } });
  return { cwd: machine.workspace, env: machine.env };
}

describe("a spec", () => {
  it.each([
    [{ name: "demo", seed: { files: [] } }, 'no option "seed"'],
    [{ target: { namespce: "a" } }, 'no option "namespce"'],
    [{ configFiles: [] }, 'no option "configFiles"'],
  ])("is refused with %j", async (spec, message) => {
    await expect(run({ command: ["true"], ...spec }, optionsOnNewMachine())).rejects.toThrow(message);
  });
});

describe("a workflow's options", () => {
  it.each([
    [{ egress: [] }, 'no option "egress"'],
    [{ overides: {} }, 'no option "overides"'],
    [{ text: workflow({ command: "true" }) }, 'no option "text"'],
    [{ args: "ls" }, '"args" must be a list of strings'],
    [{ overrides: { secrets: "A@a.test" } }, '"secrets" must be a list of strings'],
    [{ overrides: { target: { namespce: "a" } } }, 'no option "namespce"'],
    [{ overrides: { seed: { files: [] } } }, 'no option "seed"'],
  ])("are refused with %j", async (given, message) => {
    const options = { ...optionsOnNewMachine(), ...given };
    await expect(applyWorkflow("harness.yaml", options)).rejects.toThrow(message);
    expect(() => startWorkflow("harness.yaml", options)).toThrow(message);
  });

  it("do not take the file's place", async () => {
    await expect(applyWorkflow(optionsOnNewMachine())).rejects.toThrow("No workflow file is named");
  });
});

it.each(["signal", "waitForRemoval", "stdin", "stdout", "terminal", "onEvent"])("sessions refuse a run's %s", (key) => {
  expect(() => new Sandboxes({}, { [key]: {} })).toThrow(`no option "${key}"`);
});

describeUnless(lacksBubblewrap(), "onRecord", () => {
  it("gets the records as the log holds them, seal included", async () => {
    const machine = new Machine({ runtime: "bubblewrap" });
    const records: unknown[] = [];
    const onRecord = (record: unknown) => void records.push(record);
    await run({ command: ["true"], egress: [] }, { cwd: machine.workspace, env: machine.env, onRecord });
    expect(schemaFaults(records)).toEqual([]);
    expect(records).toEqual(machine.auditLog());
  });
});

// An empty value is often a shell variable that was not set. It must never drop a protection without a word.
import { expect, it } from "vitest";
import { gatherFacts } from "../../src/plan/facts.js";
import { plan } from "../../src/plan/plan.js";
import { AGENT_OPTIONS, isLocked, OPTIONS } from "../../src/spec/options.js";
import { scratchFolder } from "../support/scratch.js";
import { load, workflow } from "../workflow/files.js";

const caller = { runId: "run", cwd: scratchFolder(), env: { HOME: scratchFolder() }, terminal: false, stdin: false };
const runtime = { name: "docker", description: "docker", bridgesToMachine: true, rootless: false } as const;
const planned = async (spec) => plan(spec, await gatherFacts(spec, caller), runtime).plan;

it("refuses every option that is blank, alone or in a list", async () => {
  const agent = (options) => ({ agent: { prompt: "hi", ...options } });
  const specs = ["", " ", [""], [" "], null].flatMap((blank) => [
    ...Object.keys(OPTIONS).map((key) => ({ egress: ["a.test"], setup: "true", [key]: blank })),
    ...Object.keys(AGENT_OPTIONS).map((key) => agent({ [key]: blank })),
  ]);
  const accepted = [];
  for (const spec of specs) {
    const error = await planned(spec).then(
      () => undefined,
      (thrown) => thrown,
    );
    if (error?.name !== "HarnessError") accepted.push(spec);
  }
  // An argument of a program may be blank.
  expect(accepted.filter(({ command, agent }) => !command && !agent?.args)).toEqual([]);
});

it("refuses a limit of zero or NaN, which is no absence of one", async () => {
  for (const key of ["timeoutMs", "maxTokens", "budgetUsd", "memory", "cpus", "maxProcesses"]) {
    for (const value of [0, Number.NaN]) {
      await expect(planned({ egress: ["api.openai.com"], [key]: value }), key).rejects.toMatchObject({
        code: "invalid-input",
      });
    }
  }
});

it("gives an empty list of what is allowed a gateway that allows nothing", async () => {
  for (const key of ["egress", "allowRequests", "git", "setupEgress"]) {
    expect((await planned({ [key]: [] })).network, key).toMatchObject({
      kind: "gateway",
      gateway: { policy: { mode: "enforce", rules: [], requestRules: [] } },
    });
  }
});

it("never reads an empty egress section of a file as an open network", () => {
  const sections = ["", "{}", "[]", "''", "{allow: }", "{allow: []}", "{allow: ''}", "{requests: []}", "{git: []}"];
  const isOpen = (section: string) => {
    try {
      return !isLocked(load(workflow(`command: id\negress: ${section}`)).spec);
    } catch {
      return false;
    }
  };
  expect(sections.filter(isOpen)).toEqual([]);
});

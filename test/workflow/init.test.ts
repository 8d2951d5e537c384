import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { findProject } from "../../src/workflow/trust/store.js";
import { Machine } from "../support/machine.js";
import { describeUnless, lacksProgram } from "../support/needs.js";
import { openTerminal } from "../support/terminal.js";
import { load, PLAN } from "./files.js";

const INIT = ["init", "--non-interactive"];

describe("harness init", () => {
  it("takes the key from the environment, and keeps it outside", async () => {
    const machine = new Machine();
    await machine.harness([...INIT, "-a", "claude", "--egress", ".example.com,!a.example.com"]);
    const { stdout } = await machine.harness([...PLAN, "--json"], { env: { ANTHROPIC_API_KEY: "sk-ant-hunter2" } });
    expect(JSON.parse(stdout)).toMatchObject({
      name: "work",
      network: {
        rules: ["api.anthropic.com", ".example.com", "!a.example.com"],
        secrets: [{ name: "ANTHROPIC_API_KEY" }],
      },
    });
    expect(JSON.parse((await machine.harness([...PLAN, "--json"])).stdout).notices).toEqual([
      "claude has no key. Set one, such as ANTHROPIC_API_KEY, or use the local model with --local. With a subscription, run `harness login claude`.",
    ]);
  });

  it("gives the shell agent a command, not a sentence", async () => {
    const machine = new Machine();
    await machine.harness([...INIT, "-a", "shell"]);
    expect(load(machine.read("harness.yaml")).spec.agent.prompt).toBe("ls");
  });

  it("reads no project, makes no draft and trusts nothing for a script, unless that says --yes", async () => {
    const machine = new Machine({ files: { "package.json": "{}" } });
    const state = async () => [
      load(machine.read("harness.yaml")).spec.egress,
      load(machine.read("harness.yaml")).spec.draft,
      findProject(machine.workspace, machine.env).untrusted,
    ];
    await machine.harness(INIT);
    expect(await state()).toEqual([[], undefined, join(machine.workspace, "harness.yaml")]);
    await machine.harness(["init", "--yes", "--force"]);
    expect(await state()).toEqual([["preset:npm"], true, undefined]);
  });

  it("replaces a file only with --force, and never through a link", async () => {
    const machine = new Machine({ files: { mine: "mine" } });
    symlinkSync("mine", join(machine.workspace, "harness.yaml"));
    expect((await machine.harness(INIT)).stderr).toContain("exists already");
    expect((await machine.harness([...INIT, "--force"])).code).toBe(0);
    expect([machine.read("mine"), machine.read("harness.yaml")]).toEqual(["mine", expect.stringContaining("type: pi")]);
  });

  it.each([
    [["init"], "Add --non-interactive"],
    [[...INIT, "-a", "claude", "--egress", "none"], "cannot reach anthropic"],
    [[...INIT, "--egress", "*"], "is not valid"],
    [[...INIT, "-a", "claude", "--provider", "openai"], "Choose from: anthropic, local"],
  ])("refuses %j", async (args, message) => {
    const machine = new Machine();
    expect(await machine.harness(args)).toMatchObject({ code: 125, stderr: expect.stringContaining(message) });
    expect(() => machine.read("harness.yaml")).toThrow("ENOENT");
  });
});

describeUnless(lacksProgram("tmux"), "harness init on a terminal", () => {
  it("shows what it proposes, and trusts it after one key", async () => {
    const machine = new Machine({ files: { "uv.lock": "" }, env: { OPENAI_API_KEY: "k" } });
    await using terminal = await openTerminal(machine, [...machine.cli, "init"]);
    await expect.poll(terminal.screen).toMatch(/type: codex[\s\S]*preset:pypi[\s\S]*Use this set-up/);
    await terminal.press("Enter");
    await expect.poll(terminal.screen).toContain("exited 0");
    expect(findProject(machine.workspace, machine.env).trusted).toBeDefined();
  });

  it("asks for what no flag gave", async () => {
    const machine = new Machine();
    await using terminal = await openTerminal(machine, [...machine.cli, "init", "-p", "go"]);
    const answers = {
      "run called": ["mine"],
      "Which agent": ["Down"],
      "Whose model": ["Down"],
      "What else": ["Space"],
    };
    for (const [question, keys] of Object.entries(answers)) {
      await expect.poll(terminal.screen).toContain(question);
      await terminal.press(...keys, "Enter");
    }
    await expect.poll(terminal.screen).toContain("exited 0");
    expect(load(machine.read("harness.yaml")).spec).toMatchObject({
      ...{ name: "mine", agent: { name: "opencode", prompt: "go" } },
      ...{ egress: ["auto", "preset:apt"], env: { ANTHROPIC_API_KEY: "" } },
    });
  });
});

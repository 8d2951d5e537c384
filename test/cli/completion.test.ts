import { chmodSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { expect, it } from "vitest";
import { Machine } from "../support/machine.js";
import { describeUnless, lacksProgram } from "../support/needs.js";
import { writeFiles } from "../support/scratch.js";
import { openTerminal } from "../support/terminal.js";

/** `harness` is on its PATH, and it has recorded two runs. */
function machineWithRuns(): Machine {
  const machine = new Machine({ files: { "notes.txt": "" } });
  machine.env.PATH = `${join(machine.home, "bin")}:${machine.env.PATH}`;
  for (const [id, name] of Object.entries({ aaaaaaaaaa: "nightly", bbbbbbbbbb: "n$(touch owned)" })) {
    const run = { v: 1, id, name, startedAt: "2026-01-01T00:00:00Z", runtime: "docker", logFile: "/absent" };
    writeFiles(machine.runsFolder, {
      [`${id}/run.json`]: JSON.stringify({ ...run, owner: { host: hostname(), pid: 1 } }),
    });
  }
  writeFiles(machine.home, { "bin/harness": `#!/bin/sh\nexec ${machine.cli.join(" ")} "$@"\n` });
  chmodSync(join(machine.home, "bin/harness"), 0o755);
  return machine;
}

const SHELLS = {
  bash: { argv: ["bash", "--norc"], setUp: "source <(harness completion bash)" },
  zsh: { argv: ["zsh", "-f"], setUp: "autoload compinit; compinit -uD; source <(harness completion zsh)" },
  fish: { argv: ["fish", "--no-config"], setUp: "harness completion fish | source" },
};

for (const [shell, { argv, setUp }] of Object.entries(SHELLS)) {
  describeUnless(lacksProgram("tmux") || lacksProgram(shell), `completion in ${shell}`, () => {
    it("completes a command, a run's name, a preset and a file", async () => {
      await using terminal = await openTerminal(machineWithRuns(), argv);
      await terminal.press(`${setUp}; echo "is"-ready`, "Enter");
      await expect.poll(terminal.screen).toContain("is-ready");
      const LINES = {
        "harness audit ver": "harness audit verify",
        "harness logs n": "harness logs nightly",
        "harness run --allow=a.test,preset:pyp": "harness run --allow=a.test,preset:pypi",
        "harness -e not": "harness -e notes.txt",
      };
      for (const [typed, completed] of Object.entries(LINES)) {
        await terminal.press("C-u", typed, "Tab");
        await expect.poll(terminal.screen).toContain(completed);
      }
    });
  });
}

it.each([
  [["tru"], ["trust"]],
  [["run", "--egress-m"], ["--egress-mode"]],
  [
    ["--egress-mode", ""],
    ["enforce", "learn", "ask"],
  ],
  [["run", "--", "--e"], []],
])("offers for %j the words %j", async (words, offered) => {
  const { stdout } = await new Machine().harness(["__complete", ...words]);
  expect(stdout.match(/^[^\t\n]+/gm) ?? []).toEqual(offered);
});

it("suggests the command of audit that was mistyped", async () => {
  const result = await new Machine().harness(["audit", "verfy", "k7w"]);
  expect(result).toMatchObject({ code: 125, stderr: expect.stringContaining("Did you mean verify?") });
});

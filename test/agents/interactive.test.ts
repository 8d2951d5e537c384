import { chmodSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { LAB_IMAGE } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeEachRuntime, describeUnless, lacksLab, lacksProgram } from "../support/needs.js";
import { openTerminal } from "../support/terminal.js";

const COMPARING_MODES = 'before=$(stty -g); "$@"; code=$?; [ "$(stty -g)" = "$before" ] && echo restored; exit $code';

async function launch(machine: Machine, flags: string[]) {
  const terminal = await openTerminal(machine, [
    "sh",
    "-c",
    COMPARING_MODES,
    "sh",
    ...machine.cli,

    ...flags,
  ]);
  const shows = (pattern: RegExp) => expect.poll(terminal.screen).toMatch(pattern);
  const enter = (line: string, answer: RegExp) => terminal.press(line, "Enter").then(() => shows(answer));
  await shows(/[#$]$/);
  return { ...terminal, shows, enter };
}

describeEachRuntime("an interactive run", (runtime) => {
  const shell = ["-a", "shell", ...(runtime === "docker" ? ["--image", LAB_IMAGE] : [])];

  describeUnless(lacksProgram("tmux"), "in a terminal", () => {
    it("takes typing, a resize and Ctrl-C, restores the terminal, and keeps its state", async () => {
      const machine = new Machine({ runtime, env: { XDG_DATA_HOME: undefined } });
      await using first = await launch(machine, shell);
      const awaitSize = (size: string) =>
        first.enter(`until stty size | grep '^${size}$'; do sleep 0.1; done`, new RegExp(`^${size}$`, "m"));
      // An engine sizes a terminal only once its program is running.
      await awaitSize("100 200");
      await first.resize(120, 40);
      await awaitSize("40 120");
      await first.enter("echo kept-$((6*7)) >~/.config/note; sh -c 'echo waiting; exec sleep 600'", /^waiting$/m);
      await first.press("C-c");
      await first.shows(/\^C\n.*[#$]$/);
      await first.enter("echo status $?", /^status 130$/m);
      await first.enter("exit 3", /restored\nexited 3/);

      await using second = await launch(machine, shell);
      await second.enter("cat ~/.config/note; exit", /^kept-42$.*exited 0/ms);
      await using ephemeral = await launch(machine, [...shell, "--ephemeral"]);
      await ephemeral.enter("cat ~/.config/note; exit", /No such file.*exited 1/s);
    });
  });
});

describeUnless(lacksLab() ?? lacksProgram("tmux"), "an interactive pi", () => {
  it("cannot swap one of its state folders, which lie under XDG_DATA_HOME", async () => {
    const machine = new Machine({ files: { pi: "#!/bin/sh\nexec bash\n", ".env": "OPENAI_API_KEY=k\n" } });
    chmodSync(join(machine.workspace, "pi"), 0o755);
    machine.env.XDG_DATA_HOME = join(machine.home, "data");
    await using terminal = await launch(machine, ["--image", LAB_IMAGE, "-e", ".env", "-v", "pi:/usr/local/bin/pi"]);
    await terminal.enter("touch ~/.pi/agent/login; mv ~/.pi/agent/npm ~/.pi/agent/old; exit", /busy.*exited 1/s);
    const [project] = readdirSync(join(machine.home, "data/harness"));
    expect(readdirSync(join(machine.home, "data/harness", project, "pi"))).toEqual([
      "login",
      "mise",
      "mise-state",
      "npm",
    ]);
  });
});

import { it } from "vitest";
import { launch } from "../agents/launch.js";
import { LAB_IMAGE } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeEachRuntime, describeUnless, lacksProgram } from "../support/needs.js";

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

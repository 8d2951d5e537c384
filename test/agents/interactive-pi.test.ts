import { chmodSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { LAB_IMAGE } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeUnless, lacksLab, lacksProgram } from "../support/needs.js";
import { launch } from "./launch.js";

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

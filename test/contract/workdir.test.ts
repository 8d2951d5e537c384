import { statSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { LAB_IMAGE } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeEachRuntime } from "../support/needs.js";

describeEachRuntime("--workdir and --env", (runtime) => {
  it("start the program in a new folder of the user's, with variables that beat the env files", async () => {
    const machine = new Machine({ runtime, files: { ".env": "A=file\nB=file" }, env: { MINE: "my own" } });
    const { stdout, stderr } = await machine.harness([
      ...["run", ...(runtime === "docker" ? ["--image", LAB_IMAGE] : []), "--workdir", "/workspace/new/app"],
      ...["--env", "A=first", "--env", "A=x=y", "--env", "EMPTY=", "--env", "MINE", "-e", ".env"],
      ...["--", "sh", "-c", 'set -u; pwd; printf "%s\\n" "$A" "$B" "$EMPTY" "$MINE"; echo made > file'],
    ]);
    expect(stdout, stderr).toBe("/workspace/new/app\nx=y\nfile\n\nmy own\n");
    expect(stderr).toContain("/workspace/new/app does not exist, so it is created");
    expect(machine.read("new/app/file")).toBe("made\n");
    expect(statSync(join(machine.workspace, "new")).uid).toBe(statSync(machine.workspace).uid);
  });
});

import { expect, it } from "vitest";
import { Machine } from "../support/machine.js";
import { describeEachRuntime } from "../support/needs.js";
import { start } from "../support/process.js";

describeEachRuntime("a lent terminal", (runtime) => {
  it("shows the program's bytes unchanged, keeps notices readable, and is put back", async () => {
    const inner = String.raw`read _; echo cooked; stty -opost; printf 'one\ntwo\r\n'; read _; curl -s https://denied.test`;
    const machine = new Machine({ runtime, files: { "inner.sh": inner } });
    const flags = ["--egress", "allowed.test", "--egress-mode", "ask"];
    const harness = [...machine.cli, ...machine.runArgs, ...flags, "--", "sh", "inner.sh"].join(" ");
    const outer = `before=$(stty -g); ${harness}; [ "$before" = "$(stty -g)" ] && echo restored`;
    await using terminal = start(["script", "-qec", outer, "/dev/null"], machine.spawnOptions());
    terminal.child.stdin.write("\n");
    // The notice comes by another way than the program's output, and could overtake it.
    await terminal.waitFor(/two\r*\n/);
    terminal.child.stdin.write("\n");
    const [notice] = await terminal.waitFor(/harness:[^\n]*A connection is waiting[^\n]*\n/);
    expect(terminal.output.stdout).toContain("cooked\r\none\ntwo\r\n");
    expect(notice).toMatch(/[^\r]\r\n$/);
    terminal.child.stdin.write("\x03");
    await terminal.waitFor("restored\r\n");
  });
});

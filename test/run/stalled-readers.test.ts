// A reader that stops reading must not keep a run from ending.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, constants, openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { Machine } from "../support/machine.js";
import { describeOnOneRuntime } from "../support/needs.js";
import { outputOf, start } from "../support/process.js";
import { newMarker, originsReceived } from "../support/received.js";

/** Enough entries for the `start` record to overfill a pipe. */
const LONG_LIST = ["allowed.test", ...Array.from({ length: 8000 }, (_, at) => `host-${at}.test`)].join("\n");

describeOnOneRuntime("a stalled reader", (runtime) => {
  function withFifo({ hasReader = true } = {}) {
    const machine = new Machine({ runtime, files: { "list.txt": LONG_LIST } });
    const fifo = join(machine.home, "fifo");
    execFileSync("mkfifo", [fifo]);
    const reader = hasReader && openSync(fifo, constants.O_RDONLY | constants.O_NONBLOCK);
    onTestFinished(() => void (reader && closeSync(reader)));
    const marker = newMarker();
    const args = [
      "run",
      "--egress",
      "@list.txt",
      "--audit-log",
      fifo,
      "--",
      "sh",
      "-c",
      `echo up; curl -s https://allowed.test/${marker}`,
    ];
    return { machine, fifo, marker, args };
  }

  it.each([true, false])("of the log lets nothing out, and the run ends on time (opened: %s)", async (hasReader) => {
    const { machine, marker, args } = withFifo({ hasReader });
    const result = await machine.harness(args.toSpliced(1, 0, "--timeout", "1"));
    expect(result).toMatchObject({ code: 124, stderr: expect.stringContaining("Nothing reads the audit log") });
    expect(originsReceived(marker)).toEqual([]);
  });

  it("of the log does not hold up SIGTERM", async () => {
    const { machine, marker, args } = withFifo();
    await using run = machine.start(args);
    await run.waitFor("up");
    expect((await run.stop()).code).toBe(143);
    expect(originsReceived(marker)).toEqual([]);
  });

  it("of the log is waited for, aloud, and then gets all of it", async () => {
    const { machine, fifo, marker, args } = withFifo();
    await using run = machine.start(args);
    await run.waitFor("Waiting for the audit log");
    expect(originsReceived(marker)).toEqual([]);
    machine.write({ "saved.jsonl": `${await outputOf(["cat", fifo])}\n` });
    expect((await run.done).code).toBe(0);
    expect(originsReceived(marker)).toHaveLength(1);
    expect((await machine.harness(["audit", "verify", "saved.jsonl"])).code).toBe(0);
  });

  it("of stdout loses the rest, and the run ends on time", async () => {
    const { machine, fifo } = withFifo();
    const errors = join(machine.home, "errors");
    const [program, ...args] = [...machine.cli, "run", "--timeout", "1", "--", "yes"];
    const stdio = ["ignore", openSync(fifo, "w"), openSync(errors, "w")];
    const [code] = await once(spawn(program, args, { ...machine.spawnOptions(), stdio }), "exit");
    expect([code, readFileSync(errors, "utf8")]).toEqual([
      124,
      expect.stringContaining("Nothing reads the program's output"),
    ]);
    expect(machine.auditLog().at(-1)).toMatchObject({ type: "end", exitCode: 124 });
  });

  it("of a terminal does not hold up the time limit", async () => {
    const machine = new Machine({ runtime });
    const line = `${machine.cli.join(" ")} run --timeout 1 -- yes; echo $? >code`;
    await using terminal = start(["script", "-qec", line, "/dev/null"], machine.spawnOptions());
    terminal.child.stdout.pause();
    await expect.poll(() => machine.read("code")).toBe("124\n");
    terminal.child.stdout.resume();
  });
});

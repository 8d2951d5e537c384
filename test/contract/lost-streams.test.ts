// A caller's stream that goes away in the middle of a run, or of a session's command.
import { PassThrough } from "node:stream";
import { afterAll, describe, expect, it, onTestFinished } from "vitest";
import { run, Sandboxes } from "../../dist/index.js";
import { LAB_IMAGE } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeEachRuntime } from "../support/needs.js";
import { destroyedInWrite, fullDisk, slowSink } from "../support/sinks.js";

describeEachRuntime("a caller's stream", (runtime) => {
  const image = runtime === "docker" ? LAB_IMAGE : undefined;
  const place = () => {
    const { workspace, env } = new Machine({ runtime });
    return { cwd: workspace, env };
  };
  const inRun = (script: string, streams) => run({ image, command: ["sh", "-c", script] }, { ...place(), ...streams });
  // A session outlives whatever happens to one command's streams, so one serves every test.
  const shared = new Sandboxes({ image }, place());
  afterAll(() => shared.close());
  const inSession = async (script: string, streams) => (await shared.open("one")).exec(script, streams);

  describe.each([
    ["a run", inRun],
    ["a session", inSession],
  ])("in %s", (_name, execute) => {
    it("kills the program when stdout is destroyed", async () => {
      expect(await execute("echo up; sleep 600", { stdout: destroyedInWrite() })).toMatchObject({ exitCode: 141 });
    });

    it.each(["echo all", "yes"])("is no success when stdout fails under `%s`", async (script) => {
      expect(await execute(script, { stdout: fullDisk() })).toMatchObject({ exitCode: 141 });
    });

    it.each(["before the start", "at its first write"])("goes on when stderr fails %s", async (when) => {
      const stderr = fullDisk();
      if (when === "before the start") await new Promise((resolve) => stderr.write("x", resolve));
      const script = "trap '' PIPE; echo a >&2; sleep 0.3; echo b >&2; exit 3";
      expect(await execute(script, { stderr })).toMatchObject({ exitCode: 3 });
    });

    it("has taken all output when the call settles", async () => {
      const [stdout, stderr] = [slowSink(), slowSink()];
      await execute("echo out; echo err >&2", { stdout, stderr });
      expect([stdout.taken, stderr.taken]).toEqual(["out\n", "err\n"]);
    });

    it("does not hold the program up when stderr is destroyed", async () => {
      expect(await execute("echo up >&2; exit 3", { stderr: destroyedInWrite() })).toMatchObject({ exitCode: 3 });
    });

    it("is no success when stdin fails half-way", async () => {
      const stdin = new PassThrough();
      stdin.write("half");
      const stdout = new PassThrough().on("data", () => stdin.destroy(new Error("the download broke off")));
      await expect(execute("cat", { stdin, stdout })).rejects.toMatchObject({
        code: "unavailable",
        message: expect.stringContaining("the download broke off"),
      });
    });
  });

  it("is shared by many commands at once without a warning from Node", async () => {
    const warnings = [];
    const note = (warning: Error) => warnings.push(warning.message);
    process.on("warning", note);
    onTestFinished(() => void process.off("warning", note));
    const session = await shared.open("one");
    const log = new PassThrough().resume();
    const meeting = "echo up; touch up.$$; until [ $(ls up.* | wc -l) = 12 ]; do sleep 0.1; done";
    await Promise.all(
      Array.from({ length: 12 }, (_, at) => session.exec(meeting.replace("$$", at), { stdout: log, stderr: log })),
    );
    expect(warnings).toEqual([]);
    expect([log.listenerCount("close"), log.getMaxListeners()]).toEqual([0, 10]);
  });

  it("starts nothing when stdout is destroyed already", async () => {
    expect(await inRun("sleep 600", { stdout: new PassThrough().destroy() })).toMatchObject({ exitCode: 141 });
    await expect(inSession("sleep 600", { stdout: new PassThrough().destroy() })).rejects.toThrow("stdout is closed");
  });
});

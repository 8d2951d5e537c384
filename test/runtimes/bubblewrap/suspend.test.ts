// Programs that stop, and a frozen sandbox.
import { afterAll, beforeAll, expect, it } from "vitest";
import { deferred } from "../../../src/host/async.js";
import type { Sandbox } from "../../../src/runtimes/runtime.js";
import { describeUnless, lacksBubblewrap } from "../../support/needs.js";
import { newMarker } from "../../support/received.js";
import { idle, statesOf } from "./processes.js";
import { open, printed, shell, streams } from "./sandbox.js";

describeUnless(lacksBubblewrap(), "a program with a terminal under bubblewrap", () => {
  let sandbox: Sandbox;

  beforeAll(async () => {
    sandbox = await open({ main: shell("sleep 600") });
    await sandbox.start("main", streams());
  });
  afterAll(() => sandbox.close());

  /** Each suspension freezes the sandbox, as the CLI's does, and lasts until `fg` is called. */
  async function start(script: string, where = sandbox) {
    const suspensions: { seen: string; fg(): void }[] = [];
    const io = streams(async () => {
      const [seen, resumed, thaw] = [io.text, deferred(), await where.freeze()];
      suspensions.push({ seen, fg: resumed.resolve });
      await resumed.promise.then(thaw);
    });
    const running = await where.exec(shell(script, { terminal: true }), io);
    const shows = (text: string | RegExp) => expect.poll(() => io.text, { interval: 10 }).toMatch(text);
    const suspension = async (count: number) => {
      await expect.poll(() => suspensions.length, { interval: 10 }).toBe(count);
      return suspensions[count - 1];
    };
    return { ...running, io, shows, suspension, suspensions };
  }

  it("is suspended each time that it stops, after its output, and keeps its terminal's modes", async () => {
    const own = await open();
    const script = `stty -echo; echo one; kill -STOP $$; echo two; kill -TSTP 0; echo three; head -1
      stty -a | grep -ow -- -echo; stty size; exit 148`;
    const program = await start(script, own);
    const first = await program.suspension(1);
    first.fg();
    const second = await program.suspension(2);
    second.fg();
    expect([first.seen, second.seen]).toEqual(["one\r\n", "one\r\ntwo\r\n"]);
    await program.shows("three");
    program.io.stdin.write("\x1a");
    const third = await program.suspension(3);
    program.io.stdout.rows = 44;
    third.fg();
    await expect.poll(() => printed(own, "stty -F /dev/pts/0 size")).toBe("44 100");
    program.io.stdin.write("typed\n");
    expect(await program.exited).toBe(148);
    expect(program.io.text).toBe("one\r\ntwo\r\nthree\r\ntyped\r\n-echo\r\n44 100\r\n");
    await own.close();
  });

  it("is continued at once without onSuspend", async () => {
    expect(await printed(sandbox, "kill -STOP $$; echo continued", { terminal: true })).toBe("continued");
  });

  it("is not ended by a signal meant for every bash", async () => {
    expect(await printed(sandbox, "pkill -x bash; sleep 0.1; echo alive", { terminal: true })).toBe("alive");
  });

  it("learns of a resize while it was stopped, and takes Ctrl-C afterwards", async () => {
    const program = await start("trap 'stty size' WINCH; kill -STOP $$; while :; do sleep 0.05; done");
    const { fg } = await program.suspension(1);
    program.io.stdout.rows = 45;
    fg();
    await program.shows("45 100");
    program.io.stdin.write("\x03");
    expect(await program.exited).toBe(130);
  });

  it.each([
    ["SIGTERM", 9],
    ["SIGHUP", 129],
    ["SIGKILL", 137],
  ] as const)("acts on %s while it is suspended and frozen", async (name, code) => {
    const program = await start("trap 'stty sane; exit 9' TERM; kill -STOP $$; sleep 600");
    const { fg } = await program.suspension(1);
    await program.signal(name);
    expect(await program.exited).toBe(code);
    fg();
  });

  it("acts on SIGTERM while it is stopped without a terminal", async () => {
    const marker = newMarker();
    const program = await sandbox.exec(shell(`kill -STOP $$; : ${marker}`), streams());
    await expect.poll(() => statesOf(marker)).toContain("T");
    await program.signal("SIGTERM");
    expect(await program.exited).toBe(143);
  });

  it("leaves job control to a shell, whose jobs a freeze does not disturb", async () => {
    const [stopped, running] = [newMarker(), newMarker()];
    const bash = await start("exec bash --norc");
    bash.io.stdin.write(`${idle(stopped)}\n`);
    await expect.poll(() => statesOf(stopped)).toEqual(["S"]);
    bash.io.stdin.write("\x1a");
    await bash.shows("Stopped");
    bash.io.stdin.write(`sh -c 'read -r line; echo "job got $line"' ${running}\n`);
    await expect.poll(() => statesOf(running)).toEqual(["S"]);
    const thaw = await sandbox.freeze();
    expect(statesOf(running)).toEqual(["T"]);
    await thaw();
    bash.io.stdin.write("input\n");
    await bash.shows("job got input");
    expect([statesOf(stopped), bash.suspensions, bash.io.text.match(/Stopped/g)]).toEqual([["T"], [], ["Stopped"]]);
    await bash.signal("SIGKILL");
  });
});

// A further command beside a run's main program.
import { once } from "node:events";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import type { RunningProgram, Sandbox } from "../../../src/runtimes/runtime.js";
import { describeUnless, lacksBubblewrap } from "../../support/needs.js";
import { newMarker } from "../../support/received.js";
import { commandLinesWith, idle } from "./processes.js";
import { open, printed, shell, streams } from "./sandbox.js";

const CONFINEMENT = [
  "id",
  "grep -E '^(Cap|NoNewPrivs|Seccomp|SigIgn|SigBlk)' /proc/self/status",
  "readlink /proc/self/ns/user /proc/self/ns/pid /proc/self/ns/net",
  "ls /proc/self/fd | xargs",
  "for f in / /usr /proc/sys/kernel/core_pattern; do test -w $f && echo $f; done",
  "ls / | xargs",
].join("; ");

const users = process.getuid() === 0 ? [0, 4242] : [process.getuid()];

describeUnless(lacksBubblewrap(), "a command that joins a bubblewrap run", () => {
  describe.each(users)("as user %i", (uid) => {
    const mainIo = streams();
    let sandbox: Sandbox;
    let main: RunningProgram;

    beforeAll(async () => {
      const script = `trap 'echo signalled' USR1; echo $$ >/tmp/main; (${CONFINEMENT}) >/tmp/confinement; echo ready
        while :; do sleep 600 & wait; done`;
      sandbox = await open({ user: { uid, gid: uid }, main: shell(script) });
      main = await sandbox.start("main", mainIo);
      await once(mainIo.stdout, "data");
    });
    afterAll(() => sandbox.close());

    it.each([false, true])("is confined as main is, and sees it (terminal: %s)", async (terminal) => {
      const confinement = await printed(sandbox, CONFINEMENT, { terminal });
      expect(confinement).toBe(await printed(sandbox, "cat /tmp/confinement"));
      expect(confinement).toMatch(/CapBnd:\s+0+\n.*Seccomp:\s+2/s);
      mainIo.text = "";
      const script = "pid=$(cat /tmp/main); kill -USR1 $pid; ps -o args= -p $pid; printenv odd.name";
      const argv = ["bash", "-c", script];
      expect(await printed(sandbox, "", { argv, terminal, env: { "odd.name": "kept" } })).toMatch(
        /^sh -c trap.*\nkept$/,
      );
      await expect.poll(() => mainIo.text).toBe("signalled\n");
    });

    it.each([
      ["SIGHUP", false, 129],
      ["SIGHUP", true, 129],
      ["SIGKILL", false, 137],
      ["SIGKILL", true, 137],
    ] as const)("ends on %s with all that it started, and alone (terminal: %s)", async (name, terminal, code) => {
      const [doomed, spared] = [newMarker(), newMarker()];
      await printed(sandbox, `${idle(spared)} &`);
      const io = streams();
      const daemon = `(setsid sh -c 'echo ready; sleep 600; :' ${doomed} &)`;
      const command = await sandbox.exec(shell(`${daemon}; sleep 600`, { terminal }), io);
      await expect.poll(() => io.text).toContain("ready");
      await command.signal(name);
      expect(await command.exited).toBe(code);
      await expect.poll(() => commandLinesWith(doomed)).toEqual([]);
      expect(commandLinesWith(spared)).not.toEqual([]);
      expect(await printed(sandbox, "kill -0 $(cat /tmp/main) && echo alive")).toBe("alive");
    });

    it("gives the exit code of a missing program, and of one signalled before it has started", async () => {
      const codeOf = async (argv: string[], name?: NodeJS.Signals) => {
        const command = await sandbox.exec(shell("", { argv }), streams());
        if (name) await command.signal(name);
        return command.exited;
      };
      const codes = [codeOf(["missing"]), codeOf(["sleep", "600"], "SIGTERM"), codeOf(["sleep", "600"], "SIGKILL")];
      expect(await Promise.all(codes)).toEqual([127, 143, 137]);
    });

    it("ends with main", async () => {
      const io = streams();
      const command = await sandbox.exec(shell("echo ready; sleep 600", { terminal: true }), io);
      await expect.poll(() => io.text).toContain("ready");
      await main.signal("SIGTERM");
      expect(await Promise.all([main.exited, command.exited])).toEqual([143, 137]);
    });
  });
});

// A real terminal, by way of a tmux server of the test's own.
import { chownSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import type { Machine } from "./machine.js";
import { outputOf } from "./process.js";
import { scratchFolder } from "./scratch.js";

/** Runs `argv` as the machine's user. The screen stays after it ends; `await using` closes it. */
export async function openTerminal(machine: Machine, argv: string[]) {
  const folder = scratchFolder();
  const { uid = -1, gid = -1 } = machine.spawnOptions();
  chownSync(folder, uid, gid);
  const server = ["tmux", "-f", "/dev/null", "-S", join(folder, "tmux")];
  const tmux = (...args: string[]) => outputOf([...server, ...args], machine.spawnOptions());
  await tmux("new-session", "-d", "-x", "200", "-y", "100", "sh", "-c", '"$@"; echo "exited $?"; cat', "sh", ...argv);
  return {
    screen: () => tmux("capture-pane", "-p"),
    screenInColour: () => tmux("capture-pane", "-p", "-e"),
    /** Text, or tmux's names for keys, such as `Enter` and `C-c`. */
    press: (...keys: string[]) => tmux("send-keys", ...keys),
    resize: (columns: number, rows: number) => tmux("resize-window", "-x", `${columns}`, "-y", `${rows}`),
    [Symbol.asyncDispose]: async () => void (await tmux("kill-server")),
  };
}

/** An interactive shell with job control, in which `harness` is the CLI. */
export async function openShell(machine: Machine) {
  const rc = join(machine.home, "shell.rc");
  writeFileSync(rc, `PS1='outside$ '; alias harness='${machine.cli.join(" ")}'\n`);
  const terminal = await openTerminal(machine, ["bash", "--rcfile", rc]);
  const shows = (text: string | RegExp) => expect.poll(terminal.screen).toMatch(text);
  await shows("outside$");
  return { ...terminal, shows, type: (line: string) => terminal.press(line, "Enter") };
}

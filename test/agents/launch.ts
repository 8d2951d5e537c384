import { expect } from "vitest";
import type { Machine } from "../support/machine.js";
import { openTerminal } from "../support/terminal.js";

const COMPARING_MODES = 'before=$(stty -g); "$@"; code=$?; [ "$(stty -g)" = "$before" ] && echo restored; exit $code';

export async function launch(machine: Machine, flags: string[]) {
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

import { openSync } from "node:fs";
import { createInterface } from "node:readline";
import { ReadStream } from "node:tty";
import { formatDestination } from "../audit/wording.js";
import { describeCall } from "../builtin/arguments.js";
import { TYPE_AHEAD_MS } from "../builtin/chat.js";
import type { Approver } from "../builtin/loop.js";
import { printable } from "../host/quoting.js";
import type { Answer, Answerer } from "../run/questions.js";

export const askOnTerminal: Answerer = ({ canSave, ...target }, signal) => {
  const choices: Answer[] = canSave ? ["once", "run", "save", "no"] : ["once", "run", "no"];
  const prompt = `Allow it? [o]nce, for this [r]un, ${canSave ? "[s]ave to the list, " : ""}[N]o: `;
  return choose(`The sandbox wants to reach ${printable(formatDestination(target))}.`, prompt, choices, signal);
};

export const approveOnTerminal: Approver = async (call, signal) =>
  (await choose(`The agent wants to do this:\n${describeCall(call)}`, "Allow it? [y/N] ", ["yes", "no"], signal)) ===
  "yes";

/**
 * Asks on the controlling terminal, so stdin stays the program's. It reads a plain line rather than drawing a menu,
 * because the program goes on printing meanwhile.
 */
function choose<Choice extends string>(
  question: string,
  prompt: string,
  choices: Choice[],
  signal?: AbortSignal,
): Promise<Choice | "no"> {
  const terminal = new ReadStream(openSync("/dev/tty", "r"));
  const shownAt = Date.now();
  process.stderr.write(`\nharness: ${question}\n${prompt}`);

  return new Promise<Choice | "no">((resolve, reject) => {
    const lines = createInterface({ input: terminal, terminal: false });
    const withdraw = (): void => {
      process.stderr.write("no answer\n");
      lines.close();
    };
    signal?.addEventListener("abort", withdraw);
    lines.on("error", reject);
    lines.on("close", () => {
      signal?.removeEventListener("abort", withdraw);
      resolve("no");
    });
    lines.on("line", (line) => {
      if (Date.now() - shownAt < TYPE_AHEAD_MS) return;
      const typed = line.trim().toLowerCase() || "no";
      const answer = choices.find((choice) => choice.startsWith(typed));
      if (!answer) return void process.stderr.write(prompt);
      resolve(answer);
      lines.close();
    });
  }).finally(() => terminal.destroy());
}

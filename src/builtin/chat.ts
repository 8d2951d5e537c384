/** The loop as a chat: a line is a prompt, and the answer streams back. */
import { on } from "node:events";
import { createInterface } from "node:readline/promises";
import { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type { ReadStream } from "node:tty";
import { printable, printableLines } from "../host/quoting.js";
import type { ProgramIo } from "../runtimes/runtime.js";
import { describeCall, subjectOf } from "./arguments.js";
import type { Conversation } from "./conversation.js";
import type { Approver, LoopEvent } from "./loop.js";

/** What was typed before a person could have read a question is not an answer to it. */
export const TYPE_AHEAD_MS = 300;
/** Lines that come this close together were pasted, and are one prompt. */
const PASTE_MS = 20;

/** Resolves at the end of the input, or once `ended` aborts. */
export async function chat(
  conversation: Conversation,
  io: ProgramIo,
  terminal: boolean,
  ended: AbortSignal,
): Promise<void> {
  const { stdin: input = Readable.from([]), stdout: output } = io;
  const lines = createInterface({ input, output, terminal, prompt: "> ", signal: ended });
  const typed: string[] = [];
  let [isOver, column] = [false, 0];

  // A detached run's terminal does not return the carriage by itself.
  const write = (text: string): void => {
    output.write(printableLines(text).replaceAll("\n", terminal ? "\r\n" : "\n"));
    column = text.endsWith("\n") ? 0 : 1;
  };
  const say = (line: string): void => write(`${column ? "\n" : ""}${line}\n`);
  const clearLine = (): void => lines.write(null, { ctrl: true, name: "u" });
  const show = (event: LoopEvent): void => {
    if (event.type === "text-delta") write(event.text);
    if (event.type === "notice") say(event.message);
    if (event.type === "tool-call") say(`• ${printable(`${event.name} ${subjectOf(event.input)}`).slice(0, 200)}`);
    if (event.type === "tool-result" && event.isError) say(`  ${event.output.split("\n").at(-1)?.slice(0, 200)}`);
  };
  const approve: Approver = async (request, signal) => {
    const readableAt = Date.now() + TYPE_AHEAD_MS;
    lines.setPrompt("");
    clearLine();
    say(describeCall(request));
    for (;;) {
      const answer = await lines.question("Allow it? [y/N] ", { signal });
      if (Date.now() >= readableAt) return /^\s*y(es)?\s*$/i.test(answer);
    }
  };
  const invite = (): void => {
    lines.setPrompt("> ");
    if (terminal && !isOver && typed.length === 0) lines.prompt(true);
  };

  lines.on("line", (line) => typed.push(line));
  lines.on("SIGINT", () => {
    if (conversation.isBusy) void conversation.cancel();
    else if (lines.line) clearLine();
    else lines.close();
  });
  lines.on("SIGTSTP", async () => {
    (input as Partial<ReadStream>).setRawMode?.(false);
    await io.onSuspend?.();
    (input as Partial<ReadStream>).setRawMode?.(true);
    lines.prompt(true);
  });
  lines.on("close", () => {
    isOver = true;
    if (terminal) void conversation.cancel();
  });

  try {
    invite();
    for await (const _ of on(lines, "line", { close: ["close"] })) {
      if (typed.length === 0) continue;
      if (terminal) await sleep(PASTE_MS);
      const taken = typed.splice(0, terminal ? typed.length : 1);
      const prompt = taken.join("\n").trim();
      if (ended.aborted || prompt === "/exit") break;
      if (prompt) {
        const { ending, error = "" } = await conversation.send(prompt, show, terminal ? approve : undefined);
        say(ending === "cancelled" ? "\nCancelled." : error);
      }
      invite();
    }
  } finally {
    lines.close();
    write("\n");
  }
}

/** The loop as a chat: a line is a prompt, and the answer streams back. */
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import type { ReadStream } from "node:tty";
import { deferred } from "../host/async.js";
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
  let turn: AbortController | undefined;
  let answer: ((line: string) => void) | undefined;
  let [woken, isOver, column] = [deferred(), false, 0];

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
  const approve: Approver = (request) =>
    new Promise((resolve) => {
      const shownAt = Date.now();
      lines.setPrompt("");
      clearLine();
      say(describeCall(request));
      lines.setPrompt("Allow it? [y/N] ");
      lines.prompt();
      answer = (line) => {
        if (Date.now() - shownAt < TYPE_AHEAD_MS) return lines.prompt();
        answer = undefined;
        resolve(/^\s*y(es)?\s*$/i.test(line));
      };
    });

  lines.on("line", (line) => {
    if (answer) return answer(line);
    typed.push(line);
    setTimeout(() => woken.resolve(), PASTE_MS);
  });
  lines.on("SIGINT", () => {
    if (turn) turn.abort();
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
    if (terminal) turn?.abort();
    woken.resolve();
  });

  const nextPrompt = async (): Promise<string | undefined> => {
    lines.setPrompt("> ");
    if (terminal && !isOver && typed.length === 0) lines.prompt(true);
    while (typed.length === 0 && !isOver) {
      woken = deferred();
      await woken.promise;
    }
    const taken = typed.splice(0, terminal ? typed.length : 1);
    return taken.length === 0 || ended.aborted ? undefined : taken.join("\n").trim();
  };
  try {
    for (let prompt = await nextPrompt(); prompt !== undefined && prompt !== "/exit"; prompt = await nextPrompt()) {
      if (!prompt) continue;
      turn = new AbortController();
      const asking = terminal ? approve : undefined;
      const { ending, error = "" } = await conversation.send({
        prompt,
        approve: asking,
        signal: turn.signal,
        onEvent: show,
      });
      [turn, answer] = [undefined, undefined];
      say(ending === "cancelled" ? "\nCancelled." : error);
    }
  } finally {
    lines.close();
    write("\n");
  }
}

import { fstatSync } from "node:fs";
import { PassThrough, type Readable } from "node:stream";
import { type AgentRequest, MAX_PROMPT_BYTES } from "../agents/request.js";
import { invalidInput } from "../errors.js";
import { garbledNotice, readTextStream, UNDECODABLE } from "../host/text-file.js";
import { notify } from "./output.js";

const SILENCE_MS = 3000;

/** Settles what this process's stdin is to an agent: its terminal, its prompt, more input after a prompt, or nothing. */
export async function agentInput(
  request: AgentRequest,
  detach = false,
): Promise<{ request: AgentRequest; stdin?: Readable }> {
  if (request.prompt !== undefined && !isPiped()) return { request };
  // A detached run takes the pipe itself over.
  if (request.prompt !== undefined)
    return { request, stdin: detach ? process.stdin : closedIfSilent(process.stdin, notify) };
  if (process.stdin.isTTY) return { request, stdin: process.stdin };
  const prompt = await readPrompt();
  if (prompt.trim() !== "") return { request: { ...request, prompt } };
  // It gets a terminal of its own, and waits for someone to attach.
  if (detach) return { request };
  throw invalidInput(
    "There is no terminal, and no prompt on stdin.",
    'Give one with -p "PROMPT", or see harness --help.',
  );
}

function isPiped(): boolean {
  return !fstatSync(0).isCharacterDevice();
}

/** Most agents wait for the end of a pipe before they begin, and some callers leave one open and never write to it. */
export function closedIfSilent(pipe: Readable, notify: (message: string) => void): Readable {
  const input = new PassThrough();
  const timer = setTimeout(() => {
    notify("Nothing came on stdin for 3 s, so it was closed. Add < /dev/null to skip the wait.");
    pipe.unpipe(input);
    input.end();
  }, SILENCE_MS).unref();
  for (const event of ["data", "end", "close"]) pipe.once(event, () => clearTimeout(timer));
  return pipe.on("error", () => input.end()).pipe(input);
}

async function readPrompt(): Promise<string> {
  const prompt = await readTextStream(process.stdin, MAX_PROMPT_BYTES, () =>
    invalidInput("The prompt on stdin is larger than 16 MB.", "Put the text in the workspace, and refer to it."),
  );
  const at = prompt.indexOf(UNDECODABLE);
  if (at >= 0) notify(garbledNotice(`The prompt, line ${prompt.slice(0, at).split("\n").length}`));
  return prompt;
}

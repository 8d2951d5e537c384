/** Further programs in a live sandbox: those of `harness exec`, and a session's commands. */
import { posix } from "node:path";
import { invalidInput } from "../errors.js";
import { checkSize } from "../plan/programs.js";
import type { Program } from "../runtimes/plan.js";
import { checkVariables } from "../spec/check-spec.js";
import type { ExecRequest } from "./control/protocol.js";

/** `base` is the main program, whose variables and folder a further one starts from. */
export function furtherProgram({ command, cwd = ".", env, terminal, stdin }: ExecRequest, base: Program): Program {
  const argv = typeof command === "string" ? ["sh", "-c", command] : Array.from(command ?? []);
  if (argv.length === 0 || argv.some((word) => typeof word !== "string" || word.includes("\0"))) {
    throw invalidInput("That is not a command.", "Give a line of shell, or an array of strings without NUL.");
  }
  checkVariables(env);
  const display = terminal ? { TERM: "xterm-256color" } : undefined;
  return checkSize({
    argv,
    replacesEntrypoint: true,
    env: { ...base.env, ...display, ...env },
    cwd: posix.resolve(base.cwd, cwd),
    terminal,
    stdin,
  });
}

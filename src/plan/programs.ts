import { posix } from "node:path";
import type { AgentPlan } from "../agents/plan.js";
import { invalidInput } from "../errors.js";
import { printable } from "../host/quoting.js";
import { type Program, SANDBOX_HOME, SANDBOX_USER, SANDBOX_WORKSPACE } from "../runtimes/plan.js";
import type { LoadedSpec } from "../spec/spec.js";
import type { HostFacts } from "./facts.js";

const IDENTITY = { HOME: SANDBOX_HOME, USER: SANDBOX_USER, LOGNAME: SANDBOX_USER };

/** Linux's limits, the second with room for what a runtime adds. */
const MAX_WORD_BYTES = 131_071;
const MAX_TOTAL_BYTES = 2_000_000;
/** The kernel also counts each word's NUL and the pointer to it. */
const BYTES_BESIDE_WORD = 9;

export function planMain(
  spec: LoadedSpec,
  facts: HostFacts,
  variables: Record<string, string>,
  agent: AgentPlan | undefined,
): Program {
  // The built-in agent has the user's streams itself. Its program is a shell that takes commands from the loop.
  const isToolShell = agent?.loop && !spec.entrypoint;
  const { terminal, stdin } = isToolShell ? { terminal: false, stdin: true } : (agent?.program ?? facts);
  const colours = terminal && facts.env.COLORTERM ? { COLORTERM: facts.env.COLORTERM } : undefined;
  // The user's own TERM may name a terminal that the image has no description of.
  const display = terminal ? { TERM: "xterm-256color", ...colours } : undefined;
  return {
    argv: spec.entrypoint ? [spec.entrypoint, ...(spec.command ?? [])] : (agent?.program.argv ?? spec.command ?? []),
    replacesEntrypoint: spec.entrypoint !== undefined || agent !== undefined,
    env: { ...IDENTITY, ...display, ...variables, ...agent?.program.env },
    cwd: spec.workdir ?? posix.join(facts.draft?.workdir ?? SANDBOX_WORKSPACE, spec.subfolder ?? ""),
    terminal,
    stdin,
  };
}

/** Set-up runs other people's install scripts with wider access, so it gets none of the user's variables. */
export function planSetup(command: string, cwd = SANDBOX_WORKSPACE): Program {
  const argv = ["sh", "-c", command];
  return { argv, replacesEntrypoint: true, env: IDENTITY, cwd, terminal: false, stdin: false };
}

/** Refuses what the kernel would not start, which each runtime would report in its own way. */
export function checkSize(program: Program): Program {
  const variables = Object.entries(program.env).map(([name, value]) => `${name}=${value}`);
  const large = variables.find((variable) => Buffer.byteLength(variable) > MAX_WORD_BYTES);
  if (large) {
    const name = printable(large.slice(0, Math.min(large.indexOf("="), 80)));
    throw invalidInput(
      `The variable ${name} is too long: each must be under 128 KiB.`,
      "Pass long text in a file, or on stdin.",
    );
  }
  const sizes = [...program.argv, ...variables].map((word) => Buffer.byteLength(word));
  const total = sizes.reduce((sum, size) => sum + size + BYTES_BESIDE_WORD, 0);
  if (total <= MAX_TOTAL_BYTES && sizes.every((size) => size <= MAX_WORD_BYTES)) return program;
  throw invalidInput(
    "The command is too long: each argument and variable must be under 128 KiB, and all of them under 2 MB.",
    "Pass long text in a file, or on stdin.",
  );
}

import type { AgentPlan } from "../agents/plan.js";
import { type Program, SANDBOX_HOME, SANDBOX_USER, SANDBOX_WORKSPACE } from "../runtimes/plan.js";
import type { RunSpec } from "../spec/spec.js";
import type { HostFacts } from "./facts.js";

const IDENTITY = { HOME: SANDBOX_HOME, USER: SANDBOX_USER, LOGNAME: SANDBOX_USER };

export function planMain(
  spec: RunSpec,
  facts: HostFacts,
  variables: Record<string, string>,
  agent: AgentPlan | undefined,
): Program {
  const { terminal, stdin } = agent?.program ?? facts;
  const colours = terminal && facts.env.COLORTERM ? { COLORTERM: facts.env.COLORTERM } : undefined;
  // The user's own TERM may name a terminal that the image has no description of.
  const display = terminal ? { TERM: "xterm-256color", ...colours } : undefined;
  return {
    argv: spec.entrypoint ? [spec.entrypoint, ...(spec.command ?? [])] : (agent?.program.argv ?? spec.command ?? []),
    replacesEntrypoint: spec.entrypoint !== undefined || agent !== undefined,
    env: { ...IDENTITY, ...display, ...variables, ...agent?.program.env },
    cwd: spec.workdir ?? SANDBOX_WORKSPACE,
    terminal,
    stdin,
  };
}

/** Set-up runs other people's install scripts with wider access, so it gets none of the user's variables. */
export function planSetup(command: string, cwd = SANDBOX_WORKSPACE): Program {
  const argv = ["sh", "-c", command];
  return { argv, replacesEntrypoint: true, env: IDENTITY, cwd, terminal: false, stdin: false };
}

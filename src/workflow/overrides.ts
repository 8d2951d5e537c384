/** A flag beats the environment, which beats the file, which beats the user's defaults. */

import { DEFAULT_AGENT } from "../agents/catalog.js";
import type { AgentRequest } from "../agents/request.js";
import { invalidInput } from "../errors.js";
import { readEnvFiles } from "../host/env-file.js";
import type { Environment } from "../host/environment.js";
import { locatorFor } from "../host/paths.js";
import { AGENT_OPTIONS, imageOptionsOf, isLocked, OPTIONS } from "../spec/options.js";
import { nameOf, rowsOf } from "../spec/row.js";
import type { LoadedSpec, RunSpec } from "../spec/spec.js";

export interface Overrides {
  /** What flags say. A key that is `undefined` says nothing. Relative paths start at the caller's folder. */
  overrides?: RunSpec;
  /** Replaces the agent's arguments, or the command. */
  args?: string[];
  /** Makes the agent interactive: the file's prompt is not sent. */
  attach?: boolean;
}

interface Caller extends Overrides {
  cwd: string;
  env: Environment;
}

export function withOverrides(file: RunSpec, caller: Caller): RunSpec {
  const flags = given(caller.overrides);
  // --egress is the whole list, so what the files add to theirs goes too.
  const spec = overlaid(flags.egress ? { ...file, allow: undefined } : file, flags);
  for (const [key, { outrankedBy }] of rowsOf(OPTIONS)) {
    // The run reads the variable itself when the spec leaves the option out.
    if (outrankedBy?.some((name) => caller.env[name]?.trim())) Object.assign(spec, { [key]: flags[key] });
  }
  if (file.env) {
    // In a run `env` wins over every env file, but here those that flags name must win over the file's `env`.
    const fromFlags = readEnvFiles((flags.envFiles ?? []).map(locatorFor(caller)), caller.env);
    spec.env = { ...file.env, ...fromFlags, ...flags.env };
  }
  return given({ ...spec, ...programOf(file, flags, caller) });
}

/** `variables` are those of a trusted file's env files, which must not be read again. */
export function overDefaults(
  user: RunSpec,
  { spec: file, variables }: { spec: LoadedSpec; variables?: Record<string, string> },
  env: Environment,
): LoadedSpec {
  const fromFiles = variables && { ...readEnvFiles(user.envFiles ?? [], env), ...variables };
  return {
    ...overlaid(user, given(file)),
    env: (fromFiles ?? user.env ?? file.env) && { ...fromFiles, ...user.env, ...file.env },
    agent: (user.agent ?? file.agent) && agentOver(user.agent, file.agent),
  };
}

/** A model and arguments were chosen for one agent, so another does not inherit them. */
export function agentOver(lower: AgentRequest = {}, upper: AgentRequest = {}): AgentRequest {
  const isOther = upper.name !== undefined && upper.name.trim().toLowerCase() !== (lower.name ?? DEFAULT_AGENT);
  return { ...given(isOther ? { ...lower, model: undefined, args: undefined } : lower), ...given(upper) };
}

function overlaid(lower: RunSpec, upper: RunSpec): RunSpec {
  const spec = { ...lower, ...upper };
  // The upper choice of an image replaces the lower, however that was made.
  const replaced = imageOptionsOf(upper).length > 0 ? imageOptionsOf(lower) : [];
  for (const key of replaced) Object.assign(spec, { [key]: upper[key] });
  for (const [key, { addsToFile }] of rowsOf(OPTIONS)) {
    if (addsToFile && lower[key] && upper[key]) Object.assign(spec, { [key]: [lower[key], upper[key]].flat() });
  }
  return spec;
}

function programOf(file: RunSpec, flags: RunSpec, { args, attach }: Overrides): Pick<RunSpec, "agent" | "command"> {
  const asked = given(flags.agent);
  if (attach && asked.prompt !== undefined) {
    throw invalidInput("--attach is interactive, so it cannot go with a prompt.", "Leave one of them out.");
  }
  const namesAgent = asked.name !== undefined || asked.prompt !== undefined;
  // As with `docker run`, another entry point does not inherit the old one's arguments.
  const command = flags.command ?? (namesAgent || flags.entrypoint ? undefined : file.command);
  const runsImage = [file, flags].some((one) => one.entrypoint || imageOptionsOf(one).length > 0);
  const hasAgent = namesAgent || (file.agent ? !flags.command : !command && !runsImage);
  if (!hasAgent) {
    refuseAgentOptions(asked);
    return { agent: undefined, command: args ?? command };
  }
  const entrypoint = flags.entrypoint ?? file.entrypoint;
  const { maxTokens, budgetUsd } = flags;
  // A flag replaces the limit that the file gives its agent, even with a higher one.
  const limits = given({ maxTokens, budgetUsd });
  const filed = Object.fromEntries(Object.entries(file.agent ?? {}).filter(([key]) => !(key in limits)));
  const written = attach ? interactive(filed, entrypoint, isLocked({ ...file, ...flags })) : filed;
  const agent = given({ ...written, ...asked });
  if (entrypoint) return { agent, command: args ?? command };
  return { agent: given({ ...agent, args: args ?? agent.args }), command };
}

function refuseAgentOptions(asked: AgentRequest): void {
  const [, row] = rowsOf(AGENT_OPTIONS).find(([key]) => key in asked) ?? [];
  if (!row) return;
  throw invalidInput(
    `${nameOf(row)} is for an agent, and this workflow runs a command.`,
    "Leave it out, or run an agent in the command's place with -a or -p.",
  );
}

/** The agent without its prompt. In an open run a token or cost limit is refused, unless `entrypoint` replaces the agent. */
function interactive(agent: AgentRequest | undefined, entrypoint: string | undefined, locked: boolean): AgentRequest {
  const { prompt: _prompt, json: _json, maxTokens, budgetUsd, ...rest } = agent ?? {};
  if (entrypoint || (maxTokens === undefined && budgetUsd === undefined)) return rest;
  if (locked) return { ...rest, maxTokens, budgetUsd };
  throw invalidInput(
    "The file limits the agent's tokens or cost, and with --attach those cannot be counted.",
    "Lock the run with --egress, remove spec.agent.maxTokens and budgetUsd, or look round with --attach --entrypoint bash.",
  );
}

function given<Values extends object>(values: Values | undefined): Values {
  return Object.fromEntries(Object.entries(values ?? {}).filter(([, value]) => value !== undefined)) as Values;
}

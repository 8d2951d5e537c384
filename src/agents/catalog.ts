import { invalidInput } from "../errors.js";
import { printable } from "../host/quoting.js";
import type { Agent } from "./agent.js";
import { builtin } from "./kinds/builtin.js";
import { claude } from "./kinds/claude.js";
import { codex } from "./kinds/codex.js";
import { copilot } from "./kinds/copilot.js";
import { cursor } from "./kinds/cursor.js";
import { gemini } from "./kinds/gemini.js";
import { hermes } from "./kinds/hermes.js";
import { kimi } from "./kinds/kimi.js";
import { mistral } from "./kinds/mistral.js";
import { openclaw } from "./kinds/openclaw.js";
import { opencode } from "./kinds/opencode.js";
import { pi } from "./kinds/pi.js";
import { prime } from "./kinds/prime.js";
import { shell } from "./kinds/shell.js";

export const AGENTS: readonly Agent[] = [
  pi,
  opencode,
  hermes,
  claude,
  codex,
  gemini,
  copilot,
  kimi,
  mistral,
  openclaw,
  prime,
  cursor,
  builtin,
  shell,
];

export const DEFAULT_AGENT: string = pi.name;

/** Undefined for any other name, such as that of an agent in the user's config. */
export function stockAgent(name: string = DEFAULT_AGENT, among = AGENTS): Agent | undefined {
  return among.find((candidate) => candidate.name === name.trim().toLowerCase());
}

/** `own` are the agents of the user's config. */
export function findAgent(name: string = DEFAULT_AGENT, own: readonly Agent[] = []): Agent {
  const all = [...AGENTS, ...own];
  const agent = stockAgent(name, all);
  if (agent) return agent;
  throw invalidInput(
    `There is no agent named "${printable(name)}".`,
    `Choose one of ${all.map((known) => known.name).join(", ")}.`,
  );
}

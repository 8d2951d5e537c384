import { invalidInput } from "../errors.js";
import { printable } from "../host/quoting.js";
import type { Agent } from "./agent.js";
import { builtin } from "./kinds/builtin.js";
import { claude } from "./kinds/claude.js";
import { codex } from "./kinds/codex.js";
import { hermes } from "./kinds/hermes.js";
import { opencode } from "./kinds/opencode.js";
import { pi } from "./kinds/pi.js";
import { shell } from "./kinds/shell.js";

export const AGENTS: readonly Agent[] = [pi, opencode, hermes, claude, codex, builtin, shell];

export const DEFAULT_AGENT: string = pi.name;

export function findAgent(name: string = DEFAULT_AGENT): Agent {
  const agent = AGENTS.find((candidate) => candidate.name === name.trim().toLowerCase());
  if (agent) return agent;
  throw invalidInput(
    `There is no agent named "${printable(name)}".`,
    `Choose one of ${AGENTS.map((known) => known.name).join(", ")}.`,
  );
}

/** `harness` with no command: an agent. */
import type { Command, OptionValues } from "commander";
import { closest, distance } from "fastest-levenshtein";
import { invalidInput } from "../../errors.js";
import { followDashes } from "../arguments.js";
import { attend, processOptions } from "../attend.js";
import { COMMANDS } from "../commands.js";
import { startWithDefaults } from "../defaults.js";
import { table } from "../output.js";
import { addAgentFlags, addRunFlags, agentRequestOf, runSpecOf } from "../run-flags.js";
import { agentInput } from "../stdin.js";

export const EXAMPLES = [
  "harness init                                           # once for each project",
  'harness -p "fix the failing test"                      # then: harness diff, harness accept',
  "harness --local --egress none                          # interactive, with no internet",
  "harness -a claude -e .env --egress auto --hide-keys    # a cloud model, and nothing else",
  "harness run --egress preset:npm -- npm ci              # any command",
];

const PURPOSE = "Run a coding agent, or any command, in a sandbox whose only way out is an allowlist gateway.";
const AGENT_ROW = ["harness [-p PROMPT]", "start the agent: interactive, or once with a prompt"];
const USAGE_WIDTH = 19;

export function configure(program: Command, args: string[]): void {
  addRunFlags(addAgentFlags(program))
    .configureHelp({ commandDescription: overview })
    .usage("[options] [-- AGENT-ARGUMENTS...]\n       harness COMMAND [options]")
    .argument("[args...]")
    .action(async (agentArgs: string[], flags: OptionValues) => {
      if (!followDashes(agentArgs, args)) throw strayWord(agentArgs[0] ?? "");
      const { request, stdin } = await agentInput(agentRequestOf(flags, agentArgs), flags.detach);
      const spec = { ...runSpecOf(flags), agent: request };
      await attend(await startWithDefaults(spec, processOptions(stdin), flags.defaults), flags);
    });
}

/** What `--help` prints before the flags: the daily loop in its order, then the other commands by group. */
function overview(): string {
  const groups = new Map<string, string[][]>();
  for (const { name, group, summary } of COMMANDS) {
    const usage = group === "Every day:" ? `harness ${name}` : name;
    groups.set(group, [...(groups.get(group) ?? []), [usage.padEnd(USAGE_WIDTH), summary]]);
  }
  groups.get("Every day:")?.splice(1, 0, AGENT_ROW);
  const lists = [...groups].map(([group, rows]) => `${group}\n${table(rows).replace(/^/gm, "  ")}`);
  return [PURPOSE, ...lists, "The flags below are those of an agent's run. Each command has its own --help."].join(
    "\n\n",
  );
}

function strayWord(word: string): Error {
  const nearest = closest(
    word,
    COMMANDS.map(({ name }) => name),
  );
  if (nearest === word) return invalidInput(`The command must come before its flags.`, `Write: harness ${word} FLAGS`);
  const guess = distance(word, nearest) <= 2 ? `Did you mean ${nearest}?` : "--help lists the commands.";
  return invalidInput(
    `There is no command "${word}".`,
    `${guess} A prompt goes after -p, and an agent's arguments after --.`,
  );
}

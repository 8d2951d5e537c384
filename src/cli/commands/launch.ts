/** `harness` with no command: an agent. */
import type { Command, OptionValues } from "commander";
import { closest, distance } from "fastest-levenshtein";
import { invalidInput } from "../../errors.js";

import { attend, processOptions } from "../attend.js";
import { COMMANDS } from "../commands.js";
import { startWithDefaults } from "../defaults.js";
import { table } from "../output.js";
import { addAgentFlags, addRunFlags, agentRequestOf, runSpecOf } from "../run-flags.js";
import { agentInput } from "../stdin.js";

export const EXAMPLES = [
  'harness -p "write me a fizzbuzz in Go"                 # a local model, once',
  "harness --local --egress none                          # interactive, with no internet",
  "harness -a claude -e .env --egress auto --hide-keys    # a cloud model, and nothing else",
  "harness run --egress preset:npm -- npm ci              # any command",
];

export function configure(program: Command, args: string[]): void {
  addRunFlags(addAgentFlags(program))
    .description("Run a coding agent, or any command, in a sandbox whose only way out is an allowlist gateway")
    .usage("[options] [-- AGENT-ARGUMENTS...]\n       harness COMMAND [options]")
    .argument("[args...]")
    .addHelpText("after", commandList)
    .action(async (agentArgs: string[], flags: OptionValues) => {
      const [first] = agentArgs;
      if (first !== undefined && args.at(-agentArgs.length - 1) !== "--") throw strayWord(first);
      const { request, stdin } = await agentInput(agentRequestOf(flags, agentArgs), flags.detach);
      const spec = { ...runSpecOf(flags), agent: request };
      await attend(await startWithDefaults(spec, processOptions(stdin), flags.defaults), flags);
    });
}

function commandList(): string {
  const rows = table(COMMANDS.map(({ name, summary }) => [name, summary])).split("\n");
  const heading = (index: number): string =>
    COMMANDS[index]?.group === COMMANDS[index - 1]?.group ? "" : `\n${COMMANDS[index]?.group}\n`;
  return rows.map((row, index) => `${heading(index)}  ${row}`).join("\n");
}

function strayWord(word: string): Error {
  const nearest = closest(
    word,
    COMMANDS.map(({ name }) => name),
  );
  if (nearest === word) return invalidInput(`The command must come before its flags.`, `Write: harness ${word} FLAGS`);
  const guess = distance(word, nearest) <= 2 ? `Did you mean ${nearest}? ` : "";
  return invalidInput(
    `There is no command "${word}".`,
    `${guess}A prompt goes after -p, and an agent's arguments after --.`,
  );
}

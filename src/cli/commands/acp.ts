import type { Command, OptionValues } from "commander";
import { invalidInput } from "../../errors.js";
import { followDashes } from "../arguments.js";
import { attend, processOptions } from "../attend.js";
import { startWithDefaults } from "../defaults.js";
import { addAgentFlags, addRunFlags, agentRequestOf, runSpecOf } from "../run-flags.js";

export const EXAMPLES = [
  "harness acp                                    # with the project's trusted settings",
  "harness acp -a claude --egress auto --draft",
  "harness acp -a codex -e .env --egress auto --egress-mode ask --hide-keys",
];

/** The editor holds the conversation and the process, so these have no meaning. */
const NOT_FOR_EDITORS = ["--prompt", "--json", "--resume", "--fork", "--detach"];

export function configure(command: Command, args: string[]): void {
  const idle = addRunFlags(addAgentFlags(command)).options.filter(({ long = "" }) => NOT_FOR_EDITORS.includes(long));
  for (const option of idle) option.hideHelp();
  command
    .usage("[options] [-- AGENT-ARGUMENTS...]")
    .argument("[args...]")
    .action(async (agentArgs: string[], flags: OptionValues) => {
      const given = idle.find((option) => flags[option.attributeName()] !== undefined);
      if (given)
        throw invalidInput(`${given.long} cannot go with acp: the editor holds the conversation.`, "Leave it out.");
      if (!followDashes(agentArgs, args)) {
        throw invalidInput(
          `acp takes no word "${agentArgs[0]}".`,
          "Name the agent with -a. Its arguments go after --.",
        );
      }
      if (process.stdin.isTTY) {
        throw invalidInput(
          "`harness acp` talks to an editor, not to a terminal.",
          "Make it the command of an agent server in your editor. docs/editors.md has the settings.",
        );
      }
      const spec = { ...runSpecOf(flags), agent: agentRequestOf(flags, agentArgs) };
      const { AcpServer } = await import("../../acp/serve.js");
      const streams = { stdin: process.stdin, stdout: process.stdout };
      const server = new AcpServer((options) => startWithDefaults(spec, options, flags.defaults), {
        ...processOptions(process.stdin),
        ...streams,
      });
      await attend(server.run, flags);
    });
}

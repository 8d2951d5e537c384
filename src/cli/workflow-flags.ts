/** The flags of the commands that read a workflow file. There, `-f` names that file. */
import type { Command, OptionValues } from "commander";
import { invalidInput } from "../errors.js";
import { MAX_BYTES } from "../spec/file/document.js";
import type { LoadOptions } from "../workflow/load.js";

import { addAgentFlags, addRunFlags, agentRequestOf, runSpecOf } from "./run-flags.js";
import { readStdin } from "./stdin.js";

export function addWorkflowFlags(command: Command): Command {
  command
    .usage("-f FILE [options] [-- ARGUMENTS...]")
    .addHelpText("after", "\nA flag beats the environment, which beats the file.")
    .argument("[arguments...]", "replace the agent's arguments, or the command")
    .option("-f, --file <file>", "the workflow file, or - for stdin")
    .option("--attach", "work with the agent, or the command, on this terminal");
  return addRunFlags(addAgentFlags(command), { forWorkflow: true });
}

export async function workflowOf(args: string[], flags: OptionValues): Promise<{ file: string; options: LoadOptions }> {
  const { file, attach } = flags;
  if (!file) throw invalidInput("No workflow file is named.", "Add -f harness.yaml. `harness init` writes one.");
  if (args.length > 0 && process.argv.at(-args.length - 1) !== "--") {
    throw invalidInput(`"${args[0]}" belongs to no flag.`, "Arguments for the program go after --.");
  }
  const overrides = { ...runSpecOf(flags), file: undefined, agent: agentRequestOf(flags, []) };
  const options = { cwd: process.cwd(), env: process.env, overrides, attach, args: args.length > 0 ? args : undefined };
  if (file !== "-") return { file, options };
  if (attach) throw invalidInput("--attach needs stdin, so the workflow cannot come on it.", "Name a file with -f.");
  return { file, options: { ...options, text: await readStdin(MAX_BYTES, tooLarge) } };
}

function tooLarge(): Error {
  return invalidInput("The workflow on stdin is larger than 1 MB.", "Give large payloads as files.");
}

/** The flags of the commands that read a workflow file. There, `-f` names that file. */
import type { Command, OptionValues } from "commander";
import { invalidInput } from "../errors.js";
import { readTextStream } from "../host/text-file.js";
import { MAX_BYTES } from "../spec/file/document.js";
import type { LoadOptions } from "../workflow/load.js";
import { findProject, type TrustRecord } from "../workflow/trust/store.js";
import { followDashes } from "./arguments.js";
import { projectAt, untrustedNotice } from "./defaults.js";
import { notify } from "./output.js";
import { addAgentFlags, addRunFlags, agentRequestOf, runSpecOf } from "./run-flags.js";

export function addWorkflowFlags(command: Command): Command {
  command
    .usage("[-f FILE] [options] [-- ARGUMENTS...]")
    .addHelpText("after", "\nA flag beats the environment, which beats the file, which beats your config.yaml.")
    .argument("[arguments...]", "replace the agent's arguments, or the command")
    .option("-f, --file <file>", "the workflow file, or - for stdin (default: the nearest harness.yaml)")
    .option("--attach", "work with the agent, or the command, on this terminal");
  return addRunFlags(addAgentFlags(command), { forWorkflow: true });
}

/** `onlyLooks` is for a plan, which may be of a file that is not trusted yet. */
export async function workflowOf(
  args: string[],
  flags: OptionValues,
  onlyLooks = false,
): Promise<{ file: string; options: LoadOptions }> {
  const { attach, defaults: userDefaults } = flags;
  if (flags.file === "") throw invalidInput("No workflow file is named.", "Give -f a file, or leave it out.");
  const { file, trusted } =
    flags.file === undefined ? nearestFile(onlyLooks) : { file: flags.file, trusted: undefined };
  if (!followDashes(args, process.argv)) {
    throw invalidInput(`"${args[0]}" belongs to no flag.`, "Arguments for the program go after --.");
  }
  const overrides = { ...runSpecOf(flags), file: undefined, agent: agentRequestOf(flags, []) };
  const options = {
    cwd: process.cwd(),
    env: process.env,
    overrides,
    attach,
    userDefaults,
    trusted,
    args: args.length > 0 ? args : undefined,
  };
  if (file !== "-") return { file, options };
  if (attach) throw invalidInput("--attach needs stdin, so the workflow cannot come on it.", "Name a file with -f.");
  return { file, options: { ...options, text: await readTextStream(process.stdin, MAX_BYTES, tooLarge) } };
}

function nearestFile(onlyLooks: boolean): { file: string; trusted?: TrustRecord } {
  const { trusted, untrusted } = (onlyLooks ? findProject : projectAt)(process.cwd(), process.env);
  if (untrusted && trusted) notify(untrustedNotice(untrusted, process.cwd()));
  else if (untrusted && onlyLooks) notify("This file is not trusted yet. Runs use it after: harness trust");
  if (trusted) return { file: trusted.file, trusted };
  if (untrusted && onlyLooks) return { file: untrusted };
  throw untrusted
    ? invalidInput(`${untrusted} is not trusted.`, "Run `harness trust`, or name the file with -f.")
    : invalidInput(
        "No workflow file is named, and there is no harness.yaml here or above.",
        "Add -f FILE. `harness init` writes one.",
      );
}

function tooLarge(): Error {
  return invalidInput("The workflow on stdin is larger than 1 MB.", "Give large payloads as files.");
}

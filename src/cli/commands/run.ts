import type { Command, OptionValues } from "commander";
import { invalidInput } from "../../errors.js";
import { imageOptionsOf } from "../../spec/options.js";
import { refuseMixedCommand } from "../arguments.js";
import { attend, processOptions } from "../attend.js";
import { startWithDefaults } from "../defaults.js";
import { addRunFlags, runSpecOf } from "../run-flags.js";

export const EXAMPLES = [
  "harness run --egress api.example.com -- curl https://api.example.com",
  "harness run --image node:24 --egress preset:npm -- npm ci",
  "harness run --egress-mode learn -- make test",
];

export function configure(command: Command, args: string[]): void {
  addRunFlags(command)
    .usage("[options] -- COMMAND...")
    .argument("[command...]", "the program and its arguments")
    .showHelpAfterError("  A command's own flags go after --, as in: harness run -- ls -l")
    .action(async (argv: string[], flags: OptionValues) => {
      if (argv.length === 0 && imageOptionsOf(flags).length === 0) {
        throw invalidInput("There is no command to run.", "Put it after --, as in: harness run -- ls");
      }
      refuseMixedCommand(argv, args, "Separate the entries of a list with commas.");
      const spec = { ...runSpecOf(flags), command: argv };
      await attend(await startWithDefaults(spec, processOptions(process.stdin), flags.defaults), flags);
    });
}

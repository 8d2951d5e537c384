import type { Command, OptionValues } from "commander";
import { findLiveRun } from "../../audit/store.js";
import { foldersOf } from "../../host/environment.js";
import { execIn } from "../../run/control/join.js";
import { collect, refuseMixedCommand } from "../arguments.js";
import { forwardSignals, processOptions, releaseStdin } from "../attend.js";
import { notify } from "../output.js";

/** The best shell that the sandbox has. */
const SHELL = ["sh", "-c", "command -v bash >/dev/null && exec bash || exec sh"];

export const EXAMPLES = ["harness exec k7w", "harness exec reviewer -- git status"];

export function configure(command: Command, args: string[]): void {
  command
    .usage("[options] RUN [-- COMMAND...]")
    .argument("<run>", "a live run's id, a prefix of it, or its name")
    .argument("[command...]", "the program and its arguments (default: a shell)")
    .option("--workdir <path>", "start there; a relative path starts at the run's own folder")
    .option("--env <name[=value]>", "set one variable; a bare name takes your own value; repeatable", collect)
    .showHelpAfterError("  A command's own flags go after --, as in: harness exec RUN -- ls -l")
    .action(async (reference: string, argv: string[], { workdir: cwd, env: settings }: OptionValues) => {
      refuseMixedCommand(argv, args);
      const env = settings && (await variablesOf(settings));
      const folders = foldersOf(process.env);
      const { terminal = false, onSuspend } = processOptions(process.stdin);
      const { stdin, stdout, stderr } = process;
      const request = { command: argv.length > 0 ? argv : SHELL, cwd, env, terminal, stdin: true };
      const program = await execIn(folders, findLiveRun(folders, reference), request, {
        stdin,
        stdout,
        stderr,
        onSuspend,
        onNotice: notify,
      });
      forwardSignals((name) => void program.signal(name));
      process.exitCode = await program.exited.finally(releaseStdin);
    });
}

/** The parser is loaded only when it is needed, so that `exec` starts quickly. */
async function variablesOf(settings: string[]): Promise<Record<string, string>> {
  const { variableOf } = await import("../../spec/values.js");
  return Object.assign({}, ...settings.map(variableOf));
}

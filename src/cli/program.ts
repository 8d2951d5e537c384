/** The parser for one call: the command that it names, with the help and errors that all commands share. */
import { Command } from "commander";
import { invalidInput } from "../errors.js";
import { packagePath, VERSION } from "../host/package.js";
import { COMMANDS } from "./commands.js";
import { reportError } from "./output.js";

const HELP_COLUMNS = 100;

export interface Parser {
  program: Command;
  /** The named command, or with none the program itself, which launches an agent. */
  command: Command;
}

export async function parserFor(args: string[]): Promise<Parser> {
  const entry = COMMANDS.find(({ name }) => name === args[0]);
  const { configure, EXAMPLES } = await (entry ? entry.load() : import("./commands/launch.js"));
  const program = new Command("harness")
    .exitOverride()
    .helpOption("-h, --help", "print this help")
    .configureHelp({ commandDescription: (command) => sentence(command.description()) })
    .configureOutput({
      getOutHelpWidth: () => Math.min(process.stdout.columns || HELP_COLUMNS, HELP_COLUMNS),
      outputError: (text) => reportError(usageError(text, EXAMPLES)),
    });
  const command = entry
    ? program.enablePositionalOptions().command(entry.name).description(entry.summary)
    : program.version(VERSION, "-V, --version", "print the version");
  configure(command, args);
  if (!entry) command.addHelpText("after", () => `\nManual:\n  ${packagePath("docs")}`);
  command.addHelpText("after", ["\nExamples:", ...EXAMPLES].join("\n  "));
  return { program, command };
}

/** Gives commander's complaints the form of every other error: a cause, then a fix. */
function usageError(text: string, [example]: readonly string[]): Error {
  const [, cause = "", guess] = /^(?:error: )?(.*?)(?:\n\((Did you mean .*)\))?\s*$/s.exec(text) ?? [];
  const fix = cause.startsWith("missing required argument")
    ? `Write it like: ${example?.replace(/ +#.*/, "")}`
    : "--help lists what the command takes.";
  return invalidInput(sentence(cause), guess ?? fix);
}

function sentence(text: string): string {
  return text.replace(/^./, (letter) => letter.toUpperCase()).replace(/(?<!\.)$/, ".");
}

import { CommanderError } from "commander";
import { causeOf, EXIT_FAILURE, errnoOf } from "../errors.js";
import { prepareArguments } from "./arguments.js";
import { reportError } from "./output.js";
import { parserFor } from "./program.js";

async function main(given: string[]): Promise<void> {
  const args = given[0] === "help" ? [...given.slice(1), "--help"] : given;
  const { program, command } = await parserFor(args);
  await program.parseAsync(prepareArguments(args, command), { from: "user" });
}

// A reader that stops early, as `head` does, is no fault. A run notices it through its own listener.
process.stderr.on("error", () => {});
process.stdout
  .on("error", () => {})
  .once("error", (error) => {
    if (errnoOf(error) === "EPIPE") return;
    reportError(new Error(`Cannot write to stdout: ${causeOf(error)}.`));
    process.on("exit", () => {
      process.exitCode = EXIT_FAILURE;
    });
  });

main(process.argv.slice(2)).catch((error: unknown) => {
  if (!(error instanceof CommanderError)) reportError(error);
  process.exitCode = error instanceof CommanderError && error.exitCode === 0 ? 0 : EXIT_FAILURE;
});

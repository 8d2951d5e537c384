import { once } from "node:events";
import { closeSync } from "node:fs";
import { isatty } from "node:tty";
import { CommanderError } from "commander";
import { causeOf, EXIT_FAILURE, errnoOf, HarnessError } from "../errors.js";
import { prepareArguments } from "./arguments.js";
import { reportError } from "./output.js";
import { parserFor } from "./program.js";

async function main(given: string[]): Promise<void> {
  if (given[0] === "__complete") return (await import("./complete.js")).complete(given.slice(1));
  const args = given[0] === "help" ? [...given.slice(1), "--help"] : given;
  const { program, command } = await parserFor(args);
  await program.parseAsync(prepareArguments(args, command), { from: "user" });
  // Once all output is written there is nothing left to wait for, and Node would spend milliseconds on freeing its heap.
  process.once("beforeExit", () => process.exit());
}

// A reader that stops early, as `head` does, is no fault, nor is a closed terminal. A run notices it through its own listener.
process.stderr.on("error", () => {});
process.stdout
  .on("error", () => {})
  .once("error", (error) => {
    if (errnoOf(error) === "EPIPE" || (errnoOf(error) === "EIO" && process.stdout.isTTY)) return;
    reportError(new Error(`Cannot write to stdout: ${causeOf(error)}.`));
    process.on("exit", () => {
      process.exitCode = EXIT_FAILURE;
    });
  });

// At exit Node restores the modes of each terminal that it started with, and aborts if one has hung up. It skips a closed one.
const terminals = [0, 1, 2].filter(isatty);
process.on("exit", () => {
  for (const descriptor of terminals) if (!isatty(descriptor)) closeSync(descriptor);
});

/** Once nothing more can happen, Node exits with 0, even in the middle of a command. */
async function stalled(): Promise<never> {
  await once(process, "beforeExit");
  throw new HarnessError("unavailable", "The command could not finish: what it was waiting for is gone.", {
    fix: "Try again. `harness prune` removes what a run left behind.",
  });
}

Promise.race([main(process.argv.slice(2)), stalled()]).catch((error: unknown) => {
  if (!(error instanceof CommanderError)) reportError(error);
  process.exitCode = error instanceof CommanderError && error.exitCode === 0 ? 0 : EXIT_FAILURE;
});

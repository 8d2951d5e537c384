import { expect } from "vitest";
import { prepareArguments } from "../../src/cli/arguments.js";
import { parserFor } from "../../src/cli/program.js";

/** At the start of a line, after a prompt or a variable, in a pipe, or in a substitution. */
const CALL = /(?:^ *(?:\$ |\w+=\S+ )*|\| |[$<]\()harness((?: (?:'[^']*'|"[^"]*"|[^\s|<>#)]+))*)/gm;

/** Parses each call of harness in the text as the CLI would, runs none, and counts them. */
export async function parseExamples(text: string): Promise<number> {
  const calls = [...text.replace(/ *\\\n */g, " ").matchAll(CALL)];
  for (const [call, rest] of calls) {
    const args = (rest.match(/'[^']*'|"[^"]*"|\S+/g) ?? []).map((word) => word.replace(/^(['"])(.*)\1$/s, "$2"));
    const { program, command } = await parserFor(args);
    for (const each of [command, ...command.commands]) each.action(() => {}).configureOutput({ outputError() {} });
    if (command === program) expect(args[0] ?? "-", call).toMatch(/^-/);
    await program
      .parseAsync(prepareArguments(args, command), { from: "user" })
      .catch((error) => expect.fail(`${call}: ${error.message}`));
  }
  return calls.length;
}

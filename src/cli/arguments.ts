import type { Command, Option } from "commander";
import { invalidInput } from "../errors.js";
import { ENGINE } from "../runtimes/catalog.js";

/**
 * Makes up for two things in commander. It has no short flags of two letters, so `-nc` is spelt out wherever it is
 * not a value. And it takes any word as a value, so after an empty `--name $NAME` it would swallow `--hide-keys`.
 */
export function prepareArguments(args: string[], command: Command): string[] {
  const options = [command, ...command.commands].flatMap((each) => each.options);
  const optionFor = (word = ""): Option | undefined =>
    options.find(({ short, long }) => short === word || long === spelledOut(word));
  const result = [...args];
  for (let index = 0; index < args.length && args[index] !== "--"; index++) {
    const flag = args[index] ?? "";
    result[index] = spelledOut(flag);
    const option = optionFor(flag);
    if (!option?.required) continue;
    // A prompt is free text, so there only a long flag is taken for a mistake.
    const pattern = option.long === "--prompt" ? /^--[\w-]+(?==|$)/ : /^--[\w-]+(?==|$)|^-\w+$/;
    const [swallowed] = pattern.exec(args[++index] ?? "") ?? [];
    if (optionFor(swallowed)) {
      const fix = `Give it one. If the value really starts with ${swallowed}, write ${option.long}=VALUE.`;
      throw invalidInput(`${flag} needs a value, and is followed by ${swallowed}.`, fix);
    }
  }
  return result;
}

function spelledOut(word: string): string {
  return word === "-nc" ? "--no-context-files" : word;
}

/** Whether the positional arguments, if there are any, all stand after `--`. */
export function followDashes(positionals: string[], args: string[]): boolean {
  return positionals.length === 0 || args.at(-positionals.length - 1) === "--";
}

/** In `run rm -f x` the flag is the command's, and in `run --egress a b -- ls` the second host is not. */
export function refuseMixedCommand(argv: string[], args: string[], advice = ""): void {
  if (argv.every((word, index) => word === args.at(index - argv.length))) return;
  throw invalidInput(
    `The command "${argv[0]}" is mixed with harness's own flags.`,
    `Put all of the command after --. ${advice}`.trim(),
  );
}

/** Gathers the values of a flag that may be repeated. */
export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

/** The flags that `get`, `describe` and `delete` share. */
export function addInventoryFlags(command: Command): Command {
  return command
    .option("--runtime <name>", `look for kept sandboxes there (default: $HARNESS_CONTAINER_RUNTIME, or ${ENGINE})`)
    .option("--json", "print JSON");
}

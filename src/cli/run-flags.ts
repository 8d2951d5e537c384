/** Makes flags from the table of options, and a `RunSpec` from the flags that were given. */
import { type Command, Option, type OptionValues } from "commander";
import type { AgentRequest } from "../agents/request.js";
import { invalidInput } from "../errors.js";
import { AGENT_OPTIONS, type KeyTakenBy, OPTIONS } from "../spec/options.js";
import { nameOf, type Row, rowsOf } from "../spec/row.js";
import type { RunSpec } from "../spec/spec.js";

const forGateway = ({ takenBy }: Row): boolean => !!takenBy?.includes("gateway");

export function addAgentFlags(command: Command): Command {
  return addFlags(command, AGENT_OPTIONS, () => true);
}

/** With `forWorkflow`, `-f` is left free to name the workflow file. */
export function addRunFlags(command: Command, { forWorkflow = false } = {}): Command {
  const applies = (row: Row): boolean => row.forWorkflow !== !forWorkflow;
  return addFlags(command, OPTIONS, applies, forWorkflow)
    .option("-q, --quiet", "print no summary")
    .optionsGroup("Defaults:")
    .option("--no-draft", "work in the folder itself, though a file asks for a draft")
    .option("--no-defaults", `use no settings from config.yaml${forWorkflow ? "" : " or harness.yaml"}`);
}

export function addGatewayFlags(command: Command): Command {
  return addFlags(command, OPTIONS, forGateway).option("-q, --quiet", "print no summary");
}

export function addFlagsNamed(command: Command, keys: (keyof RunSpec)[]): Command {
  const rows = keys.map((key) => [key, { ...OPTIONS[key], heading: undefined }]);
  return addFlags(command, Object.fromEntries(rows), () => true);
}

export function agentRequestOf(flags: OptionValues, args: string[]): AgentRequest {
  return { ...valuesOf(flags, rowsOf(AGENT_OPTIONS)), args: args.length > 0 ? args : undefined };
}

export function runSpecOf(flags: OptionValues): RunSpec {
  return valuesOf(flags, rowsOf(OPTIONS));
}

export function egressSpecOf(flags: OptionValues): Pick<RunSpec, KeyTakenBy<"gateway">> {
  return valuesOf(
    flags,
    rowsOf(OPTIONS).filter(([, row]) => forGateway(row)),
  );
}

function addFlags(
  command: Command,
  table: Record<string, Row>,
  applies: (row: Row) => boolean,
  forWorkflow = false,
): Command {
  for (const row of Object.values(table)) {
    if (row.heading) command.optionsGroup(row.heading);
    if (typeof row.flag === "string" || !applies(row)) continue;
    const [usage, help] = row.flag;
    const option = new Option(usage, typeof help === "string" ? help : help(forWorkflow));
    command.addOption(option.required ? option.argParser((text, earlier) => parse(row, text, earlier)) : option);
  }
  return command;
}

function parse(row: Row, text: string, earlier: unknown): unknown {
  if (row.once && earlier !== undefined) throw invalidInput(`${nameOf(row)} can be given only once.`, row.once);
  return row.shape.parse ? row.shape.parse(text, nameOf(row), earlier) : text;
}

/** A flag that was not given is `undefined`, though commander makes an absent `--no-x` true. */
function valuesOf(flags: OptionValues, rows: [string, Row][]): object {
  const entries = rows.flatMap(([key, { flag }]) => {
    if (typeof flag === "string") return [];
    const option = new Option(flag[0]);
    const value = flags[option.attributeName()];
    return [[key, option.negate && value ? undefined : value]];
  });
  return Object.fromEntries(entries);
}

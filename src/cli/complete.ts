/** Answers a shell's question: what may the last of these words be? The answers come from the parser itself. */
import type { Command, Option } from "commander";
import { AGENTS } from "../agents/catalog.js";
import { listRuns } from "../audit/store.js";
import { listPresets } from "../egress/presets.js";
import { PROVIDERS } from "../egress/providers.js";
import { foldersOf } from "../host/environment.js";
import { printable } from "../host/quoting.js";
import { AGENT_OPTIONS, OPTIONS } from "../spec/options.js";
import { nameOf, type Row } from "../spec/row.js";
import { allowlist } from "../spec/values.js";
import { COMMANDS } from "./commands.js";
import { print } from "./output.js";
import { parserFor } from "./program.js";

type Candidate = [word: string, description?: string];

const MAX_RUNS = 50;
/** A shell inserts a word as it is, so one that would need quotes is not offered. */
const PLAIN = /^[\p{L}\p{N}_@%+=:,./-]+$/u;
const FOR_LIVE_RUNS = ["attach", "exec", "stop", "allow", "revoke"];

/** Prints one candidate a line, with a tab before its description. With none, the shell completes file names. */
export async function complete(words: string[]): Promise<void> {
  const [before, typed] = [words.slice(0, -1), words.at(-1) ?? ""];
  for (const [word, description] of before.includes("--") ? [] : await candidatesAfter(before, typed)) {
    if (word.startsWith(typed) && PLAIN.test(word)) print(description ? `${word}\t${printable(description)}` : word);
  }
}

async function candidatesAfter(before: string[], typed: string): Promise<Candidate[]> {
  const commands = COMMANDS.map(({ name, summary }): Candidate => [name, summary]);
  if (before.length === 0 && !typed.startsWith("-")) return commands;
  if (before.join() === "help") return commands;
  const { program, command: named } = await parserFor(before);
  const command = named.commands.find((one) => one.name() === before[1]) ?? named;
  const rest = before.slice(command === program ? 0 : command === named ? 1 : 2);
  const optionFor = (word = ""): Option | undefined =>
    command.options.find(({ required, short, long }) => required && (word === short || word === long));

  const [joined = "", flag] = /^(--[\w-]+)=/.exec(typed) ?? [];
  const option = optionFor(flag ?? rest.at(-1));
  // An entry may follow a comma.
  const start = /^.*,/.exec(typed)?.[0] ?? joined;
  if (option) return valuesOf(option).map(([word, description]) => [start + word, description]);
  if (typed.startsWith("-")) {
    const flags = command.createHelp().visibleOptions(command);
    return flags.flatMap(({ long, description }): Candidate[] => (long ? [[long, description]] : []));
  }
  const position = rest.filter((word, at) => !word.startsWith("-") && !optionFor(rest[at - 1])).length;
  if (command.commands.length === 0) return argumentsOf(command, position);
  return position === 0 ? command.commands.map((one) => [one.name(), one.description()]) : [];
}

function valuesOf({ long, argChoices }: Option): Candidate[] {
  const { shape } = Object.values<Row>({ ...OPTIONS, ...AGENT_OPTIONS }).find((row) => nameOf(row) === long) ?? {};
  if (shape === allowlist) return [...presets("preset:"), ["auto", "the model's hosts"], ["none", "this machine only"]];
  if (long === "--agent") return AGENTS.map(({ name, description }) => [name, description]);
  if (long === "--provider") return [...PROVIDERS.map(({ name }): Candidate => [name]), ["local"]];
  if (long === "--from") return runs(false);
  return (argChoices ?? (shape?.schema.anyOf?.[0]?.enum as string[] | undefined) ?? []).map((word) => [word]);
}

function argumentsOf(command: Command, position: number): Candidate[] {
  const all = command.registeredArguments;
  const argument = all[position] ?? all.findLast(({ variadic }) => variadic);
  if (!argument) return [];
  if (argument.argChoices) return argument.argChoices.map((word) => [word]);
  if (command.name() === "presets") return presets("");
  if (/^entr(y|ies)$/.test(argument.name())) return presets("preset:");
  if (argument.name() === "agent") return AGENTS.map(({ name, description }) => [name, description]);
  return /^(run|name)s?$/.test(argument.name()) ? runs(FOR_LIVE_RUNS.includes(command.name())) : [];
}

function presets(prefix: string): Candidate[] {
  return listPresets().map(({ name, description }) => [prefix + name, description]);
}

/** The names of all runs, and the ids of the newest. */
function runs(onlyLive: boolean): Candidate[] {
  const found = listRuns(foldersOf(process.env)).filter(({ live }) => live || !onlyLive);
  const names = new Set(found.flatMap(({ name }) => name ?? []));
  const ids = found.slice(0, MAX_RUNS).map(({ id, name, workspace }): Candidate => [id, name ?? workspace]);
  return [...[...names].map((name): Candidate => [name]), ...ids];
}

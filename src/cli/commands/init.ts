import { lstatSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import type { Command, OptionValues } from "commander";
import { findAgent } from "../../agents/catalog.js";
import { splitEntries } from "../../egress/entries.js";
import { readEgress } from "../../egress/list.js";
import { causeOf, invalidInput } from "../../errors.js";
import { realPath } from "../../host/paths.js";
import { propose } from "../../workflow/proposal.js";
import { type Choices, defaultPromptFor, nameAfter, providersFor, starterFile } from "../../workflow/starter-file.js";
import { reviewFile } from "../../workflow/trust/review.js";
import { PROJECT_FILE, saveTrust } from "../../workflow/trust/store.js";
import { collect } from "../arguments.js";
import { notify } from "../output.js";

export const EXAMPLES = [
  "harness init",
  "harness init --yes -a codex",
  'harness init --non-interactive -a claude --egress preset:npm -p "fix the tests"',
];

export function configure(command: Command): void {
  command
    .argument("[file]", "the file to write", "harness.yaml")
    .option("--yes", "ask nothing: write and trust what it proposes for this project")
    .option("--non-interactive", "ask nothing, and do not read the project: write one job from the flags")
    .option("--name <name>", "the run's name (default: the folder's)")
    .option("-a, --agent <name>", "the agent (default: pi)")
    .option("--provider <name>", "whose model it uses, such as anthropic, or local")
    .option("--egress <list>", "what it may reach besides its model; repeatable", collect)
    .option("-p, --prompt <text>", "what it is to do")
    .option("--force", "replace the file if it exists")
    .action(async (file: string, flags: OptionValues) => {
      const path = resolve(file);
      if (!flags.force && lstatSync(path, { throwIfNoEntry: false })) {
        throw invalidInput(`${file} exists already.`, "Name another file, or pass --force to replace it.");
      }
      const choices = await choose(await choicesOf(flags, dirname(path)), path, flags);
      const text = starterFile(choices);
      write(path, text, flags.force);
      if (!choices.asDefaults) return notify(`Wrote ${file}. See what it does with: harness plan -f ${file}`);
      await trust(join(realPath(dirname(path)), PROJECT_FILE), text);
      notify(`Wrote and trusted ${file}. Start the agent with: harness`);
    });
}

async function choicesOf(
  { name, agent, provider, egress, prompt }: OptionValues,
  cwd: string,
): Promise<Partial<Choices>> {
  if (name?.trim() === "") throw invalidInput("--name is empty.", "Give it a value, or leave it out.");
  if (prompt?.trim() === "") throw invalidInput("The prompt is empty.", "Say what the agent is to do.");
  await readEgress(egress ?? [], { cwd, env: process.env, variables: {} });
  return {
    name,
    prompt,
    agent: agent === undefined ? undefined : findAgent(agent).name,
    provider: provider?.trim().toLowerCase(),
    egress: egress && splitEntries(egress.join("\n")).map(({ text }) => text),
  };
}

async function choose(given: Partial<Choices>, path: string, { yes, nonInteractive }: OptionValues): Promise<Choices> {
  const defaultName = nameAfter(basename(dirname(path)));
  if (nonInteractive && !yes) {
    const { name = defaultName, agent = findAgent().name, egress = [], prompt = defaultPromptFor(agent) } = given;
    const provider = given.provider ?? providersFor(agent)[0] ?? "local";
    return { name, agent, egress, prompt, provider, isScripted: true };
  }
  if (!yes && (!process.stdin.isTTY || !process.stdout.isTTY)) {
    throw invalidInput(
      "There is no terminal to ask questions on.",
      "Add --non-interactive, or --yes for what it proposes.",
    );
  }
  // Runs look for no other name, so any other file is one job.
  const asDefaults = basename(path) === PROJECT_FILE;
  const { choices, isInformed } = await propose(dirname(path), process.env, given);
  const proposal = asDefaults
    ? choices
    : { ...choices, asDefaults, prompt: choices.prompt ?? defaultPromptFor(choices.agent) };
  if (yes) return proposal;
  const { askChoices, offer } = await import("../init-questions.js");
  if (isInformed && (await offer(starterFile(proposal), asDefaults))) return proposal;
  return { ...(await askChoices(given, defaultName)), asDefaults };
}

async function trust(file: string, written: string): Promise<void> {
  const { covered } = await reviewFile(file, process.env);
  if (covered.contents[file] !== written) {
    throw invalidInput(`${file} was changed just after it was written.`, "Read it with `harness trust`.");
  }
  saveTrust(file, covered, process.env);
}

function write(path: string, text: string, replace: boolean): void {
  try {
    // A link is replaced, and never written through.
    if (replace) rmSync(path, { force: true });
    writeFileSync(path, text, { flag: "wx" });
  } catch (error) {
    throw invalidInput(`Cannot write ${path}: ${causeOf(error)}.`, "Name a file in a folder that you can write.");
  }
}

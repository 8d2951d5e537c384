import { isCancel, multiselect, select, text } from "@clack/prompts";
import { AGENTS, DEFAULT_AGENT } from "../agents/catalog.js";
import { listPresets } from "../egress/presets.js";
import { PROVIDERS } from "../egress/providers.js";
import { invalidInput } from "../errors.js";
import { printable } from "../host/quoting.js";
import { type Choices, defaultPromptFor, providersFor } from "../workflow/starter-file.js";
import { print } from "./output.js";

/** Shows the file that is proposed, and resolves to whether the user takes it. */
export function offer(file: string, willTrust: boolean): Promise<boolean> {
  print(file.split("\n").map(printable).join("\n"));
  const options = [
    { value: true, label: willTrust ? "Write it, and trust it" : "Write it" },
    { value: false, label: "Let me choose" },
  ];
  return answer(select({ message: "Use this set-up?", options }));
}

/** Asks for what no flag gave. */
export async function askChoices(given: Partial<Choices>, defaultName: string): Promise<Choices> {
  const name = given.name ?? (await askText("What is the run called?", defaultName));
  const agent = given.agent ?? (await askAgent());
  const provider = given.provider ?? (await askProvider(agent));
  const egress = given.egress ?? (await askPresets());
  const prompt = given.prompt ?? (await askText("What is the agent to do?", defaultPromptFor(agent)));
  return { name, agent, provider, egress, prompt };
}

async function askText(message: string, suggested: string): Promise<string> {
  return (await answer(text({ message, placeholder: suggested, defaultValue: suggested }))).trim() || suggested;
}

function askAgent(): Promise<string> {
  const options = AGENTS.map(({ name, description }) => ({ value: name, hint: description }));
  return answer(select({ message: "Which agent?", options, initialValue: DEFAULT_AGENT }));
}

function askProvider(agent: string): Promise<string> {
  return answer(select({ message: "Whose model?", options: providersFor(agent).map((value) => ({ value })) }));
}

function askPresets(): Promise<string[]> {
  const options = listPresets()
    .filter((preset) => !PROVIDERS.some(({ name }) => name === preset.name))
    .map(({ name, description }) => ({ value: `preset:${name}`, label: name, hint: description }));
  return answer(multiselect({ message: "What else may it reach? Space selects.", options, required: false }));
}

async function answer<Value>(question: Promise<Value>): Promise<Exclude<Value, symbol>> {
  const value = await question;
  if (isCancel(value)) throw invalidInput("Nothing was written.");
  return value as Exclude<Value, symbol>;
}

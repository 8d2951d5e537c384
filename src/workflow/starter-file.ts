/** The file that `harness init` writes. It can be planned on a machine that has no key yet. */
import { stringify } from "yaml";
import { usesModel } from "../agents/agent.js";
import { findAgent } from "../agents/catalog.js";
import { usableProviders } from "../agents/keys.js";
import { invalidInput } from "../errors.js";
import type { Venv } from "./venv.js";

export interface Choices {
  name: string;
  agent: string;
  /** A provider's name, or `local`. */
  provider: string;
  /** Allowlist entries besides the model's hosts. */
  egress: string[];
  prompt?: string;
  /** The file is for every run in its folder, not for one job, so it sets no time limit. */
  asDefaults?: boolean;
  /** A script that writes a job and applies it expects the changes in its own folder, so it gets no draft. */
  isScripted?: boolean;
  /** The key of `spec.sandbox` that gives the project its tools, with its value. */
  image?: [key: "devcontainer" | "dockerfile" | "image", value: string];
  /** The user's venv, if the sandbox needs one of its own. */
  venv?: Venv;
  cooldown?: string;
  git?: string;
  forward?: number[];
  envFile?: string;
  /** Variables to take from the user's environment and keep outside. The default is the provider's key. */
  keys?: string[];
  /** Variables to pass in as they are. */
  variables?: string[];
}

/** An agent without a model runs its prompt as a command. */
export function defaultPromptFor(agent: string): string {
  return !usesModel(findAgent(agent)) ? "ls" : "Describe this project, and suggest three improvements.";
}

/** The first is the default: the agent's own maker if it has one, and otherwise a local model. */
export function providersFor(agent: string): string[] {
  const found = findAgent(agent);
  const names = usableProviders(found).map(({ name }) => name);
  if (found.localModel) return names;
  return found.providers === "any" ? ["local", ...names] : [...names, "local"];
}

/** A folder's name, made fit for a kept sandbox too. */
export function nameAfter(folder: string): string {
  const name = folder
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, "-")
    .slice(0, 63)
    .replace(/^-|-$/g, "");
  return name.length >= 2 ? name : "agent";
}

export function starterFile(choices: Choices): string {
  const { name, agent, provider: providerName, egress, prompt, asDefaults } = choices;
  const known = providersFor(agent);
  if (!known.includes(providerName)) {
    throw invalidInput(`${agent} cannot use the provider "${providerName}".`, `Choose from: ${known.join(", ")}.`);
  }
  const provider = usableProviders(findAgent(agent)).find((candidate) => candidate.name === providerName);
  if (provider && egress.some((entry) => entry.toLowerCase() === "none")) {
    throw invalidInput(
      `With --egress none, ${agent} cannot reach ${providerName}.`,
      "Leave it out, or use --provider local.",
    );
  }
  const entries = [...new Set([...(provider ? ["auto"] : []), ...egress])];
  const lines = [
    asDefaults
      ? "# `harness` and `harness run` use these settings here, once you trust them: `harness trust`. See `harness plan`."
      : "# Check this file with `harness plan -f FILE`, and run it with `harness apply -f FILE`.",
    "apiVersion: harness/v1",
    "kind: Harness",
    "metadata:",
    `  name: ${scalar(name)}`,
    "spec:",
    "  agent:",
    `    type: ${agent}`,
    prompt !== undefined && `    prompt: ${scalar(prompt)}`,
    ...(choices.isScripted ? [] : sandboxSection(choices)),
    `  # The sandbox reaches ${provider ? "these hosts (auto is the model's)" : "your local model and these hosts"}, and nothing else. See \`harness presets\`.`,
    ...egressSection(entries, choices),
    ...keySection({ ...choices, keys: choices.keys ?? provider?.keys.slice(0, 1) }),
    !asDefaults && "  timeout: 30m",
  ];
  return `${lines.filter(Boolean).join("\n")}\n`;
}

type Lines = (string | false | undefined)[];

function sandboxSection({ image, venv, forward = [] }: Choices): Lines {
  return [
    "  # The agent works on a copy of this folder. Read its changes with `harness diff`, and take them with `harness accept`.",
    "  sandbox:",
    "    draft: true",
    image && `    # The project's tools. Getting this image is outside the lock.\n    ${image.join(": ")}`,
    forward.length > 0 &&
      `    # These ports of your machine are the sandbox's own localhost.\n    forward: [${forward.join(", ")}]`,
    ...(venv
      ? [
          `    # Your ${venv.folder} works only with your machine's Python. Each draft goes without it, and the set-up makes a new one.`,
          `    hide: [/${venv.folder}]`,
          "  setup:",
          `    command: ${scalar(venv.command)}`,
        ]
      : []),
  ];
}

function egressSection(entries: string[], { cooldown, git }: Choices): Lines {
  const access = git?.endsWith("**") ? "fetch this repository, and push to these branches" : "fetch this repository";
  return [
    "  egress:",
    `    allow:${entries.map((entry) => `\n      - ${scalar(entry)}`).join("") || " []"}`,
    cooldown && `    # No package younger than this can be installed.\n    cooldown: ${cooldown}`,
    git && `    # On its host, the sandbox can only ${access}.\n    git:\n      - ${scalar(git)}`,
  ];
}

function keySection({ keys = [], variables = [], envFile }: Choices): Lines {
  const names = [...keys, ...variables];
  return [
    envFile && `  # The sandbox gets this file's variables, with a placeholder for each key.\n  envFiles: [${envFile}]`,
    keys.length > 0 && "  # The key is taken from your environment and stays outside: the sandbox gets a placeholder.",
    names.length > 0 && "  env:",
    ...names.map((name) => `    ${name}: \${${name}:-}`),
    (keys.length > 0 || !!envFile) && "  hideKeys: true",
  ];
}

/** One line that reads back as exactly `text`. */
function scalar(text: string): string {
  const literal = text.replaceAll("${", () => "$${");
  const plain = stringify(literal, { lineWidth: 0 }).trimEnd();
  return plain.includes("\n") ? JSON.stringify(literal) : plain;
}

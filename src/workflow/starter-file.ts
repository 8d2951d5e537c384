/** The file that `harness init` writes. It can be planned on a machine that has no key yet. */
import { stringify } from "yaml";
import { findAgent } from "../agents/catalog.js";
import { PROVIDERS, type Provider } from "../egress/providers.js";
import { invalidInput } from "../errors.js";

export interface Choices {
  name: string;
  agent: string;
  /** A provider's name, or `local`. */
  provider: string;
  /** Allowlist entries besides the model's hosts. */
  egress: string[];
  prompt: string;
}

/** An agent without a model runs its prompt as a command. */
export function defaultPromptFor(agent: string): string {
  return findAgent(agent).providers.length === 0 ? "ls" : "Describe this project, and suggest three improvements.";
}

/** The first is the default: the agent's own maker if it has one, and otherwise a local model. */
export function providersFor(agent: string): string[] {
  const { providers } = findAgent(agent);
  return providers === "any" ? ["local", ...PROVIDERS.map(({ name }) => name)] : [...providers, "local"];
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

export function starterFile({ name, agent, provider: providerName, egress, prompt }: Choices): string {
  const known = providersFor(agent);
  if (!known.includes(providerName)) {
    throw invalidInput(`${agent} cannot use the provider "${providerName}".`, `Choose from: ${known.join(", ")}.`);
  }
  const provider = PROVIDERS.find((candidate) => candidate.name === providerName);
  if (provider && egress.some((entry) => entry.toLowerCase() === "none")) {
    throw invalidInput(
      `With --egress none, ${agent} cannot reach ${providerName}.`,
      "Leave it out, or use --provider local.",
    );
  }
  const entries = [...new Set([...(provider ? ["auto"] : []), ...egress])];
  return `# Check this file with \`harness plan -f FILE\`, and run it with \`harness apply -f FILE\`.
apiVersion: harness/v1
kind: Harness
metadata:
  name: ${scalar(name)}
spec:
  agent:
    type: ${agent}
    prompt: ${scalar(prompt)}
  # The agent works on a copy of this folder. Read its changes with \`harness diff\`, and take them with \`harness accept\`.
  sandbox:
    draft: true
  # The sandbox reaches ${provider ? "these hosts (auto is the model's)" : "your local model and these hosts"}, and nothing else. See \`harness presets\`.
  egress:
    allow:${entries.map((entry) => `\n      - ${scalar(entry)}`).join("") || " []"}
${provider ? keySection(provider) : ""}  timeout: 30m
`;
}

function keySection({ keys: [key] }: Provider): string {
  return `  # The key is taken from your environment and stays outside: the sandbox gets a placeholder.
  env:
    ${key}: \${${key}:-}
  hideKeys: true
`;
}

/** One line that reads back as exactly `text`. */
function scalar(text: string): string {
  const literal = text.replaceAll("${", () => "$${");
  const plain = stringify(literal, { lineWidth: 0 }).trimEnd();
  return plain.includes("\n") ? JSON.stringify(literal) : plain;
}

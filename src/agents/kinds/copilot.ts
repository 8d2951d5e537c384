import { invalidInput } from "../../errors.js";
import { acpAgent } from "../acp/entry.js";
import { EFFORTS, GENERATED_FOLDER, option } from "../agent.js";
import { keyOf, localKey, type ModelChoice, type Variables } from "../model.js";

const INSTRUCTIONS = `${GENERATED_FOLDER}/copilot`;
const PLANS = ["individual", "business", "enterprise"];

export const copilot = acpAgent({
  name: "copilot",
  description: "GitHub Copilot CLI",
  command: ["copilot", "--acp"],
  terminal: ["copilot"],
  resumeFlag: "--resume",
  quirks: { failurePrefix: "Error: ", retryPrefix: "Info: Request failed" },
  providers: ["anthropic", "openai"],
  service: {
    name: "copilot",
    keys: ["COPILOT_GITHUB_TOKEN"],
    apiHosts: ["api.githubcopilot.com", ...PLANS.map((plan) => `api.${plan}.githubcopilot.com`)],
    accountHosts: ["api.github.com"],
  },
  state: { ".copilot": "." },
  conversations: ".copilot/session-state",
  context: { folder: ".copilot", reads: "copilot-instructions.md" },
  efforts: EFFORTS,
  settings: ({ model, variables, effort, locked, instructions }) => ({
    args: [
      ...option("--model", model.bareName),
      ...option("--reasoning-effort", effort),
      // Its GitHub tools would act on the user's account through the model's host, past --git and --allow-request.
      ...(locked ? ["--disable-builtin-mcps"] : []),
    ],
    env: ownProvider(model, variables),
    defaults: { COPILOT_AUTO_UPDATE: "false", ...(instructions && { COPILOT_CUSTOM_INSTRUCTIONS_DIRS: INSTRUCTIONS }) },
    files: instructions ? [{ path: `${INSTRUCTIONS}/harness.instructions.md`, content: instructions }] : [],
  }),
});

/** Points it at a model that GitHub does not serve. It then needs no account, and stays off GitHub's hosts. */
function ownProvider(model: ModelChoice, variables: Variables): Record<string, string> {
  const server = (type: string, url: string, key: string): Record<string, string> => ({
    COPILOT_OFFLINE: "true",
    COPILOT_PROVIDER_TYPE: type,
    COPILOT_PROVIDER_BASE_URL: url,
    COPILOT_PROVIDER_API_KEY: key,
  });
  if (model.local) return server("openai", model.url, localKey(variables));
  const name = model.provider?.name ?? "";
  const key = keyOf(name, variables);
  if (!key) return {};
  if (!model.name) throw invalidInput(`With a key for ${name}, copilot needs a model's name.`, "Give one with -m.");
  if (name === "anthropic") return server(name, "https://api.anthropic.com", key);
  return { ...server(name, "https://api.openai.com/v1", key), COPILOT_PROVIDER_WIRE_API: "responses" };
}

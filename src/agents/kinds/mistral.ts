import { acpAgent } from "../acp/entry.js";
import { type Effort, thinkingLevel } from "../agent.js";
import { MODEL_KEY_VARIABLE, type ModelChoice } from "../model.js";

const DEFAULT_MODEL = "mistral-vibe-cli-latest";

export const mistral = acpAgent({
  name: "mistral",
  description: "Mistral Vibe",
  command: ["vibe-acp"],
  terminal: ["vibe"],
  resumeFlag: "--resume",
  providers: [],
  service: {
    name: "mistral",
    keys: ["MISTRAL_API_KEY"],
    apiHosts: ["api.mistral.ai"],
    // It asks these for the key's plan, and for the settings that its organisation enforces.
    accountHosts: ["chat.mistral.ai", "console.mistral.ai"],
  },
  state: { ".vibe": "." },
  conversations: ".vibe/logs",
  context: { folder: ".vibe", reads: "AGENTS.md" },
  takesInstructions: false,
  efforts: ["none", "low", "medium", "high", "max"],
  settings: ({ prompt, model, effort }) => ({
    env: modelSettings(model, effort),
    defaults: {
      VIBE_ENABLE_TELEMETRY: "false",
      VIBE_ENABLE_UPDATE_CHECKS: "false",
      VIBE_ENABLE_AUTO_UPDATE: "false",
      VIBE_ENABLE_CONNECTORS: "false",
      VIBE_EXPERIMENTS__ENABLE: "false",
      ...(prompt && { VIBE_API_RETRY_MAX_ELAPSED_TIME: "3", VIBE_SESSION_LOGGING__GENERATE_TITLES: "false" }),
    },
  }),
});

/** Each key of its `config.toml` is also a variable, and lists are merged with the user's own. */
function modelSettings(model: ModelChoice, effort: Effort | undefined): Record<string, string> {
  const name = model.bareName ?? (effort && DEFAULT_MODEL);
  if (!name) return {};
  const provider = model.local ? "local" : "mistral";
  const thinking = thinkingLevel(effort);
  const server = model.local && { name: provider, api_base: model.url, api_key_env_var: MODEL_KEY_VARIABLE };
  return {
    VIBE_ACTIVE_MODEL: name,
    VIBE_MODELS: JSON.stringify({ [name]: { name, alias: name, provider, thinking } }),
    ...(server && { VIBE_PROVIDERS: JSON.stringify([server]) }),
  };
}

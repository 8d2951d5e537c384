import { acpAgent } from "../acp/entry.js";
import { GENERATED_FOLDER, option } from "../agent.js";
import { keysAs, localKey } from "../model.js";

/** Gemini CLI lays the user's own `settings.json` over these. */
const DEFAULTS = `${GENERATED_FOLDER}/gemini.json`;

export const gemini = acpAgent({
  name: "gemini",
  description: "Google's Gemini CLI",
  command: ["gemini", "--acp"],
  terminal: ["gemini"],
  resumeFlag: "--resume",
  providers: ["google"],
  // The usual local servers do not speak Gemini's format.
  localModel: "on-request",
  state: { ".gemini": "." },
  conversations: ".gemini",
  context: { folder: ".gemini", reads: "GEMINI.md" },
  settings({ model, variables, instructions }) {
    const keys = model.local
      ? { GEMINI_API_KEY: localKey(variables) }
      : keysAs({ GEMINI_API_KEY: "google" }, variables);
    const settings = {
      general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
      privacy: { usageStatisticsEnabled: false },
      security: { auth: { selectedType: keys.GEMINI_API_KEY && "gemini-api-key" } },
      // Lets its file tools read the attachments, and loads the GEMINI.md with the instructions.
      context: { includeDirectories: [GENERATED_FOLDER], loadMemoryFromIncludeDirectories: true },
    };
    return {
      args: option("--model", model.bareName),
      env: {
        GEMINI_CLI_SYSTEM_DEFAULTS_PATH: DEFAULTS,
        ...keys,
        // It would prefer GOOGLE_API_KEY, and send that cloud key even to a local server.
        ...(keys.GEMINI_API_KEY && { GOOGLE_API_KEY: "" }),
        ...(model.local && { GOOGLE_GEMINI_BASE_URL: model.url.replace(/\/v1$/, "") }),
      },
      defaults: { GEMINI_CLI_TRUST_WORKSPACE: "true", GEMINI_CLI_NO_RELAUNCH: "true" },
      files: [
        { path: DEFAULTS, content: JSON.stringify(settings) },
        ...(instructions ? [{ path: `${GENERATED_FOLDER}/GEMINI.md`, content: instructions }] : []),
      ],
      baseUrl: variables.GOOGLE_GEMINI_BASE_URL,
    };
  },
});

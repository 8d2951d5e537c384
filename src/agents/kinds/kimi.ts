import { HarnessError } from "../../errors.js";
import { SANDBOX_HOME } from "../../runtimes/plan.js";
import { acpAgent } from "../acp/entry.js";
import { localKey } from "../model.js";

const DEFAULT_MODEL = "kimi-k3";
const KEYS = ["MOONSHOT_API_KEY", "KIMI_API_KEY"];

export const kimi = acpAgent({
  name: "kimi",
  description: "Moonshot's Kimi Code",
  command: ["kimi", "acp"],
  terminal: ["kimi"],
  resumeFlag: "--session",
  quirks: { failsSilently: true },
  providers: [],
  service: { name: "moonshot", keys: KEYS, apiHosts: ["api.moonshot.ai"] },
  state: { ".kimi-code": "." },
  conversations: ".kimi-code",
  context: { folder: ".kimi-code", reads: "AGENTS.md" },
  efforts: ["low", "medium", "high", "xhigh", "max"],
  settings({ prompt, model, variables, effort, locked, conversationId, instructions }) {
    // A session that was made over ACP has no shell or file tools when it is resumed in a terminal.
    if (!prompt && conversationId) {
      throw new HarnessError("unsupported", "kimi cannot take up a one-shot run's conversation in a terminal.", {
        fix: "Continue it with -p.",
      });
    }
    const key = model.local ? localKey(variables) : KEYS.map((name) => variables[name]).find(Boolean);
    const server: Record<string, string> = model.local
      ? { KIMI_MODEL_NAME: model.name, KIMI_MODEL_PROVIDER_TYPE: "openai", KIMI_MODEL_BASE_URL: model.url }
      : { KIMI_MODEL_NAME: model.bareName ?? DEFAULT_MODEL };
    return {
      // With no key it uses its own settings and login.
      env: {
        ...(key && { ...server, KIMI_MODEL_API_KEY: key }),
        ...(effort && { KIMI_MODEL_THINKING_EFFORT: effort }),
      },
      defaults: {
        KIMI_DISABLE_TELEMETRY: "1",
        KIMI_CODE_NO_AUTO_UPDATE: "1",
        KIMI_CODE_MODEL_CATALOG_REFRESH_ON_START: "0",
        // Its interface fetches banners and surveys from this address, and skips them if it is invalid.
        ...(locked && key && { KIMI_CODE_BASE_URL: "off:" }),
        ...(prompt && { KIMI_LOOP_MAX_ATTEMPTS_PER_STEP: "3" }),
      },
      files: instructions ? [{ path: `${SANDBOX_HOME}/.agents/AGENTS.md`, content: instructions }] : [],
      baseUrl: variables.KIMI_MODEL_BASE_URL,
    };
  },
});

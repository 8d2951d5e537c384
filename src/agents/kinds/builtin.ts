/** The agent that is part of harness. Its loop, in src/builtin/, runs outside the sandbox, and only its tools inside. */
import { credentialsOf, PROVIDERS } from "../../egress/providers.js";
import { HarnessError, invalidInput } from "../../errors.js";
import { type Agent, EFFORTS, type LaunchOptions, type ModelSettings } from "../agent.js";
import type { WorkEvent } from "../events.js";
import { keyOf, localKey, MODEL_KEY_VARIABLE, serverUrl, type Variables } from "../model.js";
import { BUILTIN } from "../request.js";

type Api = [format: ModelSettings["format"], url: string, defaultModel: string, urlVariable?: string];

const ANTHROPIC: Api = ["messages", "https://api.anthropic.com", "claude-sonnet-5-5", "ANTHROPIC_BASE_URL"];
const APIS: Readonly<Record<string, Api>> = {
  anthropic: ANTHROPIC,
  openai: ["responses", "https://api.openai.com/v1", "gpt-5.6-terra", "OPENAI_BASE_URL"],
  google: ["chat", "https://generativelanguage.googleapis.com/v1beta/openai", "gemini-3.5-flash"],
  zai: ["chat", "https://api.z.ai/api/paas/v4", "glm-5"],
  openrouter: ["chat", "https://openrouter.ai/api/v1", "anthropic/claude-sonnet-5.5"],
  mistral: ["chat", "https://api.mistral.ai/v1", "mistral-medium-latest"],
  groq: ["chat", "https://api.groq.com/openai/v1", "openai/gpt-oss-120b"],
  cerebras: ["chat", "https://api.cerebras.ai/v1", "gpt-oss-120b"],
  xai: ["chat", "https://api.x.ai/v1", "grok-4.3"],
  huggingface: ["chat", "https://router.huggingface.co/v1", "openai/gpt-oss-120b"],
};

export const builtin: Agent = {
  name: BUILTIN,
  description: "Part of harness: the key stays outside, and the sandbox needs no network",
  providers: "any",
  state: {},
  conversations: ".harness",
  context: { folder: ".agents" },
  limits: [],
  efforts: EFFORTS,
  // The lines come from the loop, not from the sandbox.
  reader: () => (event) => [event as WorkEvent],
  acp: (options) => builtin.launch(options),
  launch(options) {
    if (options.args.length > 0) throw invalidInput("builtin takes no arguments after --.", "Use harness's own flags.");
    const model = modelOf(options);
    if (model.format === "messages" && ["none", "minimal"].includes(model.effort ?? "")) {
      throw new HarnessError("unsupported", `Anthropic's models have no --effort ${model.effort}.`, {
        fix: "Use low.",
      });
    }
    return {
      argv: ["sh"],
      input: options.prompt?.text,
      baseUrl: model.url,
      loop: { model, instructions: options.instructions },
    };
  },
};

function modelOf({ model, variables, effort }: LaunchOptions): ModelSettings {
  if (model.local) return { format: "chat", url: model.url, name: model.name, key: localKey(variables), effort };
  // A plan can be made without a key. `prepareAgent` refuses the run.
  const provider = model.provider?.name ?? "";
  const [format, usual, defaultModel, urlVariable = ""] = APIS[provider] ?? ANTHROPIC;
  const own = variables[urlVariable];
  const url = own ? serverUrl(own, urlVariable).href.replace(/\/+$/, "") : usual;
  const key = (APIS[provider] && keyOf(provider, variables)?.trim()) ?? "";
  return { format, url, name: model.bareName ?? defaultModel, key, effort };
}

/** The sandbox's variables, without any model's key under any name. Those in `secrets` stay, to become placeholders. */
export function withoutModelKeys(variables: Variables, secrets: readonly string[] = []): Record<string, string> {
  const names = [MODEL_KEY_VARIABLE, ...PROVIDERS.flatMap(credentialsOf)];
  const keys = names.map((name) => variables[name]?.trim() ?? "").filter((key) => key.length >= 8);
  const isKept = ([name, value]: [string, string]): boolean =>
    secrets.some((secret) => secret.split("@")[0]?.trim() === name) ||
    !(names.includes(name) || keys.some((key) => value.includes(key)));
  return Object.fromEntries(Object.entries(variables).filter(isKept));
}

/** The agent that is part of harness. Its loop, in src/builtin/, runs outside the sandbox, and only its tools inside. */
import { credentialsOf, PROVIDERS } from "../../egress/providers.js";
import { HarnessError, invalidInput } from "../../errors.js";
import { type Agent, EFFORTS, type LaunchOptions, type ModelSettings } from "../agent.js";
import type { WorkEvent } from "../events.js";
import { keyOf, localKey, MODEL_KEY_VARIABLE, serverUrl, type Variables } from "../model.js";
import { BUILTIN } from "../request.js";

type Api = Pick<ModelSettings, "format" | "url" | "name"> & { urlVariable?: string };

/** Each provider's API and default model. */
const APIS: Readonly<Record<string, Api>> = {
  anthropic: {
    format: "messages",
    url: "https://api.anthropic.com",
    name: "claude-sonnet-5-5",
    urlVariable: "ANTHROPIC_BASE_URL",
  },
  openai: {
    format: "responses",
    url: "https://api.openai.com/v1",
    name: "gpt-5.6-terra",
    urlVariable: "OPENAI_BASE_URL",
  },
  google: { format: "chat", url: "https://generativelanguage.googleapis.com/v1beta/openai", name: "gemini-3.5-flash" },
  zai: { format: "chat", url: "https://api.z.ai/api/paas/v4", name: "glm-5" },
  openrouter: { format: "chat", url: "https://openrouter.ai/api/v1", name: "anthropic/claude-sonnet-5.5" },
  mistral: { format: "chat", url: "https://api.mistral.ai/v1", name: "mistral-medium-latest" },
  groq: { format: "chat", url: "https://api.groq.com/openai/v1", name: "openai/gpt-oss-120b" },
  cerebras: { format: "chat", url: "https://api.cerebras.ai/v1", name: "gpt-oss-120b" },
  xai: { format: "chat", url: "https://api.x.ai/v1", name: "grok-4.3" },
  huggingface: { format: "chat", url: "https://router.huggingface.co/v1", name: "openai/gpt-oss-120b" },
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
  const [api = APIS.anthropic as Api, key = ""] = [APIS[provider], keyOf(provider, variables)?.trim()];
  const { format, urlVariable = "" } = api;
  const url = variables[urlVariable]
    ? serverUrl(variables[urlVariable], urlVariable).href.replace(/\/+$/, "")
    : api.url;
  return { format, url, name: model.bareName ?? api.name, key, effort };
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

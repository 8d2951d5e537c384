import type { Environment } from "../host/environment.js";

export interface Provider {
  /** Also the name of its preset in allowlists/. */
  name: string;
  /** The variables that may hold its key. */
  keys: readonly string[];
  /** Further variables with which some agents log in. */
  tokens?: readonly string[];
  /** The hosts that take the key. The first is where model calls go by default. */
  apiHosts: readonly [string, ...string[]];
}

/** A provider that belongs to one agent. It counts for `auto`, `--hide-keys` and limits only when that agent runs. */
export interface Service extends Provider {
  /** Further allowlist entries that take the key, and whose traffic no limit counts. */
  accountHosts?: readonly string[];
}

/** The model providers, in the order of preference when several keys are present. */
export const PROVIDERS: readonly Provider[] = [
  {
    name: "anthropic",
    keys: ["ANTHROPIC_API_KEY"],
    tokens: ["ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_OAUTH_TOKEN"],
    apiHosts: ["api.anthropic.com"],
  },
  { name: "openai", keys: ["OPENAI_API_KEY"], tokens: ["CODEX_API_KEY"], apiHosts: ["api.openai.com"] },
  { name: "google", keys: ["GEMINI_API_KEY", "GOOGLE_API_KEY"], apiHosts: ["generativelanguage.googleapis.com"] },
  { name: "zai", keys: ["ZAI_API_KEY", "GLM_API_KEY"], apiHosts: ["api.z.ai", "open.bigmodel.cn"] },
  { name: "openrouter", keys: ["OPENROUTER_API_KEY"], apiHosts: ["openrouter.ai"] },
  { name: "mistral", keys: ["MISTRAL_API_KEY"], apiHosts: ["api.mistral.ai"] },
  { name: "groq", keys: ["GROQ_API_KEY"], apiHosts: ["api.groq.com"] },
  { name: "cerebras", keys: ["CEREBRAS_API_KEY"], apiHosts: ["api.cerebras.ai"] },
  { name: "xai", keys: ["XAI_API_KEY"], apiHosts: ["api.x.ai"] },
  { name: "huggingface", keys: ["HF_TOKEN"], apiHosts: ["router.huggingface.co", "huggingface.co"] },
];

export function hostsOf({ apiHosts, accountHosts = [] }: Service): string[] {
  return [...apiHosts, ...accountHosts];
}

export function providersWithKeys(variables: Environment, among = PROVIDERS): Provider[] {
  return among.filter((provider) => provider.keys.some((key) => variables[key]));
}

/** A blank, a comment or a reference to a variable is no credential, so it must not open the provider's hosts. */
export function providersWithCredentials(variables: Environment): Provider[] {
  const isSet = (name: string): boolean => /^\s*[^\s#$]/.test(variables[name] ?? "");
  return PROVIDERS.filter((provider) => credentialsOf(provider).some(isSet));
}

/** Every variable that may hold something which the provider's hosts take. */
export function credentialsOf({ keys, tokens = [] }: Provider): string[] {
  return [...keys, ...tokens];
}

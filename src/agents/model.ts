/** Decides which model an agent talks to, and where that is. */
import { MACHINE_HOST } from "../../gateway/policy/spec.js";
import { PROVIDERS, type Provider, providersWithKeys } from "../egress/providers.js";
import { invalidInput } from "../errors.js";

export type Variables = Readonly<Record<string, string>>;

export type ModelChoice = LocalModel | CloudModel;

export interface LocalModel {
  local: true;
  name: string;
  /** The same as `name`: a local model has no provider's prefix. */
  bareName: string;
  /** As the sandbox reaches it, with no slash at the end. */
  url: string;
}

export interface CloudModel {
  local: false;
  /** As the user gave it. */
  name?: string;
  /** Absent when neither the name nor the keys tell. */
  provider?: Provider;
  /** The name without its provider's prefix. */
  bareName?: string;
}

export const DEFAULT_MODEL_URL = `http://${MACHINE_HOST}:1234/v1`;
const DEFAULT_LOCAL_MODEL = "google/gemma-4-e4b";

/** Generated settings read the key from this variable. Most local servers need none, but every agent sends one. */
export const MODEL_KEY_VARIABLE = "HARNESS_MODEL_KEY";

const LOOPBACK = /^(localhost\.?|127(\.\d+){3}|0\.0\.0\.0|\[::1?\])$/;

/** These serve other makers' models, under names such as `anthropic/claude-sonnet-4.6`. */
const RESELLERS = ["openrouter", "groq", "huggingface"];

const MODEL_FAMILIES: Readonly<Record<string, RegExp>> = {
  anthropic: /^(claude|opus|sonnet|haiku)/,
  openai: /^(gpt|o\d)/,
  google: /^gemini/,
  zai: /^glm/,
  mistral: /^(mistral|codestral|devstral)/,
  xai: /^grok/,
};

export function localModel(name: string = DEFAULT_LOCAL_MODEL, address: string = DEFAULT_MODEL_URL): LocalModel {
  const url = serverUrl(address, "--model-url");
  return { local: true, name, bareName: name, url: url.origin + (url.pathname.replace(/\/+$/, "") || "/v1") };
}

/** Loopback means the user's machine. `source` is the flag or variable that gave the address. */
export function serverUrl(address: string, source: string): URL {
  const url = parseServerUrl(address);
  if (!url || url.username || url.password || url.search || url.hash) {
    // The address is not repeated, since it may hold a password.
    throw invalidInput(
      `${source} is not a plain http or https address.`,
      `Write it like http://localhost:11434/v1, and put any key in ${MODEL_KEY_VARIABLE} in an env file.`,
    );
  }
  if (LOOPBACK.test(url.hostname)) url.hostname = MACHINE_HOST;
  return url;
}

export function localKey(variables: Variables): string {
  return variables[MODEL_KEY_VARIABLE] || "local";
}

export function cloudModel(name: string | undefined, usable: readonly Provider[], variables: Variables): CloudModel {
  const provider = usable.length === 1 ? usable[0] : providerFor(name, usable, variables);
  const bareName = provider && name?.startsWith(`${provider.name}/`) ? name.slice(provider.name.length + 1) : name;
  return { local: false, name, provider, bareName };
}

function providerFor(
  name: string | undefined,
  usable: readonly Provider[],
  variables: Variables,
): Provider | undefined {
  const withKeys = providersWithKeys(variables, usable);
  // An agent's own provider serves every maker's models.
  const own = withKeys.find((provider) => !PROVIDERS.includes(provider));
  if (own && !withKeys.some((provider) => name?.startsWith(`${provider.name}/`))) return own;
  if (!name?.includes("/")) {
    return withKeys.find((provider) => MODEL_FAMILIES[provider.name]?.test(name ?? "")) ?? withKeys[0];
  }
  const named = usable.find((provider) => name.startsWith(`${provider.name}/`));
  if (named && withKeys.includes(named)) return named;
  // harness does not know this provider, but the user has a key for it, so the name is left to the agent.
  if (!named && variables[`${name.split("/")[0]?.toUpperCase().replaceAll("-", "_")}_API_KEY`]) return undefined;
  return withKeys.find((provider) => RESELLERS.includes(provider.name)) ?? named;
}

/** For agents that name a model as `PROVIDER/MODEL`, and are given a provider called `local`. */
export function qualifiedName(model: ModelChoice): string | undefined {
  if (model.local) return `local/${model.name}`;
  return model.provider && model.bareName ? `${model.provider.name}/${model.bareName}` : model.name;
}

/** The provider's key, under whichever of its names the user gave it. */
export function keyOf(providerName: string, variables: Variables): string | undefined {
  const provider = PROVIDERS.find(({ name }) => name === providerName);
  return provider?.keys.map((key) => variables[key]).find(Boolean);
}

/** Repeats keys under the names that an agent looks for. `names` maps each such variable to a provider. */
export function keysAs(names: Readonly<Record<string, string>>, variables: Variables): Record<string, string> {
  const keys = Object.entries(names).map(([name, provider]) => [name, keyOf(provider, variables)]);
  return Object.fromEntries(keys.filter(([, key]) => key));
}

export function endpointOf(address: string): { host: string; port: number } | undefined {
  const url = parseHttpUrl(address);
  if (!url) return undefined;
  return {
    host: url.hostname.replace(/^\[|\]$/g, ""),
    port: Number(url.port || (url.protocol === "http:" ? 80 : 443)),
  };
}

export function parseServerUrl(address: string): URL | undefined {
  return parseHttpUrl(address.includes("://") ? address : `http://${address.trim()}`);
}

function parseHttpUrl(text: string): URL | undefined {
  return /^\s*https?:/i.test(text) && URL.canParse(text) ? new URL(text) : undefined;
}

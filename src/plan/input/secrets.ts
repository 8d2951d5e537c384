import { randomInt } from "node:crypto";
import { parseRule } from "../../../gateway/policy/index.js";
import type { Secret } from "../../../gateway/protocol/config.js";
import { type ListContext, readEgress } from "../../egress/list.js";
import { credentialsOf, hostsOf, PROVIDERS } from "../../egress/providers.js";
import { invalidInput } from "../../errors.js";
import type { EgressSpec } from "../../spec/spec.js";

const KNOWN_KEYS: readonly { keys: readonly string[]; apiHosts: readonly string[] }[] = [
  ...PROVIDERS.map((provider) => ({ keys: credentialsOf(provider), apiHosts: provider.apiHosts })),
  { keys: ["GH_TOKEN", "GITHUB_TOKEN"], apiHosts: ["github.com", "api.github.com", "uploads.github.com"] },
];

/** Clients look at these to tell one kind of key from another. Nothing else of a value is carried over. */
const PUBLIC_PREFIX =
  /^(?:sk-ant-[a-z]{3,5}\d\d-|sk-or-v1-|sk-proj-|c?sk-|gh[opsur]_|github_pat_|glpat-|gsk_|xai-|hf_|npm_|AIza)/;
const SYMBOLS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
const MIN_RANDOM_SYMBOLS = 24;

export async function readSecrets(spec: EgressSpec, context: ListContext): Promise<Secret[]> {
  const hostsByName = new Map<string, string[]>();
  const add = (name: string, hosts: readonly string[]): void => {
    hostsByName.set(name, [...new Set([...(hostsByName.get(name) ?? []), ...hosts])]);
  };
  for (const text of spec.secrets ?? []) add(...(await parseSecret(text, context)));
  const own = context.service ? [{ keys: context.service.keys, apiHosts: hostsOf(context.service) }] : [];
  for (const { keys, apiHosts } of spec.hideKeys ? [...own, ...KNOWN_KEYS] : []) {
    for (const name of keys.filter((key) => context.variables[key] && !hostsByName.has(key))) add(name, apiHosts);
  }
  return [...hostsByName].map(([name, hosts]) => {
    const value = valueFor(name, context);
    return { name, value, placeholder: placeholderFor(value), hosts };
  });
}

/** The sandbox's variables: a secret's value is gone from all of them, under whatever name it stood. */
export function withPlaceholders(
  variables: Record<string, string>,
  secrets: readonly Secret[],
): Record<string, string> {
  // A short value turns up inside others by chance, so it is replaced only where it stands alone.
  const hide = (text: string, { value, placeholder }: Secret): string =>
    value.length >= 8 || text === value ? text.replaceAll(value, placeholder) : text;
  return Object.fromEntries([
    ...Object.entries(variables).map(([name, text]) => [name, secrets.reduce(hide, text)]),
    ...secrets.map(({ name, placeholder }) => [name, placeholder]),
  ]);
}

async function parseSecret(text: string, context: ListContext): Promise<[name: string, hosts: string[]]> {
  const [, name, list] = /^\s*([A-Za-z_]\w*)\s*@([^@]+)$/.exec(text) ?? [];
  if (name === undefined || list === undefined || isValue(name, context)) {
    // The text stays out of the message: someone may have written the value itself.
    throw invalidInput(
      "--secret is not NAME@HOST[,HOST].",
      "Name a variable, without a $, as in GH_TOKEN@github.com,api.github.com.",
    );
  }
  const { rules, localOnly } = await readEgress([list], context);
  const unfit = rules.map(parseRule).find(({ effect, port }) => effect === "deny" || port === undefined || port === 80);
  if (unfit || localOnly || rules.length === 0) {
    throw invalidInput(
      `The secret ${name} cannot be sent to ${unfit?.text ?? list}.`,
      "A secret travels only inside TLS. Name hosts, as in api.example.com or api.example.com:8443.",
    );
  }
  return [name, rules];
}

/** As when a shell has filled in `$GH_TOKEN@github.com`. */
function isValue(word: string, { variables, env }: ListContext): boolean {
  const known = { ...env, ...variables };
  return !known[word] && (PUBLIC_PREFIX.test(word) || Object.values(known).includes(word));
}

function valueFor(name: string, { variables, env }: ListContext): string {
  const value = (variables[name] || env[name])?.trim();
  if (!value)
    throw invalidInput(`The secret ${name} has no value.`, "Set it in an env file (-e) or in your environment.");
  if (!/^[ -~]+$/.test(value)) {
    throw invalidInput(`The secret ${name} cannot go into an HTTP header.`, "Its value must be one line of ASCII.");
  }
  return value;
}

function placeholderFor(value: string): string {
  const prefix = PUBLIC_PREFIX.exec(value)?.[0] ?? "";
  const length = Math.max(value.length - prefix.length, MIN_RANDOM_SYMBOLS);
  return prefix + Array.from({ length }, () => SYMBOLS.charAt(randomInt(SYMBOLS.length))).join("");
}

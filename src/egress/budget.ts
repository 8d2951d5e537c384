/** From `--max-tokens`, `--budget`, `--price` and `--meter` to the filter's settings, and what the user is told of them. */

import { compilePolicy, entryFor, MACHINE_HOST, type PolicySpec, parseTarget } from "../../gateway/policy/index.js";
import { onPort, RuleIndex } from "../../gateway/policy/policy.js";
import { parseRule } from "../../gateway/policy/rule.js";
import { isLoopback, TLS_PORT } from "../../gateway/policy/target.js";
import type { BudgetConfig } from "../../gateway/protocol/filters.js";
import type { Price, UsageLimits } from "../../gateway/protocol/usage.js";
import { invalidInput } from "../errors.js";
import type { Environment } from "../host/environment.js";
import { targetOfUrl } from "./entries.js";
import { PROVIDERS } from "./providers.js";

export interface BudgetSpec extends UsageLimits {
  /** `MODEL=INPUT,OUTPUT[,CACHE-READ[,CACHE-WRITE]]`, in US dollars for a million tokens. */
  prices?: string[];
  /** More model servers to count, as `HOST[:PORT]` or a URL. */
  meter?: string[];
}

/** Counted whether or not they are allowed yet, since a run's list may grow. */
const MODEL_HOSTS = [
  // The Hub takes the same key, but serves no model.
  ...PROVIDERS.flatMap(({ apiHosts }) => apiHosts).filter((host) => host !== "huggingface.co"),
  ...["chatgpt.com", "api.deepseek.com", "api.together.xyz", "api.fireworks.ai", "api.moonshot.ai"],
  ".openai.azure.com",
  // Its regional endpoints, such as eu.api.openai.com.
  ".api.openai.com",
];
/** The default ports of LM Studio and Ollama. */
const LOCAL_SERVERS = [1234, 11434].map((port) => entryFor(MACHINE_HOST, port));
export const BASE_URL_VARIABLES = [
  "ANTHROPIC_BASE_URL",
  "OPENAI_BASE_URL",
  "OPENAI_API_BASE",
  "GOOGLE_GEMINI_BASE_URL",
];
const AMOUNT = /^\d{1,9}(\.\d+)?$/;

/** Nothing, unless a limit is given. `variables` are the sandbox's, and `rules` is its allowlist. */
export function readBudget(spec: BudgetSpec, variables: Environment, rules: string[]): BudgetConfig | undefined {
  const { maxTokens, budgetUsd, prices = [], meter = [] } = spec;
  for (const [flag, limit = 1] of Object.entries({ "--max-tokens": maxTokens, "--budget": budgetUsd })) {
    if (!Number.isFinite(limit) || limit <= 0) throw invalidInput(`${flag} is not a number above zero.`, "Give one.");
  }
  if (maxTokens === undefined && budgetUsd === undefined) {
    if (prices.length + meter.length === 0) return undefined;
    throw invalidInput(
      `${meter.length ? "--meter" : "--price"} has no limit to serve.`,
      "Add --max-tokens or --budget.",
    );
  }
  const hosts = [
    ...MODEL_HOSTS,
    ...rules.filter((rule) => MODEL_HOSTS.includes(rule.replace(/:\d+$/, ""))),
    ...LOCAL_SERVERS,
    ...BASE_URL_VARIABLES.flatMap((name) => serverEntry(variables[name] ?? "") ?? []),
    ...meter.map(meteredEntry),
  ];
  return { maxTokens, budgetUsd, prices: prices.map(parsePrice), hosts: [...new Set(hosts)] };
}

function meteredEntry(text: string): string {
  const entry = serverEntry(text);
  if (entry) return entry;
  // The text stays out of the message: a URL may hold a password.
  throw invalidInput(
    "--meter does not name one server.",
    `Write it like llm.example.com or ${MACHINE_HOST}:8080, and repeat the flag for another.`,
  );
}

/** The allowlist entry for `HOST[:PORT]` or a URL. Loopback means the user's machine, as in `--model-url`. */
export function serverEntry(written: string): string | undefined {
  const text = written.trim();
  const target = targetOfUrl(text) ?? parseTarget(text, TLS_PORT);
  return target && entryFor(isLoopback(target.host) ? MACHINE_HOST : target.host, target.port);
}

export function parsePrice(text: string): Price {
  const [, model = "", list = ""] = /^\s*([^\s=*]*\*?)\s*=(.*)$/.exec(text) ?? [];
  const amounts = list.split(",").map((amount) => amount.trim());
  if (!model || amounts.length < 2 || amounts.length > 4 || !amounts.every((amount) => AMOUNT.test(amount))) {
    throw invalidInput(
      `--price ${text} is not MODEL=INPUT,OUTPUT[,CACHE-READ[,CACHE-WRITE]].`,
      "Give US dollars for a million tokens, as in my-model=3,15 or 'qwen*=0.2,0.6'. In a YAML [list], quote it.",
    );
  }
  const [input = 0, output = 0, cacheRead = input, cacheWrite = input] = amounts.map(Number);
  return { model, input, output, cacheRead, cacheWrite };
}

/** The metered hosts that the policy lets the sandbox reach. */
export function meteredHosts({ hosts }: BudgetConfig, spec: PolicySpec): string[] {
  const { allowed, rules } = compilePolicy(spec);
  const metered = hosts.map((entry) => parseRule(entry));
  const within = (index: RuleIndex, { host, port = TLS_PORT }: { host: string; port?: number }): boolean => {
    const target = parseTarget(entryFor(host, port), TLS_PORT);
    return target !== undefined && onPort(index.forTarget(target), port) !== undefined;
  };
  const suffixes = new RuleIndex(metered.filter(({ kind }) => kind === "suffix"));
  const reached = [
    ...metered.filter((rule) => within(allowed, rule)),
    ...rules.filter((rule) => rule.effect === "allow" && within(suffixes, rule)),
  ];
  const texts = new Set(reached.map(({ text }) => text));
  // Where only a host itself is allowed, the entry for all under it would say too much.
  const isWider = (text: string): boolean =>
    text.startsWith(".") &&
    texts.has(text.slice(1)) &&
    !rules.some((rule) => rule.kind === "suffix" && text.endsWith(rule.text));
  return [...texts].filter((text) => !isWider(text));
}

/** For `plan` and `check`. `hosts` should hold only those that are allowed. */
export function describeBudget({ maxTokens, budgetUsd, hosts, prices }: BudgetConfig): string[] {
  const limits = [maxTokens && `${maxTokens} tokens`, budgetUsd && `$${budgetUsd}`].filter(Boolean).join(" or ");
  return [
    `${limits}, counted at ${hosts.join(", ") || "the known model servers"}`,
    ...prices.map(({ model, input, output }) => `${model} costs $${input} in and $${output} out, for a million tokens`),
  ];
}

export const NOTHING_METERED = "No allowed host is a known model server, so the gateway would count nothing.";
export const NAME_THE_SERVER = "Allow the model's host. If it is allowed already, name it with --meter HOST[:PORT].";

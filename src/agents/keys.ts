/** Which keys an agent can use, and the notices for a key that is missing, or exported but not passed in. */
import { PROVIDERS, type Provider, providersWithKeys } from "../egress/providers.js";
import type { Agent } from "./agent.js";
import type { Login } from "./login.js";
import type { ModelChoice, Variables } from "./model.js";
import type { AgentRequest } from "./request.js";

interface Offer {
  request: AgentRequest;
  variables: Variables;
  exported?: readonly string[];
  login?: Login;
}

export function usableProviders({ providers, service }: Agent): Provider[] {
  const shared = PROVIDERS.filter(({ name }) => providers === "any" || providers.includes(name));
  return service ? [service, ...shared] : shared;
}

/** The variables from which the agent takes a key or a login token of these providers. */
export function credentialNames(agent: Agent, providers = usableProviders(agent)): string[] {
  const reads = (token: string): boolean => agent.tokens?.includes(token) ?? agent.providers !== "any";
  return providers.flatMap(({ keys, tokens = [] }) => [...keys, ...tokens.filter(reads)]);
}

export function lacksKey(agent: Agent, model: ModelChoice, variables: Variables): boolean {
  const names = credentialNames(agent);
  return !model.local && names.length > 0 && !names.some((name) => variables[name]);
}

export function keyNotices(agent: Agent, model: ModelChoice, offer: Offer): string[] {
  const choice = model.local || offer.login ? [] : choiceNotices(agent, model, offer.variables);
  return [...choice, ...exportNotices(agent, model, offer)];
}

function choiceNotices(agent: Agent, model: ModelChoice & { local: false }, variables: Variables): string[] {
  const usable = usableProviders(agent);
  if (lacksKey(agent, model, variables)) {
    const named = usable.find(({ keys }) => keys.some((key) => variables[key] === ""));
    const key = (model.provider ?? named ?? usable[0])?.keys[0];
    const signIn = agent.login ? ` With a subscription, run \`harness login ${agent.name}\`.` : "";
    const local = agent.localModel ? "" : ", or use the local model with --local";
    return [`${agent.name} has no key. Set one, such as ${key}${local}.${signIn}`];
  }
  const names = providersWithKeys(variables, usable).map(({ name }) => name);
  if (names.length < 2 || model.name) return [];
  return [`There are keys for ${names.join(", ")}. Name a model with -m, or ${agent.name} will pick one.`];
}

/** Outside harness an exported key would be used. Nothing is said if the user has chosen a server or given a key. */
function exportNotices(
  agent: Agent,
  model: ModelChoice,
  { request, variables, exported = [], login }: Offer,
): string[] {
  if (request.local || request.modelUrl !== undefined) return [];
  const wanted = credentialNames(agent, !model.local && model.provider ? [model.provider] : undefined);
  const leftOut = wanted.filter((name) => exported.includes(name));
  if (leftOut.length === 0 || wanted.some((name) => variables[name])) return [];
  const instead = login ? "your subscription" : model.local ? "the local model" : undefined;
  return [
    `You have exported ${leftOut.join(", ")}, but a sandbox gets only the variables that you name` +
      `${instead ? `, so ${agent.name} uses ${instead}` : ""}. To use the key, add --env ${leftOut[0]}.`,
  ];
}

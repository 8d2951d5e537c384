/** Builds an agent from an entry in the user's config. */
import { posix } from "node:path";
import { HarnessError } from "../../errors.js";
import type { OwnPackage } from "../../runtimes/plan.js";
import { type Agent, EFFORTS, type LaunchOptions } from "../agent.js";
import { localKey } from "../model.js";
import { acpAgent } from "./entry.js";

export interface OwnAgent {
  name: string;
  description?: string;
  /** Without one, the user's own installation runs. */
  package?: Omit<OwnPackage, "program">;
  command: string[];
  terminal?: string[];
  hosts?: string[];
  keys?: string[];
  /** Folders under the home. The first holds its conversations. */
  state?: string[];
  env?: Record<string, string>;
}

type Placeholder = "model" | "modelUrl" | "modelKey" | "effort";
const PLACEHOLDER = /\{(model|modelUrl|modelKey|effort)\}/g;

export function ownAgent(own: OwnAgent): Agent {
  const { name, command, terminal, hosts: [host, ...hosts] = [], keys = [], state = [], env = {} } = own;
  const program = command[0] as string;
  const takes = (word: Placeholder): boolean => Object.values(env).some((value) => value.includes(`{${word}}`));
  return acpAgent({
    name,
    description: own.description ?? "From your config.yaml",
    command,
    terminal,
    ...(own.package ? { package: { ...own.package, program } } : { ownInstall: { program } }),
    providers: host ? [] : "any",
    service: host ? { name, keys, apiHosts: [host, ...hosts] } : undefined,
    localModel: takes("modelUrl") ? undefined : "never",
    takesInstructions: false,
    efforts: takes("effort") ? EFFORTS : [],
    state: Object.fromEntries(state.map((path) => [path, posix.join("home", path)])),
    conversations: state[0],
    settings(options) {
      if (!options.model.name || options.model.local || takes("model")) return { env: filled(env, options) };
      throw new HarnessError("unsupported", `${name} cannot be given a model.`, {
        fix: "Leave -m out, or use {model} in its env in config.yaml.",
      });
    },
  });
}

/** A variable is left out if this run has no value for a placeholder in it. */
function filled(env: Record<string, string>, { model, variables, effort }: LaunchOptions): Record<string, string> {
  const server = model.local ? { modelUrl: model.url, modelKey: localKey(variables) } : {};
  const values: Record<string, string | undefined> = { model: model.name, effort, ...server };
  const isKnown = (text: string): boolean => [...text.matchAll(PLACEHOLDER)].every(([, word = ""]) => values[word]);
  const known = Object.entries(env).filter(([, text]) => isKnown(text));
  return Object.fromEntries(
    known.map(([name, text]) => [name, text.replace(PLACEHOLDER, (_, word) => `${values[word]}`)]),
  );
}

/** What harness knows about an agent. Each file in kinds/ gives one agent's command line and reads its events. */
import type { Service } from "../egress/providers.js";
import type { OwnPackage, SandboxFile } from "../runtimes/plan.js";
import type { Reader, ReaderContext } from "./events.js";
import type { LoginMethod } from "./login.js";
import type { ModelChoice, Variables } from "./model.js";

/** Generated files are put outside the home, so that they never collide with the user's own files. */
export const GENERATED_FOLDER = "/etc/harness";

/** The levels of `--effort`, lowest first. Each agent takes some of them. */
export const EFFORTS = ["none", "minimal", "low", "medium", "high", "xhigh", "max"] as const;
export type Effort = (typeof EFFORTS)[number];

export interface Agent {
  name: string;
  description: string;
  /** The providers whose keys it can use. With none, and no `service`, it uses no model. */
  providers: "any" | readonly string[];
  /** The providers' login tokens that it reads. The default is all of them, or none if `providers` is "any". */
  tokens?: readonly string[];
  /** How `harness login` signs it in to a subscription. */
  login?: LoginMethod;
  /** A provider that only this agent uses. It is preferred to `providers`. */
  service?: Service;
  /** By default it uses a local model unless it is given keys. */
  localModel?: "on-request" | "never";
  /** False if the gateway cannot count its model calls. */
  isMeterable?: false;
  /** False if nothing can be added to its system prompt. A one-shot run's prompt then carries the instructions. */
  takesInstructions?: false;
  /** Present if harness cannot install it: the user's own program, and where to get that. */
  ownInstall?: { program: string; from?: string };
  /** What to install for an agent of the user's config. harness's own are pinned in images/versions.json. */
  package?: OwnPackage;
  /** A variable that names its cloud model when the request does not. */
  modelVariable?: string;
  /** What interactive runs keep: a folder under the sandbox's home, and its place in the agent's state folder. */
  state: Readonly<Record<string, string>>;
  /** The folder under the home that holds its conversations. */
  conversations?: string;
  /** Where under the home it looks for standing instructions, and the file name that it insists on, if any. */
  context?: { folder: string; reads?: string };
  /** The limits that can be kept without a gateway, because its events report usage while it runs. */
  limits: readonly Limit[];
  /** The levels of `--effort` that it takes. */
  efforts?: readonly Effort[];
  /** Whether it can fork a session of its own history. harness forks a one-shot run's conversation by copying it. */
  forks?: boolean;
  launch(options: LaunchOptions): Launch;
  /** Starts it as a server of the Agent Client Protocol on stdio. `prompt` and `resume` travel in the protocol. */
  acp?(options: LaunchOptions): Launch;
  /** Makes a reader for the JSON Lines of one run. Without one, each line of output is text. */
  reader?(context: ReaderContext): Reader;
}

export type Limit = "maxTokens" | "budgetUsd";

export interface LaunchOptions {
  /** Absent in an interactive run. */
  prompt?: { text: string; fitsArgument: boolean };
  pipedStdin: boolean;
  model: ModelChoice;
  variables: Variables;
  /** Whether the user's subscription login is mounted. */
  hasLogin?: boolean;
  /** Whether it is to print its JSON events in place of the answer. */
  events: boolean;
  /** Whether the sandbox's network is restricted by an allowlist. */
  locked: boolean;
  /** A conversation to continue: the one with the agent's own id, or else the only one in its folder. */
  resume?: { id?: string; fork?: boolean };
  /** In a fork: the id of the conversation that was copied. */
  forkOf?: string;
  effort?: Effort;
  /** The id, a UUID, of a conversation that has a folder of its own. */
  conversationId?: string;
  budgetUsd?: number;
  /** Whether the gateway reads its model calls, to keep a limit. */
  isMetered?: boolean;
  /** Text to add to its system prompt. */
  instructions?: string;
  args: readonly string[];
}

export interface Launch {
  argv: string[];
  /** The pin that the sandbox needs, if that is not the agent's own. */
  software?: string;
  env?: Record<string, string>;
  /** Variables that the user's env files override. */
  defaults?: Record<string, string>;
  files?: SandboxFile[];
  /** Keys to set in a JSON file that the agent itself writes, directly in a folder of its state. */
  settings?: StateSettings;
  /** Text for its standard input, ahead of anything that the user pipes in. */
  input?: string;
  /** Present if it is started as an ACP server, to which harness sends the prompt. */
  turn?: AcpQuirks;
  /** Where cloud model calls go, when the user has pointed the agent away from its provider. */
  baseUrl?: string;
  /** Present for the built-in agent, whose program is the shell that runs its file tools. */
  loop?: LoopLaunch;
}

export interface LoopLaunch {
  model: ModelSettings;
  instructions?: string;
}

export interface ModelSettings {
  /** Anthropic Messages, OpenAI Responses, or chat completions. */
  format: "messages" | "responses" | "chat";
  /** As the provider's own library takes it: Anthropic's has no `/v1`. */
  url: string;
  name: string;
  key: string;
  effort?: Effort;
  fetch?: typeof fetch;
}

export interface StateSettings {
  path: string;
  values: Record<string, unknown>;
}

/** How an agent departs from what the Agent Client Protocol leads a client to expect. */
export interface AcpQuirks {
  /** `session/new` continues the conversation that its command line or state selects, so no session is loaded. */
  resumesItself?: boolean;
  /** It reports a failed model call as an ordinary last message or chunk, which starts with this. */
  failurePrefix?: string;
  /** It reports a retry as a chunk of its message, which starts with this. Such a chunk is left out. */
  retryPrefix?: string;
  /** After a failed model call it ends the turn normally, but with no last message. */
  failsSilently?: boolean;
}

export function usesModel({ providers, service }: Agent): boolean {
  return providers.length > 0 || service !== undefined;
}

/** For agents that call the level `none` "off". */
export function thinkingLevel(effort: Effort | undefined): string | undefined {
  return effort === "none" ? "off" : effort;
}

/** A flag with its value, or nothing when there is no value. */
export function option(flag: string, value: string | number | undefined): string[] {
  return value === undefined ? [] : [flag, String(value)];
}

/** For agents that take a prompt either as their last argument or on standard input. */
export function withPrompt(
  argv: string[],
  prompt: LaunchOptions["prompt"],
  preferInput = false,
): Pick<Launch, "argv" | "input"> {
  return prompt?.fitsArgument && !preferInput ? { argv: [...argv, "--", prompt.text] } : { argv, input: prompt?.text };
}

/** The arguments that continue a conversation, for an agent whose `flag` takes an id. */
export function resuming(flag: string, resume: LaunchOptions["resume"]): string[] {
  return resume && !resume.id ? ["--continue"] : option(flag, resume?.id);
}

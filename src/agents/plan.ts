import { join } from "node:path";
import { type Price, priceFor, type UsageLimits } from "../../gateway/protocol/usage.js";
import { HarnessError } from "../errors.js";
import { type Mount, type Program, SANDBOX_HOME, type SandboxFile } from "../runtimes/plan.js";
import type { AcpQuirks, Agent, Launch, LaunchOptions, Limit, LoopLaunch } from "./agent.js";
import { attachmentNote } from "./attachments.js";
import type { AgentFacts } from "./facts.js";
import { keyNotices, lacksKey, usableProviders } from "./keys.js";
import type { Login } from "./login.js";
import {
  cloudModel,
  endpointOf,
  localKey,
  localModel,
  MODEL_KEY_VARIABLE,
  type ModelChoice,
  type Variables,
} from "./model.js";
import type { Conversation } from "./project.js";
import { type AgentRequest, checkRequest, isBuiltin, type Level } from "./request.js";
import { type KeptState, planHome, planSettings } from "./state.js";

/** Linux allows 128 KiB for one argument. A runtime may quote it or pass it on, so this leaves room. */
const MAX_ARGUMENT_BYTES = 32_000;

/** Turns off telemetry and update checks in the tools that agents commonly run. */
const QUIET_TOOLS = { DO_NOT_TRACK: "1", NPM_CONFIG_UPDATE_NOTIFIER: "false", GH_NO_UPDATE_NOTIFIER: "1" };

export interface AgentInput {
  request: AgentRequest;
  /** From the env files, with secrets already replaced by placeholders. */
  variables: Variables;
  /** Whether the user gave an env file, or named a provider's key some other way. */
  offersKeys: boolean;
  /** The providers' keys that are set in the user's own environment, by name. */
  exported?: readonly string[];
  /** Whether the user has a terminal. */
  terminal: boolean;
  pipedStdin: boolean;
  /** Whether the sandbox's network is restricted by an allowlist. */
  locked: boolean;
  /** Present if the gateway keeps the limits on tokens and cost. */
  metered?: { prices: Price[] };
  /** Whether it is to speak the Agent Client Protocol on its streams, for an editor. */
  acp?: boolean;
  /** What it is told about this sandbox. */
  instructions?: string;
}

export interface AgentPlan {
  agent: string;
  /** The agent whose image or installation the sandbox needs. */
  software: string;
  /** Present if the user must install it first. */
  missing?: Agent["ownInstall"];
  /** `env` holds the agent's own variables, which override those of the env files. */
  program: Pick<Program, "argv" | "env" | "terminal" | "stdin">;
  mounts: Mount[];
  files: SandboxFile[];
  /** Where model calls go, as the sandbox names it. */
  model?: { host: string; port: number; local: boolean };
  /** Whether it is to use a cloud model, and has no key for one. */
  lacksKey: boolean;
  login?: Login;
  notices: string[];
  oneShot: boolean;
  /** A prompt that travels on standard input, and whether the user's own input follows it. */
  input?: { text: string; thenStdin: boolean };
  /** Present if the program is an ACP server, to which harness sends the prompt. */
  turn?: TurnPlan;
  /** What the user's stdout gets: the agent's own, the answer picked from its events, or the common events. */
  output: "direct" | "answer" | "events";
  limits: UsageLimits;
  state?: KeptState;
  /** Present when the run's conversation is kept in a folder of its own. */
  conversation?: Conversation;
  /** The conversation of which `conversation` starts as a copy. */
  origin?: Conversation;
  loop?: LoopPlan;
}

/** The built-in agent's settings. They hold the model's key. */
export interface LoopPlan extends LoopLaunch {
  tools: Level;
  askAbove: Level;
  maxTurns?: number;
  acp?: boolean;
}

export interface TurnPlan extends AcpQuirks {
  prompt: string;
  /** Whether the user's own input follows the prompt. */
  thenStdin: boolean;
  /** The session to continue. */
  session?: string;
}

/** Pure: it reads nothing but its arguments. */
export function planAgent(input: AgentInput, facts: AgentFacts): AgentPlan {
  const { request, variables, pipedStdin, locked } = input;
  const { effort, args = [] } = request;
  const { agent, login, installed } = facts;
  const model = chooseModel(agent, { ...input, offersKeys: input.offersKeys || login !== undefined });
  const { metered } = input;
  const isMetered = metered !== undefined;
  const isUnpriced = model.local && !priceFor(model.name, metered?.prices ?? []);
  checkRequest(request, agent, { isMetered, isUnpriced });
  const { maxTokens, budgetUsd } = ownLimits(agent, input);
  const { resume, ...home } = planHome(agent, request, facts);
  const output = outputOf({ ...request, maxTokens, budgetUsd });
  const { text, instructions } = withAttachments(input, facts);
  const prompt = text === undefined ? undefined : { text, fitsArgument: fitsArgument(text) };
  const events = output !== "direct";
  const options = { prompt, pipedStdin, model, variables, events, locked, resume, budgetUsd, isMetered, args };
  const ids = { conversationId: home.conversation?.id, forkOf: home.origin?.id };
  const launch = launchOf(agent, input, { ...options, ...ids, effort, instructions, hasLogin: login !== undefined });
  const settings = planSettings(launch.settings, home);
  return {
    agent: agent.name,
    missing: installed || facts.hasImage ? undefined : agent.ownInstall,
    software: agent.ownInstall ? "shell" : (launch.software ?? agent.name),
    program: {
      argv: installed ? [installed.program, ...launch.argv.slice(1)] : launch.argv,
      env: environmentOf(launch, model, variables),
      terminal: !prompt && input.terminal,
      stdin: !prompt || pipedStdin || launch.input !== undefined || launch.turn !== undefined,
    },
    ...home,
    mounts: installed
      ? [...home.mounts, { kind: "bind", source: installed.root, target: installed.root, readOnly: true }]
      : home.mounts,
    state: settings.state,
    files: [...(launch.files ?? []), ...settings.files, ...facts.attachments],
    model: usableProviders(agent).length > 0 ? destinationOf(model, launch) : undefined,
    lacksKey: !login && lacksKey(agent, model, variables),
    login,
    notices: [
      ...keyNotices(agent, model, { ...input, login }),
      ...oldStateNotices(agent, facts),
      ...forkNotices(request, facts),
    ],
    oneShot: prompt !== undefined,
    input: launch.input === undefined ? undefined : { text: launch.input, thenStdin: pipedStdin },
    turn: launch.turn && prompt && { ...launch.turn, prompt: prompt.text, thenStdin: pipedStdin, session: resume?.id },
    output: launch.turn && !events ? "answer" : output,
    limits: { maxTokens, budgetUsd },
    loop: launch.loop && planLoop(launch.loop, input),
  };
}

function launchOf(agent: Agent, { acp }: AgentInput, options: LaunchOptions): Launch {
  if (!acp) return agent.launch(options);
  if (agent.acp) return agent.acp(options);
  throw new HarnessError("unsupported", `${agent.name} does not speak the Agent Client Protocol.`, {
    fix: "Choose another agent with -a.",
  });
}

function planLoop(launch: LoopLaunch, { request, acp }: AgentInput): LoopPlan {
  const { prompt, tools = "read", askAbove, maxTurns } = request;
  return { ...launch, acp, tools, maxTurns, askAbove: askAbove ?? (prompt === undefined ? "read" : "run") };
}

/** A run without a prompt names its attachments in the agent's instructions. */
function withAttachments(
  { request, instructions }: AgentInput,
  facts: AgentFacts,
): { text?: string; instructions?: string } {
  const note = attachmentNote(facts.attachments);
  const joined = (...parts: (string | undefined)[]): string | undefined =>
    parts.filter(Boolean).join("\n\n") || undefined;
  if (request.prompt === undefined) return { instructions: joined(instructions, note) };
  if (facts.agent.takesInstructions === false) return { text: joined(request.prompt, note, instructions) };
  return { text: joined(request.prompt, note), instructions };
}

function forkNotices({ json }: AgentRequest, { fork }: AgentFacts): string[] {
  return fork && !json ? [`The fork is the conversation ${fork.id}.`] : [];
}

function chooseModel(agent: Agent, { request, variables, offersKeys }: AgentInput): ModelChoice {
  if ((!offersKeys && !agent.localModel) || request.local || request.modelUrl !== undefined)
    return localModel(request.model, request.modelUrl);
  const name = request.model ?? (agent.modelVariable && variables[agent.modelVariable]);
  return cloudModel(name || undefined, usableProviders(agent), variables);
}

/** The limits that are checked against the agent's own events. In a metered run they cover the hosts that are not. */
function ownLimits({ limits }: Agent, { request, metered }: AgentInput): UsageLimits {
  const own = (limit: Limit): number | undefined =>
    request.prompt !== undefined && limits.includes(limit) ? request[limit] : undefined;
  // The agent does not know the user's prices.
  return { maxTokens: own("maxTokens"), budgetUsd: metered?.prices.length ? undefined : own("budgetUsd") };
}

function outputOf(request: AgentRequest): AgentPlan["output"] {
  const { json, prompt, maxTokens, budgetUsd } = request;
  if (json) return "events";
  if (prompt !== undefined && isBuiltin(request)) return "answer";
  return maxTokens === undefined && budgetUsd === undefined ? "direct" : "answer";
}

/** Even after `--`, some agents take a leading dash for a flag, and a leading `@` for a file's name. */
function fitsArgument(prompt: string): boolean {
  return Buffer.byteLength(prompt) <= MAX_ARGUMENT_BYTES && !/^[-@]/.test(prompt) && !prompt.includes("\0");
}

function environmentOf(launch: Launch, model: ModelChoice, variables: Variables): Record<string, string> {
  const defaults = { ...QUIET_TOOLS, NPM_CONFIG_PREFIX: `${SANDBOX_HOME}/.local/share/npm`, ...launch.defaults };
  return {
    ...Object.fromEntries(Object.entries(defaults).filter(([name]) => variables[name] === undefined)),
    ...(!launch.loop && (model.local ? { [MODEL_KEY_VARIABLE]: localKey(variables) } : { HARNESS_CLOUD_MODE: "1" })),
    ...launch.env,
  };
}

function destinationOf(model: ModelChoice, launch: Launch): AgentPlan["model"] {
  const url = model.local ? model.url : launch.baseUrl || (model.provider && `https://${model.provider.apiHosts[0]}`);
  const endpoint = url ? endpointOf(url) : undefined;
  return endpoint && { ...endpoint, local: model.local };
}

function oldStateNotices(agent: Agent, { hasOldState, project }: AgentFacts): string[] {
  if (!hasOldState || !project) return [];
  const place = join(project.folder, agent.name);
  return [
    `.harness/ in the workspace is deprecated and is not read. To keep using it, move .harness/${agent.name} to ${place}.`,
  ];
}

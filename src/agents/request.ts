import { HarnessError, invalidInput } from "../errors.js";
import { type Agent, type Effort, type Limit, usesModel } from "./agent.js";

export const CONVERSATION_ID = /^\w[\w-]{0,127}$/;
export const MAX_PROMPT_BYTES = 16_000_000;

export const BUILTIN = "builtin";

/** What the built-in agent's tools may do. Each level includes those before it. */
export const LEVELS = ["read", "write", "run"] as const;
export type Level = (typeof LEVELS)[number];

/** True if either level is unknown. */
export function isAbove(level: Level, limit: Level): boolean {
  return !LEVELS.slice(0, LEVELS.indexOf(limit) + 1).includes(level);
}

export function isBuiltin(request: AgentRequest | undefined): boolean {
  return request?.name?.trim().toLowerCase() === BUILTIN;
}

/** What the user asks of an agent. Flags, `harness.yaml` and the library all say it this way. */
export interface AgentRequest {
  /** The default is `pi`. */
  name?: string;
  /** Makes the run one-shot. Without it the agent is interactive. */
  prompt?: string;
  model?: string;
  /** How hard the model thinks. */
  effort?: Effort;
  /** Files that are copied into the sandbox, and named in the prompt. */
  attachments?: string[];
  /** A local server that speaks the OpenAI API. The default is LM Studio's. */
  modelUrl?: string;
  /** Use the local model even though env files are given. */
  local?: boolean;
  /** Passed on to the agent's own command line. */
  args?: string[];
  /** The id of a conversation to continue. */
  resume?: string;
  /** With `resume`, continue a copy and leave the conversation as it is. */
  fork?: boolean;
  /** The built-in agent's tools. The default is `read`. */
  tools?: Level;
  /** Its calls above this level need approval. The default is `read` in an interactive run, and otherwise `run`. */
  askAbove?: Level;
  /** The most answers of its model to one prompt. The default is 200. */
  maxTurns?: number;
  /** Keep no state between runs. */
  ephemeral?: boolean;
  /** Mount the user's skills. The default is true. */
  skills?: boolean;
  /** Mount the user's `AGENTS.md` and `CLAUDE.md`. The default is true. */
  contextFiles?: boolean;
  /** Print events as JSON Lines in place of the answer. One-shot runs only. */
  json?: boolean;
  /** The same as the run's own `maxTokens` and `budgetUsd`. */
  maxTokens?: number;
  budgetUsd?: number;
}

const LOCK = "Lock the run with --egress, so that the gateway counts";

export const LIMIT_FLAGS: Readonly<Record<Limit, string>> = { maxTokens: "--max-tokens", budgetUsd: "--budget" };

interface Metering {
  /** Whether the gateway keeps the limits. */
  isMetered: boolean;
  /** Whether the model is a local one, for which the user has given no price. */
  isUnpriced: boolean;
}

/** Refuses what is malformed, and what the agent would silently ignore. */
export function checkRequest(request: AgentRequest, agent: Agent, { isMetered, isUnpriced }: Metering): void {
  const { prompt, model, resume } = request;
  if (prompt?.trim() === "") throw invalidInput("The prompt is empty.", "Say what the agent is to do.");
  if (Buffer.byteLength(prompt ?? "") > MAX_PROMPT_BYTES) {
    throw invalidInput(
      "The prompt is larger than 16 MB.",
      "Put the material in the workspace, and name it in the prompt.",
    );
  }
  if (model !== undefined && !/^[^\s\p{C}-][^\p{C}]*$/u.test(model)) {
    throw invalidInput("--model is not the name of a model.", "Write it like qwen/qwen3.5-9b.");
  }
  if (request.json && prompt === undefined) {
    throw invalidInput("--json works only on a one-shot run.", "Give a prompt with -p.");
  }
  if (resume !== undefined && !CONVERSATION_ID.test(resume)) {
    throw invalidInput(
      "--resume is not the id of a conversation.",
      'Give the "conversation" of an earlier --json run.',
    );
  }
  if (request.fork && resume === undefined) {
    throw invalidInput("--fork needs a conversation to copy.", "Name one with --resume.");
  }
  checkLoopFlags(request, agent);
  checkAbilities(request, agent);
  if (!isMetered) for (const limit of ["maxTokens", "budgetUsd"] as const) checkLimit(limit, request, agent);
  if (request.budgetUsd !== undefined && isUnpriced) {
    throw new HarnessError("unsupported", "A local model has no price, so --budget cannot be kept.", {
      fix: "Use --max-tokens or --timeout, or lock the run and give a price with --price MODEL=INPUT,OUTPUT.",
    });
  }
}

function checkLoopFlags(request: AgentRequest, agent: Agent): void {
  const loopFlags = { "--tools": request.tools, "--ask-above": request.askAbove, "--max-turns": request.maxTurns };
  const [loopFlag] = Object.entries(loopFlags).find(([, value]) => value !== undefined) ?? [];
  if (loopFlag && agent.name !== BUILTIN) {
    throw new HarnessError("unsupported", `${agent.name} cannot do ${loopFlag}.`, {
      fix: "Use -a builtin, or leave it out.",
    });
  }
}

function checkAbilities(request: AgentRequest, agent: Agent): void {
  const refuse = (applies: unknown, cause: string, fix: string): void => {
    if (applies) throw new HarnessError("unsupported", `${agent.name} ${cause}.`, { fix });
  };
  const { effort, attachments = [] } = request;
  const { efforts = [] } = agent;
  refuse(request.resume !== undefined && !agent.conversations, "has no conversations", "Leave --resume out.");
  refuse(attachments.length && !usesModel(agent), "has no model to show an attachment to", "Mount the file with -v.");
  refuse(
    attachments.length && request.prompt === undefined && agent.takesInstructions === false,
    "can be told of an attachment only in a prompt",
    "Give one with -p, or mount the file with -v.",
  );
  refuse(
    agent.localModel === "never" && (request.local || request.modelUrl !== undefined),
    "cannot use a local model",
    "Leave --local and --model-url out.",
  );
  refuse(
    agent.isMeterable === false && (request.maxTokens ?? request.budgetUsd),
    "makes model calls that cannot be counted",
    "Use --timeout.",
  );
  refuse(effort !== undefined && efforts.length === 0, "cannot do --effort", "Leave it out.");
  refuse(
    effort !== undefined && !efforts.includes(effort),
    `cannot do --effort ${effort}`,
    `Choose from: ${efforts.join(", ")}.`,
  );
}

function checkLimit(limit: Limit, request: AgentRequest, agent: Agent): void {
  const flag = LIMIT_FLAGS[limit];
  const value = request[limit];
  if (value === undefined) return;
  if (!Number.isFinite(value) || value <= 0) throw invalidInput(`${flag} is not a number above zero.`, "Give one.");
  if (request.prompt === undefined) {
    throw invalidInput(`In an open run, ${flag} works only on a one-shot run.`, `${LOCK}, or give a prompt with -p.`);
  }
  if (agent.limits.includes(limit)) return;
  throw new HarnessError("unsupported", `${agent.name} does not report what ${flag} needs while it works.`, {
    fix: `${LOCK}, or use --timeout.`,
  });
}

import { amountAt, listAt, textAt, valueAt } from "../../../gateway/protocol/json-paths.js";
import { NO_USAGE, type Usage } from "../../../gateway/protocol/usage.js";
import { SANDBOX_HOME } from "../../runtimes/plan.js";
import { throughAdapter } from "../adapter.js";
import { type Agent, type Launch, type LaunchOptions, option, withPrompt } from "../agent.js";
import { contentAt, type Outcome, type Reader, type ReaderContext } from "../events.js";
import { LOGIN_FOLDER } from "../login.js";
import { type LocalModel, localKey, MODEL_KEY_VARIABLE, type Variables } from "../model.js";

/**
 * With a key in ANTHROPIC_API_KEY, interactive Claude Code contacts its login site and exits if that is refused. It
 * also asks the user to approve each new placeholder. A key from a helper command avoids both.
 */
const KEY_HELPER = JSON.stringify({ apiKeyHelper: `printenv ${MODEL_KEY_VARIABLE}` });

/** It keeps the login there, with the lock that lets one process refresh at a time, and nothing else. */
const LOGIN_PLACE = { CLAUDE_SECURESTORAGE_CONFIG_DIR: LOGIN_FOLDER };

const QUIET = {
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
  CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1",
};

/** Until this is set, interactive Claude Code asks for a sign-in, even though it has a login or a token. */
const ONBOARDED = { path: `${SANDBOX_HOME}/.claude/.claude.json`, values: { hasCompletedOnboarding: true } };

const ADAPTER = { software: "claude-acp", argv: ["claude-agent-acp"], programVariable: "CLAUDE_CODE_EXECUTABLE" };

export const claude: Agent = {
  name: "claude",
  description: "Anthropic's Claude Code",
  providers: ["anthropic"],
  tokens: ["ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"],
  login: {
    argv: ["claude", "auth", "login"],
    env: { ...LOGIN_PLACE, ...QUIET },
    file: ".credentials.json",
    preset: "claude",
    outrankedBy: ["ANTHROPIC_BASE_URL", "CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"],
  },
  state: { ".claude": "." },
  conversations: ".claude/projects",
  context: { folder: ".claude", reads: "CLAUDE.md" },
  limits: ["maxTokens", "budgetUsd"],
  efforts: ["low", "medium", "high", "xhigh", "max"],
  forks: true,
  reader: claudeReader,
  launch: (options) => launchClaude(options, !options.prompt),
  acp(options) {
    const agent = launchClaude(options, false);
    const name = options.model.bareName;
    // The adapter sets each session's model, and takes the first one from this variable.
    return throughAdapter(ADAPTER, { ...agent, env: { ...agent.env, ...(name && { ANTHROPIC_MODEL: name }) } });
  },
};

function launchClaude(options: LaunchOptions, inTerminal: boolean): Launch {
  const { prompt, model, variables, hasLogin, events, effort, budgetUsd, instructions, args } = options;
  const helperKey = inTerminal && !model.local ? variables.ANTHROPIC_API_KEY : undefined;
  const subscribes = hasLogin || (!model.local && variables.CLAUDE_CODE_OAUTH_TOKEN);
  return {
    ...withPrompt(
      [
        "claude",
        ...(prompt ? ["-p", "--dangerously-skip-permissions"] : []),
        ...(events ? ["--output-format", "stream-json", "--verbose", "--include-partial-messages"] : []),
        // Its events give the cost only at the end, so Claude Code must enforce the budget itself.
        ...option("--max-budget-usd", budgetUsd),
        ...option("--model", model.bareName),
        ...option("--effort", effort),
        ...sessionArguments(options),
        ...(helperKey ? ["--settings", KEY_HELPER] : []),
        ...option("--append-system-prompt", instructions),
        ...args,
      ],
      prompt,
    ),
    env: {
      // Without this it refuses to skip its permission prompts as root.
      IS_SANDBOX: "1",
      // This moves ~/.claude.json into the folder that is kept.
      CLAUDE_CONFIG_DIR: `${SANDBOX_HOME}/.claude`,
      ...(model.local ? localServer(model, variables) : {}),
      ...(hasLogin ? LOGIN_PLACE : {}),
      ...(helperKey ? { ANTHROPIC_API_KEY: "", [MODEL_KEY_VARIABLE]: helperKey } : {}),
    },
    defaults: {
      ...QUIET,
      // Otherwise the connectors of the user's account, such as their mail, would be tools in the sandbox.
      ...(subscribes ? { ENABLE_CLAUDEAI_MCP_SERVERS: "false" } : {}),
      ...(prompt ? { CLAUDE_CODE_MAX_RETRIES: "2" } : {}),
    },
    settings: subscribes && inTerminal ? ONBOARDED : undefined,
    baseUrl: variables.ANTHROPIC_BASE_URL,
  };
}

/** Interactively, --continue skips one-shot conversations, so each session gets the id of its conversation. */
function sessionArguments({ resume, conversationId, forkOf }: LaunchOptions): string[] {
  const named = option("--session-id", conversationId);
  if (!resume) return named;
  const resumed = option("--resume", resume.id ?? forkOf ?? conversationId);
  return resume.fork || forkOf ? [...resumed, "--fork-session", ...named] : resumed;
}

function localServer({ name, url }: LocalModel, variables: Variables): Record<string, string> {
  return {
    ANTHROPIC_BASE_URL: url.replace(/\/v1$/, ""),
    ANTHROPIC_AUTH_TOKEN: localKey(variables),
    // A cloud key in the env files is not for this server.
    ANTHROPIC_API_KEY: "",
    ANTHROPIC_DEFAULT_HAIKU_MODEL: name,
    ANTHROPIC_DEFAULT_SONNET_MODEL: name,
    ANTHROPIC_DEFAULT_OPUS_MODEL: name,
  };
}

/** The usage on `assistant` events is incomplete, so each request's is taken from the provider's own stream. */
function claudeReader({ local }: ReaderContext): Reader {
  let opening: unknown;
  return (event) => {
    switch (textAt(event, "type")) {
      case "assistant":
      case "user":
        return listAt(event, "message.content").flatMap((block) => readBlock(block, event));
      case "stream_event":
        if (textAt(event, "event.type") === "message_start") opening = valueAt(event, "event.message.usage");
        if (textAt(event, "event.type") !== "message_delta") return [];
        return [{ type: "usage", ...usageOf(opening, valueAt(event, "event.usage")) }];
      case "result":
        // Claude Code invents a price for a model that it does not know, so a local model's cost is ignored.
        return local ? [outcomeOf(event)] : [{ type: "usage", ...NO_USAGE, costUsd: costOf(event) }, outcomeOf(event)];
      default:
        return [];
    }
  };
}

function readBlock(block: unknown, event: unknown): ReturnType<Reader> {
  switch (textAt(block, "type")) {
    case "text": {
      // Claude Code reports its own errors as messages from the model "<synthetic>".
      const fromModel = textAt(event, "type") === "assistant" && textAt(event, "message.model") !== "<synthetic>";
      return fromModel ? [{ type: "text", text: textAt(block, "text") }] : [];
    }
    case "tool_use":
      return [
        { type: "tool-call", id: textAt(block, "id"), name: textAt(block, "name"), input: valueAt(block, "input") },
      ];
    case "tool_result": {
      const isError = !!valueAt(block, "is_error");
      return [{ type: "tool-result", id: textAt(block, "tool_use_id"), output: contentAt(block, "content"), isError }];
    }
    default:
      return [];
  }
}

function usageOf(opening: unknown, closing: unknown): Usage {
  const count = (name: string): number => Math.max(amountAt(opening, name), amountAt(closing, name));
  return {
    inputTokens: count("input_tokens"),
    outputTokens: count("output_tokens"),
    cacheReadTokens: count("cache_read_input_tokens"),
    cacheWriteTokens: count("cache_creation_input_tokens"),
  };
}

/** `total_cost_usd` would include the earlier runs of a resumed conversation. */
function costOf(result: unknown): number {
  const models = Object.values(valueAt(result, "model_usage_since_last_result") ?? {});
  return models.reduce((sum: number, model) => sum + amountAt(model, "costUSD"), 0);
}

function outcomeOf(result: unknown): Outcome {
  const subtype = textAt(result, "subtype");
  return {
    type: "outcome",
    error: valueAt(result, "is_error") ? textAt(result, "result") || textAt(result, "errors.0") || subtype : undefined,
    overBudget: subtype === "error_max_budget_usd",
  };
}

import { amountAt, textAt, valueAt } from "../../../gateway/protocol/json-paths.js";
import type { Usage } from "../../../gateway/protocol/usage.js";
import { throughAdapter } from "../adapter.js";
import { type Agent, EFFORTS, type Launch, type LaunchOptions, option, withPrompt } from "../agent.js";
import { contentAt, type Reader, type ReaderContext, usageSince, type WorkEvent } from "../events.js";
import { LOGIN_FOLDER, LOGIN_IN_HOME } from "../login.js";
import { MODEL_KEY_VARIABLE } from "../model.js";

/** The layer of configuration under the user's own `~/.codex/config.toml`. */
const SYSTEM_CONFIG = "/etc/codex/config.toml";

const KEYS = ["CODEX_API_KEY", "OPENAI_API_KEY"];

const SUBSCRIPTION_URL = "https://chatgpt.com/backend-api/codex";

/** The built-in provider would first try a WebSocket several times, which the gateway cannot meter. */
const METERED_SUBSCRIPTION = {
  model_provider: "harness",
  "model_providers.harness.name": "ChatGPT",
  "model_providers.harness.base_url": SUBSCRIPTION_URL,
  "model_providers.harness.requires_openai_auth": true,
};

/**
 * Its home also holds settings, which must not pass between projects. So only the login is shared, through a link,
 * which Codex follows when it locks and replaces the file. A login that the project already has stays in place.
 */
const LINK_LOGIN = `mkdir -p ~/.codex && ln -sn ${LOGIN_FOLDER}/auth.json ~/.codex/auth.json 2>/dev/null; exec "$@"`;

export const codex: Agent = {
  name: "codex",
  description: "OpenAI's Codex",
  providers: ["openai"],
  login: {
    argv: ["codex", "login"],
    env: { CODEX_HOME: LOGIN_FOLDER },
    file: "auth.json",
    preset: "chatgpt",
    callback: { port: 1455, unless: "--device-auth" },
    outrankedBy: ["OPENAI_BASE_URL"],
  },
  // LINK_LOGIN's link outlives its run. In a later run without the user's login, it leads to this project folder.
  state: { ".codex": ".", [LOGIN_IN_HOME]: "login" },
  conversations: ".codex/sessions",
  context: { folder: ".codex", reads: "AGENTS.md" },
  limits: [],
  efforts: EFFORTS,
  forks: true,
  reader: codexReader,
  launch(options) {
    const { prompt, model, events, effort, resume, args } = options;
    const argv = [
      ...linkingLogin(options),
      "codex",
      // Its own sandbox needs namespaces, which it cannot make inside ours.
      ...(prompt
        ? ["exec", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox"]
        : ["--sandbox", "danger-full-access"]),
      ...(events ? ["--json"] : []),
      ...option("--model", model.bareName),
      ...option("--config", effort && `model_reasoning_effort=${effort}`),
      ...args,
      ...(resume ? [resume.fork ? "fork" : "resume", resume.id ?? "--last"] : []),
      ...(resume && !resume.fork && !prompt ? ["--include-non-interactive"] : []),
    ];
    return { ...withPrompt(argv, prompt), ...modelSettings(options) };
  },
  acp(options) {
    const { model, effort, args } = options;
    const argv = [
      "codex",
      ...option("--config", model.bareName && `model=${JSON.stringify(model.bareName)}`),
      ...option("--config", effort && `model_reasoning_effort=${effort}`),
      ...args,
    ];
    const adapter = {
      software: "codex-acp",
      argv: [...linkingLogin(options), "codex-acp"],
      programVariable: "CODEX_PATH",
    };
    // The other modes need its own sandbox.
    const defaults = { INITIAL_AGENT_MODE: "agent-full-access", NO_BROWSER: "1" };
    return throughAdapter(adapter, { argv, defaults, ...modelSettings(options) });
  },
};

function linkingLogin({ hasLogin }: LaunchOptions): string[] {
  return hasLogin ? ["sh", "-c", LINK_LOGIN, "sh"] : [];
}

function modelSettings(options: LaunchOptions): Pick<Launch, "files" | "baseUrl"> {
  return {
    files: [{ path: SYSTEM_CONFIG, content: configFor(options) }],
    baseUrl: options.hasLogin ? SUBSCRIPTION_URL : options.variables.OPENAI_BASE_URL,
  };
}

function configFor({ prompt, model, variables, instructions, isMetered, hasLogin }: LaunchOptions): string {
  const key = model.local ? MODEL_KEY_VARIABLE : KEYS.find((name) => variables[name]);
  const url = model.local ? model.url : variables.OPENAI_BASE_URL || "https://api.openai.com/v1";
  // The built-in provider calls chatgpt.com and is slowed by WebSockets, so it is used only when there is no key.
  const provider = key && {
    model_provider: "harness",
    "model_providers.harness.name": model.local ? "Local" : "OpenAI API",
    "model_providers.harness.base_url": url,
    "model_providers.harness.env_key": key,
    "model_providers.harness.wire_api": "responses",
    ...(prompt && {
      "model_providers.harness.request_max_retries": 1,
      "model_providers.harness.stream_max_retries": 2,
    }),
  };
  const settings = {
    check_for_update_on_startup: false,
    "analytics.enabled": false,
    "feedback.enabled": false,
    "features.plugins": false,
    "features.unbounded_connection_retries": false,
    ...(instructions && { developer_instructions: instructions }),
    // Otherwise the connectors of the user's ChatGPT account, such as their mail, would be tools in the sandbox.
    ...(hasLogin && { "features.apps": false }),
    // With a ChatGPT login it would send zstd, which the gateway cannot read.
    ...(isMetered && { "features.enable_request_compression": false }),
    ...(isMetered && hasLogin && METERED_SUBSCRIPTION),
    ...provider,
  };
  return Object.entries(settings)
    .map(([name, value]) => `${name} = ${JSON.stringify(value)}\n`)
    .join("");
}

/** For each kind of item that is a tool call, the fields that hold its input. */
const TOOL_INPUTS = new Map([
  ["command_execution", ["command"]],
  ["file_change", ["changes"]],
  ["mcp_tool_call", ["server", "tool", "arguments"]],
  ["web_search", ["query"]],
]);

/** `error` events and items are only warnings: a run has failed when its turn has. */
function codexReader({ usedBefore }: ReaderContext): Reader {
  const running = new Set<string>();
  return (event) => {
    const item = valueAt(event, "item");
    const id = textAt(item, "id");
    const isTool = TOOL_INPUTS.has(textAt(item, "type"));
    switch (textAt(event, "type")) {
      case "item.started":
        if (isTool) running.add(id);
        return isTool ? [callOf(item)] : [];
      case "item.completed":
        if (isTool) return running.delete(id) ? [resultOf(item)] : [callOf(item), resultOf(item)];
        return textAt(item, "type") === "agent_message" ? [{ type: "text", text: textAt(item, "text") }] : [];
      case "turn.completed":
        // Codex reports usage since the start of the conversation.
        return [{ type: "usage", ...usageSince(usedBefore, usageOf(valueAt(event, "usage"))) }];
      case "turn.failed":
        return [{ type: "outcome", error: textAt(event, "error.message") }];
      default:
        return [];
    }
  };
}

function callOf(item: unknown): WorkEvent {
  const name = textAt(item, "type");
  const input = Object.fromEntries(TOOL_INPUTS.get(name)?.map((field) => [field, valueAt(item, field)]) ?? []);
  return { type: "tool-call", id: textAt(item, "id"), name, input };
}

function resultOf(item: unknown): WorkEvent {
  const output =
    textAt(item, "aggregated_output") || contentAt(item, "result.content") || textAt(item, "error.message");
  const isError = ["failed", "declined"].includes(textAt(item, "status"));
  return { type: "tool-result", id: textAt(item, "id"), output, isError };
}

function usageOf(usage: unknown): Usage {
  const cacheReadTokens = amountAt(usage, "cached_input_tokens");
  const cacheWriteTokens = amountAt(usage, "cache_write_input_tokens");
  const inputTokens = Math.max(0, amountAt(usage, "input_tokens") - cacheReadTokens - cacheWriteTokens);
  return { inputTokens, outputTokens: amountAt(usage, "output_tokens"), cacheReadTokens, cacheWriteTokens };
}

import { amountAt, textAt, valueAt } from "../../../gateway/protocol/json-paths.js";
import { type Agent, type Effort, GENERATED_FOLDER, option, resuming, withPrompt } from "../agent.js";
import type { Reader } from "../events.js";
import { keysAs, MODEL_KEY_VARIABLE, type ModelChoice, qualifiedName } from "../model.js";

const CONFIG = `${GENERATED_FOLDER}/opencode.json`;
const PLUGIN = `${GENERATED_FOLDER}/opencode-plugin.mjs`;
const INSTRUCTIONS = `${GENERATED_FOLDER}/instructions.md`;

export const opencode: Agent = {
  name: "opencode",
  description: "A full-screen agent for many providers",
  providers: "any",
  modelVariable: "OPENCODE_MODEL",
  state: { ".config/opencode": "config", ".local/share/opencode": "share", ".local/state/opencode": "state" },
  conversations: ".local/share/opencode",
  context: { folder: ".config/opencode", reads: "AGENTS.md" },
  limits: ["maxTokens", "budgetUsd"],
  efforts: ["low", "medium", "high", "max"],
  forks: true,
  reader: () => readOpencode,
  acp: (options) => ({ ...opencode.launch(options), argv: ["opencode", "acp", ...options.args] }),
  launch({ prompt, model, variables, events, effort, locked, resume, instructions, args }) {
    const name = qualifiedName(model);
    const usesPlugin = locked || prompt !== undefined;
    const argv = [
      "opencode",
      // Without a title it asks a model for one, and its events do not count that request.
      ...(prompt ? ["run", "--auto", "--title", "harness"] : []),
      ...(events ? ["--format", "json"] : []),
      ...option("--model", name),
      ...option("--variant", prompt && effort),
      ...resuming("--session", resume),
      ...(resume?.fork ? ["--fork"] : []),
      ...args,
    ];
    const config = {
      // `opencode acp` has no flag for it.
      model: name,
      ...providerConfig(model, effort),
      agent: effort && { build: { model: name, variant: effort } },
      plugin: usesPlugin ? [`file://${PLUGIN}`] : [],
      instructions: instructions && [INSTRUCTIONS],
    };
    return {
      // It would put quotes round a prompt given as an argument.
      ...withPrompt(argv, prompt, true),
      env: { OPENCODE_CONFIG: CONFIG, ...(name ? { OPENCODE_MODEL: name } : {}) },
      defaults: {
        OPENCODE_DISABLE_AUTOUPDATE: "1",
        OPENCODE_DISABLE_MODELS_FETCH: "1",
        ...(locked ? { OPENCODE_DISABLE_LSP_DOWNLOAD: "1" } : {}),
        ...(usesPlugin ? { npm_config_offline: "true" } : {}),
        ...keysAs({ GOOGLE_GENERATIVE_AI_API_KEY: "google", ZHIPU_API_KEY: "zai" }, variables),
      },
      files: [
        { path: CONFIG, content: JSON.stringify(config) },
        { path: PLUGIN, content: pluginSource(prompt !== undefined) },
        ...(instructions ? [{ path: INSTRUCTIONS, content: instructions }] : []),
      ],
    };
  },
};

function providerConfig(model: ModelChoice, effort: Effort | undefined): object {
  // With no model named, it picks one from the providers that its configuration mentions.
  if (!model.local) return model.provider ? { provider: { [model.provider.name]: {} } } : {};
  const options = { baseURL: model.url, apiKey: `{env:${MODEL_KEY_VARIABLE}}` };
  return {
    enabled_providers: ["local"],
    provider: {
      local: {
        npm: "@ai-sdk/openai-compatible",
        options,
        models: { [model.name]: { variants: effort && { [effort]: { reasoningEffort: effort } } } },
      },
    },
  };
}

/**
 * A plugin for two things that opencode has no setting for. First, only npm's offline mode stops opencode's download at
 * start-up, so the plugin turns it off again for the agent's commands. Second, opencode silently retries a failed model
 * call for over a minute, so the plugin ends a one-shot run at the third failure.
 */
function pluginSource(oneShot: boolean): string {
  return `export const harness = async () => {
  delete process.env.npm_config_offline;
  // As a server it tries the download again for each session, and waits for it. npm would retry an unreachable
  // registry for 70 s, but gives up at once on one that is not a URL.
  if (process.argv.includes("acp")) process.env["npm_config_@opencode-ai:registry"] = "off";
  return {
    event({ event }) {
      const { type, attempt, message } = event.properties?.status ?? {};
      if (!${oneShot} || type !== "retry" || attempt < 3) return;
      if (process.argv.includes("json")) console.log(JSON.stringify({ type: "error", error: { data: { message } } }));
      else console.error("Error: " + message);
      process.exit(1);
    },
  };
};
`;
}

const readOpencode: Reader = (event) => {
  const part = valueAt(event, "part");
  switch (textAt(event, "type")) {
    case "text":
      return [{ type: "text", text: textAt(part, "text") }];
    case "tool_use":
      return readFinishedTool(part);
    case "step_finish":
      return [
        {
          type: "usage",
          inputTokens: amountAt(part, "tokens.input"),
          outputTokens: amountAt(part, "tokens.output") + amountAt(part, "tokens.reasoning"),
          cacheReadTokens: amountAt(part, "tokens.cache.read"),
          cacheWriteTokens: amountAt(part, "tokens.cache.write"),
          costUsd: amountAt(part, "cost"),
        },
      ];
    case "error":
      return [{ type: "outcome", error: textAt(event, "error.data.message") || textAt(event, "error.name") }];
    default:
      return [];
  }
};

const readFinishedTool: Reader = (part) => {
  const id = textAt(part, "callID");
  const output = textAt(part, "state.output") || textAt(part, "state.error");
  const isError = textAt(part, "state.status") === "error" || amountAt(part, "state.metadata.exit") > 0;
  return [
    { type: "tool-call", id, name: textAt(part, "tool"), input: valueAt(part, "state.input") },
    { type: "tool-result", id, output, isError },
  ];
};

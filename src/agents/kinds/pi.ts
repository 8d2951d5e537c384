import { amountAt, textAt, valueAt } from "../../../gateway/protocol/json-paths.js";
import type { SandboxFile } from "../../runtimes/plan.js";
import { throughAdapter } from "../adapter.js";
import {
  type Agent,
  EFFORTS,
  type Effort,
  GENERATED_FOLDER,
  option,
  resuming,
  thinkingLevel,
  withPrompt,
} from "../agent.js";
import { contentAt, type Reader } from "../events.js";
import { keysAs, type LocalModel, MODEL_KEY_VARIABLE, type ModelChoice } from "../model.js";

const EXTENSION = `${GENERATED_FOLDER}/local-model.mjs`;
const INSTRUCTIONS = `${GENERATED_FOLDER}/instructions.mjs`;
const ADAPTER = { software: "pi-acp", argv: ["pi-acp"], programVariable: "PI_ACP_PI_COMMAND" };

export const pi: Agent = {
  name: "pi",
  description: "A small, fast agent that suits local models",
  providers: "any",
  tokens: ["ANTHROPIC_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN"],
  state: { ".pi/agent": ".", ".local/share/npm": "npm" },
  conversations: ".pi/agent/sessions",
  context: { folder: ".pi/agent" },
  limits: ["maxTokens", "budgetUsd"],
  efforts: EFFORTS,
  forks: true,
  reader: () => readPi,
  acp: (options) => throughAdapter(ADAPTER, pi.launch(options)),
  launch: ({ prompt, pipedStdin, model, variables, events, effort, resume, instructions, args }) => ({
    ...withPrompt(
      [
        "pi",
        ...(prompt ? ["-p"] : []),
        ...(events ? ["--mode", "json"] : []),
        ...modelArguments(model),
        ...option("--extension", instructions && INSTRUCTIONS),
        ...option("--thinking", thinkingLevel(effort)),
        ...resuming(resume?.fork ? "--fork" : "--session", resume),
        ...args,
      ],
      prompt,
      // It would join piped text to the argument with nothing between.
      pipedStdin,
    ),
    defaults: {
      PI_OFFLINE: "1",
      PI_TELEMETRY: "0",
      ...keysAs({ GEMINI_API_KEY: "google", ZAI_API_KEY: "zai" }, variables),
    },
    files: [
      ...(model.local ? [localProvider(model, effort)] : []),
      ...(instructions ? [promptExtension(instructions)] : []),
    ],
  }),
};

export function modelArguments(model: ModelChoice): string[] {
  if (model.local) return ["--extension", EXTENSION, "--provider", "local", "--model", model.name];
  return option("--model", model.name);
}

/** Registers the model through an extension, so that the user's `models.json` stays untouched. */
export function localProvider({ name, url }: LocalModel, effort: Effort | undefined): SandboxFile {
  const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
  // pi lowers a level that the model's entry does not list.
  const thinking = {
    reasoning: effort !== undefined,
    thinkingLevelMap: effort && { off: "none", xhigh: "xhigh", max: "max" },
  };
  const provider = {
    baseUrl: url,
    api: "openai-completions",
    apiKey: `$${MODEL_KEY_VARIABLE}`,
    models: [{ id: name, name, ...thinking, input: ["text"], cost, contextWindow: 128_000, maxTokens: 16_384 }],
  };
  return {
    path: EXTENSION,
    content: `export default (pi) => pi.registerProvider("local", ${JSON.stringify(provider)});\n`,
  };
}

/** With `--append-system-prompt`, pi would skip the user's own `APPEND_SYSTEM.md`. */
function promptExtension(instructions: string): SandboxFile {
  const append = `({ systemPrompt }) => ({ systemPrompt: systemPrompt + ${JSON.stringify(`\n\n${instructions}`)} })`;
  return { path: INSTRUCTIONS, content: `export default (pi) => pi.on("before_agent_start", ${append});\n` };
}

const readPi: Reader = (event) => {
  const id = textAt(event, "toolCallId");
  switch (textAt(event, "type")) {
    // Other events repeat the message and its usage.
    case "message_end":
      return textAt(event, "message.role") === "assistant" ? readMessage(valueAt(event, "message")) : [];
    case "tool_execution_start":
      return [{ type: "tool-call", id, name: textAt(event, "toolName"), input: valueAt(event, "args") }];
    case "tool_execution_end":
      return [
        { type: "tool-result", id, output: contentAt(event, "result.content"), isError: !!valueAt(event, "isError") },
      ];
    default:
      return [];
  }
};

const readMessage: Reader = (message) => {
  const failed = ["error", "aborted"].includes(textAt(message, "stopReason"));
  return [
    { type: "text", text: contentAt(message, "content") },
    {
      type: "usage",
      inputTokens: amountAt(message, "usage.input"),
      outputTokens: amountAt(message, "usage.output"),
      cacheReadTokens: amountAt(message, "usage.cacheRead"),
      cacheWriteTokens: amountAt(message, "usage.cacheWrite"),
      costUsd: amountAt(message, "usage.cost.total"),
    },
    { type: "outcome", error: failed ? textAt(message, "errorMessage") : undefined },
  ];
};

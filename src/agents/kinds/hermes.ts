import { amountAt, textAt, valueAt } from "../../../gateway/protocol/json-paths.js";
import { type Agent, GENERATED_FOLDER, type Launch, option, resuming } from "../agent.js";
import type { Reader } from "../events.js";
import { type LocalModel, MODEL_KEY_VARIABLE } from "../model.js";

/** hermes merges the `config.yaml` in this folder over the user's own, key by key. */
const MANAGED_FOLDER = `${GENERATED_FOLDER}/hermes`;

export const hermes: Agent = {
  name: "hermes",
  description: "Nous Research's agent, with memory and skills of its own",
  providers: "any",
  state: { ".hermes": "." },
  conversations: ".hermes",
  context: { folder: ".hermes" },
  limits: [],
  reader: hermesReader,
  launch({ prompt, pipedStdin, model, events, resume, instructions, args }) {
    // With -q it would not read what is piped in.
    const input = prompt?.fitsArgument && !pipedStdin ? undefined : prompt?.text;
    const query = input === undefined ? option("-q", prompt?.text) : ["--query-file", "-"];
    return {
      argv: [
        "hermes",
        "chat",
        ...(prompt ? ["--oneshot", ...query, "--yolo"] : []),
        ...(events ? ["--format", "stream-json"] : []),
        ...option("--model", model.name),
        ...resuming("--resume", resume),
        ...args,
      ],
      input,
      defaults: {
        HERMES_DISABLE_LAZY_INSTALLS: "1",
        ...(instructions && { HERMES_EPHEMERAL_SYSTEM_PROMPT: instructions }),
      },
      ...(model.local ? localServer(model) : {}),
    };
  },
};

function localServer({ name, url }: LocalModel): Pick<Launch, "env" | "files"> {
  const model = { provider: "custom", base_url: url, default: name, api_key: `\${${MODEL_KEY_VARIABLE}}` };
  return {
    env: { HERMES_MANAGED_DIR: MANAGED_FOLDER },
    // JSON is YAML too.
    files: [{ path: `${MANAGED_FOLDER}/config.yaml`, content: `${JSON.stringify({ model })}\n` }],
  };
}

const MAX_PENDING_TEXT = 1_000_000;

/** hermes sends text in fragments. This joins those before a tool call, and `result` repeats the final text. */
function hermesReader(): Reader {
  let pendingText = "";
  return (event) => {
    const id = textAt(event, "tool_call_id") || textAt(event, "name");
    switch (textAt(event, "type")) {
      case "text":
        if (pendingText.length < MAX_PENDING_TEXT) pendingText += textAt(event, "text");
        return [];
      case "tool_use": {
        const text = pendingText;
        pendingText = "";
        return [
          { type: "text", text },
          { type: "tool-call", id, name: textAt(event, "name"), input: valueAt(event, "input") },
        ];
      }
      case "tool_result":
        return [{ type: "tool-result", id, output: textAt(event, "output"), isError: !!valueAt(event, "is_error") }];
      case "result":
        return readResult(event);
      default:
        return [];
    }
  };
}

const readResult: Reader = (event) => [
  { type: "text", text: textAt(event, "text") },
  {
    type: "usage",
    inputTokens: amountAt(event, "tokens.input"),
    outputTokens: amountAt(event, "tokens.output"),
    cacheReadTokens: amountAt(event, "tokens.cache_read"),
    cacheWriteTokens: amountAt(event, "tokens.cache_write"),
  },
  { type: "outcome", error: amountAt(event, "exit_code") > 0 ? textAt(event, "error") : undefined },
];

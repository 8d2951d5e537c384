import { amountAt, textAt, valueAt } from "../../../gateway/protocol/json-paths.js";
import { HarnessError } from "../../errors.js";
import { type Agent, EFFORTS, GENERATED_FOLDER, type Launch, type LaunchOptions, option, resuming } from "../agent.js";
import type { Reader } from "../events.js";
import { MODEL_KEY_VARIABLE, type ModelChoice } from "../model.js";

/** hermes merges the `config.yaml` in this folder over the user's own, key by key. */
const MANAGED_FOLDER = `${GENERATED_FOLDER}/hermes`;

/** hermes's names for the providers that it knows. */
const PROVIDER_NAMES: Readonly<Record<string, string>> = { openai: "openai-api", google: "gemini" };
/** It knows none of these, which all speak OpenAI's chat completions. */
const COMPATIBLE_SERVERS: Readonly<Record<string, string>> = {
  mistral: "https://api.mistral.ai/v1",
  groq: "https://api.groq.com/openai/v1",
  cerebras: "https://api.cerebras.ai/v1",
};

/** Its ACP server reports a failed model call as an answer, so one-shot runs use `hermes chat` instead. */
export const hermes: Agent = {
  name: "hermes",
  description: "Nous Research's agent, with memory and skills of its own",
  providers: "any",
  state: { ".hermes": "." },
  conversations: ".hermes",
  context: { folder: ".hermes" },
  limits: [],
  efforts: EFFORTS,
  reader: () => readHermes,
  acp(options) {
    if (options.effort) {
      throw new HarnessError("unsupported", "hermes cannot do --effort in an editor.", { fix: "Leave it out." });
    }
    // Its ACP server ignores the variable that `hermes chat` takes instructions from.
    return { argv: ["hermes", "acp", ...options.args], ...settingsOf(options, "HERMES_ENVIRONMENT_HINT") };
  },
  launch(options) {
    const { prompt, pipedStdin, model, resume, args } = options;
    const input = prompt?.fitsArgument && !pipedStdin ? undefined : prompt?.text;
    return {
      argv: [
        "hermes",
        "chat",
        ...(prompt ? ["--quiet", "--yolo", "-q", input === undefined ? prompt.text : "-"] : []),
        ...option("--model", model.bareName),
        ...resuming("--resume", resume),
        ...args,
      ],
      input,
      ...settingsOf(options, "HERMES_EPHEMERAL_SYSTEM_PROMPT"),
    };
  },
};

function settingsOf(options: LaunchOptions, instructionsVariable: string): Omit<Launch, "argv"> {
  const { prompt, model, variables, events, effort, locked, instructions } = options;
  const server = serverOf(model, variables);
  const config = {
    // Clears the address that the user has saved for another provider, which must not be sent this provider's key.
    model: server && { base_url: "", api_mode: "", ...server },
    agent: effort && { reasoning_effort: effort },
    // These would download a scanner for its commands, and a list of models.
    ...((locked || prompt) && { security: { tirith_enabled: false }, model_catalog: { enabled: false } }),
    ...(prompt && { auxiliary: { title_generation: { enabled: false } } }),
    ...(events && { plugins: { enabled: ["harness"] } }),
  };
  const mayKeepSaved = server && !model.local;
  const files = {
    // JSON is YAML too.
    "config.yaml": `${JSON.stringify(config)}\n`,
    "sitecustomize.py": startUpSource(locked) + (mayKeepSaved ? keepSavedProvider(model.name && server.provider) : ""),
    ...(mayKeepSaved && {
      "own/config.yaml": `${JSON.stringify({ ...config, model: { default: model.bareName } })}\n`,
    }),
    ...(events && PLUGIN),
  };
  return {
    env: {
      HERMES_MANAGED_DIR: MANAGED_FOLDER,
      PYTHONPATH: [MANAGED_FOLDER, variables.PYTHONPATH].filter(Boolean).join(":"),
    },
    defaults: {
      HERMES_DISABLE_LAZY_INSTALLS: "1",
      ...(instructions && { [instructionsVariable]: instructions }),
    },
    files: Object.entries(files).map(([name, content]) => ({ path: `${MANAGED_FOLDER}/${name}`, content })),
  };
}

interface Server {
  provider: string;
  default: string | undefined;
  base_url?: string;
  api_key?: string;
}

/** Left to itself, hermes picks a provider by the order of the keys, and may send one provider's key to another. */
function serverOf(model: ModelChoice, variables: LaunchOptions["variables"]): Server | undefined {
  const custom = (url: string, key?: string): Server => ({
    provider: "custom",
    base_url: url,
    default: model.bareName,
    api_key: `\${${key}}`,
  });
  if (model.local) return custom(model.url, MODEL_KEY_VARIABLE);
  const key = model.provider?.keys.find((name) => variables[name]);
  if (!model.provider || !key) return undefined;
  const { name } = model.provider;
  const url = COMPATIBLE_SERVERS[name];
  return url ? custom(url, key) : { provider: PROVIDER_NAMES[name] ?? name, default: model.bareName };
}

/**
 * Python runs this before hermes, for what hermes has no setting for: it reads the prompt from standard input, guards
 * the state, and in a locked run skips the look-ups of models and updates.
 */
function startUpSource(locked: boolean): string {
  return `import os, sys
rest = os.environ.pop("PYTHONPATH").partition(":")[2]
if rest:
    os.environ["PYTHONPATH"] = rest
if sys.argv[1:6] == ["chat", "--quiet", "--yolo", "-q", "-"]:
    sys.argv[5] = " " + sys.stdin.buffer.read().decode(errors="replace")
${REFUSE_LATER_STATE}${locked ? NO_LOOKUPS : ""}`;
}

/**
 * The hermes on PyPI is older than the one in the image, and would write to a database that the later one has migrated.
 * Its schema's version is read from its source, because importing that module would fix the profile too early.
 */
const REFUSE_LATER_STATE = `def refuse_later_state():
    import contextlib, importlib.util, pathlib, re, sqlite3
    home = pathlib.Path(os.environ.get("HERMES_HOME", "~/.hermes")).expanduser()
    for path in [*home.glob("state.db"), *home.glob("profiles/*/state.db")]:
        with contextlib.suppress(Exception), contextlib.closing(sqlite3.connect(path.as_uri() + "?mode=ro", uri=True)) as db:
            source = pathlib.Path(importlib.util.find_spec("hermes_state").origin).read_bytes()
            known = int(re.search(rb"(?m)^SCHEMA_VERSION = (\\d+)", source)[1])
            if db.execute("SELECT version FROM schema_version").fetchone()[0] > known:
                os.write(2, b"harness: A later hermes has written this state, and this one could damage it. "
                    b"Use the Docker runtime, whose hermes is later, or --ephemeral.\\n")
                os._exit(1)
refuse_later_state()
`;

/**
 * A provider that the user has saved in hermes stays in force, with its address, unless `-m` asks for another. To keep
 * it, this switches to the managed settings in `own/`, which name no provider.
 */
function keepSavedProvider(asked: string | undefined): string {
  const condition = asked ? `chosen == "${asked}" != "custom"` : 'chosen not in (None, "", "auto")';
  return `try:
    import yaml
    with open(os.path.expanduser(os.environ.get("HERMES_HOME", "~/.hermes") + "/config.yaml"), "rb") as file:
        chosen = yaml.safe_load(file)["model"]["provider"]
    if ${condition}:
        os.environ["HERMES_MANAGED_DIR"] += "/own"
except Exception:
    pass
`;
}

const NO_LOOKUPS = `try:
    import agent.model_metadata, agent.models_dev, hermes_cli.banner
    agent.model_metadata.fetch_model_metadata = agent.models_dev.fetch_models_dev = lambda *_, **__: {}
    hermes_cli.banner.check_for_updates = lambda *_, **__: None
except ImportError:
    pass
`;

/** hermes 0.19 has no JSON output, so a plugin prints its hooks' arguments as events, in place of the answer. */
const PLUGIN = {
  "harness-1.dist-info/METADATA": "Name: harness\nVersion: 1\n",
  "harness-1.dist-info/entry_points.txt": "[hermes_agent.plugins]\nharness = harness_events\n",
  "harness_events.py": `import json, os
FIELDS = ["tool_call_id", "tool_name", "args", "result", "status", "usage", "error"]
def register(context):
    output = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    def printer(hook):
        def report(assistant_message=None, **told):
            event = {"hook": hook, "text": getattr(assistant_message, "content", None)}
            output.write(json.dumps(event | {name: told.get(name) for name in FIELDS}, default=str) + "\\n")
        return report
    for hook in ["post_api_request", "api_request_error", "pre_tool_call", "post_tool_call"]:
        context.register_hook(hook, printer(hook))
`,
};

const readHermes: Reader = (event) => {
  const id = textAt(event, "tool_call_id");
  switch (textAt(event, "hook")) {
    case "post_api_request":
      return [
        { type: "text", text: textAt(event, "text") },
        {
          type: "usage",
          inputTokens: amountAt(event, "usage.input_tokens"),
          outputTokens: amountAt(event, "usage.output_tokens"),
          cacheReadTokens: amountAt(event, "usage.cache_read_tokens"),
          cacheWriteTokens: amountAt(event, "usage.cache_write_tokens"),
        },
        { type: "outcome" },
      ];
    case "api_request_error":
      return [{ type: "outcome", error: textAt(event, "error.message") }];
    case "pre_tool_call":
      return [{ type: "tool-call", id, name: textAt(event, "tool_name"), input: valueAt(event, "args") }];
    case "post_tool_call":
      return [{ type: "tool-result", id, output: textAt(event, "result"), isError: textAt(event, "status") !== "ok" }];
    default:
      return [];
  }
};

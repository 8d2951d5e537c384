import { SANDBOX_HOME, SANDBOX_WORKSPACE } from "../../runtimes/plan.js";
import { acpAgent } from "../acp/entry.js";
import { EFFORTS, GENERATED_FOLDER, type LaunchOptions, thinkingLevel } from "../agent.js";
import { keysAs, MODEL_KEY_VARIABLE, qualifiedName } from "../model.js";

/** In the home, because OpenClaw writes backups beside this file. */
const CONFIG = `${SANDBOX_HOME}/.openclaw-harness/openclaw.json`;
const PRELOAD = `${GENERATED_FOLDER}/openclaw.cjs`;

/** No setting stops its gateway from fetching a plugin list at start-up, so this script fails that one DNS look-up. */
const NO_PLUGIN_LIST = `process.env.NODE_OPTIONS = process.env.NODE_OPTIONS.replace(/--require=\\S+openclaw.cjs/, "");
const dns = require("node:dns/promises");
const { lookup } = dns;
let isFirst = true;
dns.lookup = async (host, ...rest) => {
  if (host !== "clawhub.ai" || !isFirst) return lookup(host, ...rest);
  isFirst = false;
  throw new Error("skipped at start-up");
};
require("node:module").syncBuiltinESMExports();
`;

/** Its ACP server is a bridge to its own gateway, so this starts one, on the sandbox's loopback. */
const BRIDGE = `
log=/tmp/openclaw-gateway.log
export OPENCLAW_GATEWAY_TOKEN=$(cat /proc/sys/kernel/random/uuid)
NODE_OPTIONS="--require=${PRELOAD} $NODE_OPTIONS" openclaw gateway run </dev/null >$log 2>&1 &
gateway=$!
until grep -qs 'gateway] ready' $log; do
  kill -0 $gateway 2>/dev/null || { cat $log >&2; exit 1; }
  sleep 0.2
done
openclaw acp --no-prefix-cwd --session agent:main:main "$@"
status=$?
kill $gateway; wait $gateway
exit $status`;

export const openclaw = acpAgent({
  name: "openclaw",
  description: "OpenClaw, a personal assistant that also codes",
  command: ["sh", "-c", BRIDGE, "openclaw"],
  terminal: ["openclaw", "tui", "--local"],
  // Both commands always continue its main session.
  quirks: { resumesItself: true, failsSilently: true },
  providers: ["anthropic", "openai", "google", "openrouter"],
  state: { ".openclaw": "." },
  conversations: ".openclaw",
  takesInstructions: false,
  efforts: EFFORTS,
  settings: (options) => ({
    env: { OPENCLAW_CONFIG_PATH: CONFIG, OPENCLAW_STATE_DIR: `${SANDBOX_HOME}/.openclaw` },
    defaults: {
      OPENCLAW_NO_AUTO_UPDATE: "1",
      OPENCLAW_NO_RESPAWN: "1",
      OPENCLAW_DISABLE_BONJOUR: "1",
      OPENCLAW_SKIP_CHANNELS: "1",
      OPENCLAW_SKIP_CRON: "1",
      // Otherwise it downloads fd and ripgrep where they are missing.
      ...(options.locked && { OPENCLAW_OFFLINE: "1" }),
      OPENCLAW_HIDE_BANNER: "1",
      OPENCLAW_SUPPRESS_NOTES: "1",
      ...keysAs({ GEMINI_API_KEY: "google" }, options.variables),
    },
    files: [
      { path: CONFIG, content: JSON.stringify(configFor(options)) },
      { path: PRELOAD, content: NO_PLUGIN_LIST },
    ],
  }),
});

/** It avoids the keys `tools` and `plugins.slots`: with either, OpenClaw runs its slow migrations even on empty state. */
function configFor({ prompt, model, effort }: LaunchOptions): object {
  const primary = qualifiedName(model);
  const provider = model.local ? "local" : model.provider?.name;
  const local = model.local && {
    baseUrl: model.url,
    apiKey: `\${${MODEL_KEY_VARIABLE}}`,
    api: "openai-completions",
    models: [{ id: model.name, name: model.name, reasoning: effort !== undefined }],
  };
  return {
    gateway: { mode: "local", bind: "loopback", controlUi: { enabled: false } },
    update: { checkOnStart: false },
    models: {
      catalogRefresh: { enabled: false },
      // In a sandbox a host's address is that of harness's gateway, which OpenClaw would refuse as private.
      providers: provider && { [provider]: { ...local, request: { allowPrivateNetwork: true } } },
    },
    // Loading all its plugins takes most of a one-shot run's time.
    plugins: prompt && provider && (model.local ? { enabled: false } : { allow: [provider], deny: ["memory-core"] }),
    agents: {
      entries: { main: { tools: { profile: "coding" } } },
      defaults: {
        // Without these it would write its own notes and persona files into the project.
        cwd: SANDBOX_WORKSPACE,
        skipBootstrap: true,
        heartbeat: { every: "0m" },
        // After each turn it would have a second model write a recap, which only its web interface shows.
        utilityModel: "",
        model: primary && { primary },
        thinkingDefault: thinkingLevel(effort),
      },
    },
  };
}

import { acpAgent } from "../acp/entry.js";
import { EFFORTS, option, resuming, thinkingLevel } from "../agent.js";
import { keysAs } from "../model.js";
import { localProvider, modelArguments } from "./pi.js";

/** A fork of pi, which takes its model in the same way. */
export const prime = acpAgent({
  name: "prime",
  description: "Prime Intellect's Prime Agent",
  command: ["prime-agent", "--mode", "acp"],
  terminal: ["prime-agent"],
  // Its ACP server has one session, which its command line chooses.
  quirks: { resumesItself: true },
  ownInstall: { program: "prime-agent", from: "https://github.com/PrimeIntellect-ai/prime-agent" },
  providers: "any",
  service: { name: "prime-inference", keys: ["PRIME_API_KEY"], apiHosts: ["api.pinference.ai"] },
  state: { ".prime/agent": "." },
  conversations: ".prime/agent/sessions",
  context: { folder: ".prime/agent" },
  efforts: EFFORTS,
  settings({ model, variables, effort, resume, conversationId, instructions }) {
    return {
      args: [
        ...modelArguments(model),
        ...option("--thinking", thinkingLevel(effort)),
        ...option("--append-system-prompt", instructions),
        ...resuming("--resume", conversationId ? resume && {} : resume),
      ],
      defaults: { PI_OFFLINE: "1", ...keysAs({ GEMINI_API_KEY: "google", ZAI_API_KEY: "zai" }, variables) },
      files: model.local ? [localProvider(model, effort)] : [],
    };
  },
});

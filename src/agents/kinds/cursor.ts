import { acpAgent } from "../acp/entry.js";
import { option } from "../agent.js";

export const cursor = acpAgent({
  name: "cursor",
  description: "Cursor's agent, on a Cursor account",
  command: ["cursor-agent", "acp"],
  terminal: ["cursor-agent"],
  resumeFlag: "--resume",
  ownInstall: { program: "cursor-agent", from: "https://cursor.com/cli" },
  providers: [],
  service: { name: "cursor", keys: ["CURSOR_API_KEY"], apiHosts: ["api2.cursor.sh"], accountHosts: ["*.cursor.sh"] },
  localModel: "never",
  // Its calls are in a format of its own, and billed by its plan.
  isMeterable: false,
  state: { ".cursor": "." },
  conversations: ".cursor",
  takesInstructions: false,
  settings: ({ model }) => ({ args: option("--model", model.bareName) }),
});

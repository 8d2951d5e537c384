import type { Command } from "commander";
import { AGENTS, DEFAULT_AGENT } from "../../agents/catalog.js";
import { LIMIT_FLAGS } from "../../agents/request.js";
import { printable } from "../../host/quoting.js";
import { readUserConfig } from "../../spec/file/user-config.js";
import { print, printJson, table } from "../output.js";

export const EXAMPLES = ["harness agents", "harness agents --json"];

export function configure(command: Command): void {
  command.option("--json", "print JSON").action(({ json }: { json?: boolean }) => {
    const all = [...AGENTS, ...(readUserConfig(process.env)?.agents ?? [])];
    const agents = all.map((agent) => ({
      name: agent.name,
      description: agent.description,
      default: agent.name === DEFAULT_AGENT,
      limits: agent.limits,
      efforts: agent.efforts ?? [],
      ownInstall: agent.ownInstall !== undefined,
      tested: AGENTS.includes(agent) && !agent.ownInstall,
    }));
    if (json) return printJson(agents);
    const rows = agents.map((agent, index) => [
      agent.default ? `${agent.name} (default)` : agent.name,
      ["--timeout", ...agent.limits.map((limit) => LIMIT_FLAGS[limit])].join(" "),
      printable(agent.description) + (agent.tested || index >= AGENTS.length ? "" : " (your own install; not run)"),
    ]);
    print(table([["AGENT", "LIMITS", "DESCRIPTION"], ...rows]));
    print("\nThese are the limits of an open run. A locked run has all three, with any agent but cursor.");
    print('"Not run" means that harness follows the agent\'s documentation, and has not been tested with it.');
  });
}

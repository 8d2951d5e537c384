import type { Command } from "commander";
import { AGENTS, DEFAULT_AGENT } from "../../agents/catalog.js";
import { LIMIT_FLAGS } from "../../agents/request.js";
import { print, printJson, table } from "../output.js";

export const EXAMPLES = ["harness agents", "harness agents --json"];

export function configure(command: Command): void {
  command.option("--json", "print JSON").action(({ json }: { json?: boolean }) => {
    const agents = AGENTS.map(({ name, description, limits }) => ({
      name,
      description,
      default: name === DEFAULT_AGENT,
      limits,
    }));
    if (json) return printJson(agents);
    const rows = agents.map((agent) => [
      agent.default ? `${agent.name} (default)` : agent.name,
      ["--timeout", ...agent.limits.map((limit) => LIMIT_FLAGS[limit])].join(" "),
      agent.description,
    ]);
    print(table([["AGENT", "LIMITS", "DESCRIPTION"], ...rows]));
    print("\nThese are the limits of an open run. A locked run has all three, with any agent.");
  });
}

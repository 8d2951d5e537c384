import type { Command, OptionValues } from "commander";
import { formatTime, formatTotals } from "../../audit/wording.js";
import { type Description, describeItem } from "../../workflow/describe.js";
import { findItems, takeInventory } from "../../workflow/inventory.js";
import { addInventoryFlags } from "../arguments.js";
import { print, printJson, sections } from "../output.js";

export const EXAMPLES = ["harness describe reviewer"];

export function configure(command: Command): void {
  addInventoryFlags(command)
    .argument("<name>", "a name or an id from `harness get`")
    .action(async (reference: string, { runtime, json }: OptionValues) => {
      const inventory = await takeInventory(process.env, runtime);
      const descriptions = await Promise.all(
        findItems(inventory, reference).map((item) => describeItem(inventory, item)),
      );
      if (json) printJson(descriptions);
      else print(descriptions.map(format).join("\n\n"));
    });
}

function format({ source, network, ...item }: Description): string {
  return sections({
    Kind: item.kind,
    Id: item.id,
    Name: item.name,
    State: item.state,
    Started: item.startedAt && formatTime(item.startedAt),
    Created: item.createdAt && formatTime(item.createdAt),
    Runtime: item.runtime,
    Image: item.image,
    Workspace: item.workspace,
    Project: item.project,
    Source: source && `${source.repo} (${source.ref ?? "default branch"})`,
    Commit: source?.commit,
    Clone: source?.folder,
    Network: network && [network.kind, network.mode ?? []].flat().join(", mode "),
    Rules: network?.rules,
    Requests: network?.requestRules,
    Git: network?.git,
    Cooldown: network?.cooldown,
    Traffic: network && formatTotals(network.totals),
    Log: item.logFile,
  });
}

import type { Command, OptionValues } from "commander";
import { formatTime } from "../../audit/wording.js";
import { findItems, sinceOf, takeInventory } from "../../workflow/inventory.js";
import { addInventoryFlags } from "../arguments.js";
import { notify, print, printJson, table } from "../output.js";

export const EXAMPLES = ["harness get", "harness get reviewer --json"];

export function configure(command: Command): void {
  addInventoryFlags(command)
    .argument("[name]", "only what has this name or id")
    .action(async (reference: string | undefined, { runtime, json }: OptionValues) => {
      const inventory = await takeInventory(process.env, runtime);
      const items = reference === undefined ? inventory.items : findItems(inventory, reference);
      const rows = items.map((item) => {
        const { kind, id, name = "-", state, runtime = "-" } = item;
        return [kind, id, name, state, formatTime(sinceOf(item)), runtime];
      });
      if (json) printJson(items);
      else if (rows.length === 0) notify("There is no live run, kept sandbox, draft or clone.");
      else print(table([["KIND", "ID", "NAME", "STATE", "SINCE", "RUNTIME"], ...rows]));
    });
}

import type { Command, OptionValues } from "commander";
import { chooseToDelete, deleteItem } from "../../workflow/delete.js";
import { type Item, takeInventory } from "../../workflow/inventory.js";
import { addInventoryFlags } from "../arguments.js";
import { notify, printJson } from "../output.js";

export const EXAMPLES = ["harness delete reviewer"];

export function configure(command: Command): void {
  addInventoryFlags(command)
    .argument("<names...>", "names or ids from `harness get`")
    .option("--force", "remove a kept sandbox even though something else is using it")
    .action(async (references: string[], { runtime, json, force = false }: OptionValues) => {
      const inventory = await takeInventory(process.env, runtime);
      // Every name is checked before anything is removed.
      const items = new Set(references.flatMap((reference) => chooseToDelete(inventory, reference, force)));
      for (const item of items) {
        await deleteItem(inventory, item);
        if (!json) notify(outcomeOf(item));
      }
      if (json) printJson([...items].map(({ kind, id, name }) => ({ kind, id, name })));
    });
}

function outcomeOf({ kind, id, source }: Item): string {
  if (kind === "run") return `Ended run ${id}.`;
  return `Removed the ${kind} ${id}${kind === "sandbox" && source ? ", and its clone" : ""}.`;
}

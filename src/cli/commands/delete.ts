import type { Command, OptionValues } from "commander";
import { checkoutOf, chooseToDelete, deleteItem } from "../../workflow/delete.js";
import { type Inventory, type Item, takeInventory } from "../../workflow/inventory.js";
import { unsavedWork } from "../../workspace/clone/unsaved-work.js";
import { addInventoryFlags } from "../arguments.js";
import { canConfirm, confirm } from "../confirm.js";
import { notify, printJson } from "../output.js";

export const EXAMPLES = ["harness delete reviewer"];

export function configure(command: Command): void {
  addInventoryFlags(command)
    .argument("<names...>", "names or ids from `harness get`")
    .option("--force", "ask nothing, and remove a kept sandbox even though something else is using it")
    .action(async (references: string[], { runtime, json, force = false }: OptionValues) => {
      const inventory = await takeInventory(process.env, runtime);
      // Every name is checked, and the question is asked, before anything is removed.
      const items = new Set(references.flatMap((reference) => chooseToDelete(inventory, reference, force)));
      if (!force && canConfirm() && !(await mayDelete(inventory, items))) {
        notify("Nothing was removed.");
        process.exitCode = 1;
        return;
      }
      for (const item of items) {
        // Counted now, because a run that has just been ended may have added to it.
        const lost = await workIn(inventory, item);
        await deleteItem(inventory, item);
        if (!json) notify(outcomeOf(item));
        if (lost) notify(`Lost with the ${item.kind === "draft" ? "draft" : "clone"} of ${item.id}: ${lost}.`);
      }
      if (json) printJson([...items].map(({ kind, id, name }) => ({ kind, id, name })));
    });
}

async function workIn(inventory: Inventory, item: Item): Promise<string | undefined> {
  if (item.kind === "draft") return "changes that were not accepted";
  const checkout = checkoutOf(inventory, item);
  return checkout && unsavedWork(checkout, process.env);
}

/** Asks only if work would be lost. The end of input is a no. */
async function mayDelete(inventory: Inventory, items: Set<Item>): Promise<boolean> {
  let losesWork = false;
  for (const item of items) {
    const work = await workIn(inventory, item);
    if (work) notify(`${item.source?.folder ?? item.workspace ?? item.id} holds ${work}.`);
    losesWork ||= work !== undefined;
  }
  return !losesWork || confirm("Delete anyway?");
}

function outcomeOf({ kind, id, source }: Item): string {
  if (kind === "run") return `Ended run ${id}.`;
  return `Removed the ${kind} ${id}${kind === "sandbox" && source ? ", and its clone" : ""}.`;
}

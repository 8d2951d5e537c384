import { HarnessError } from "../errors.js";
import { stopRun } from "../run/control/client.js";
import { can } from "../runtimes/catalog.js";
import { Checkout } from "../workspace/clone/checkouts.js";
import { StoredDraft } from "../workspace/stored.js";
import { ambiguous, findItems, type Inventory, type Item } from "./inventory.js";

/** What deleting `reference` means, in order: a kept sandbox goes after the run that is using it. */
export function chooseToDelete(inventory: Inventory, reference: string, force: boolean): Item[] {
  const items = findItems(inventory, reference);
  const sandbox = items.find(({ kind }) => kind === "sandbox");
  // A run on another runtime only shares the sandbox's name.
  const runs = items.filter(({ kind, runtime }) => kind === "run" && (!sandbox || runtime === sandbox.runtime));
  if (sandbox?.state === "running" && runs.length === 0 && !force) {
    throw new HarnessError("unavailable", `The sandbox ${sandbox.id} is running, and not for a run of that name.`, {
      fix: "End what is using it, or pass --force.",
    });
  }
  if (sandbox && runs.length <= 1) return [...runs, sandbox];
  const byId = items.filter(({ id, kind }) => id === reference && kind !== "sandbox");
  const chosen = [byId, runs, items].find(({ length }) => length > 0) ?? [];
  if (chosen.length > 1) throw ambiguous(reference, chosen);
  return chosen;
}

/** Ending a run does not remove its clone here: the run does that itself, unless the clone holds work. */
export async function deleteItem(inventory: Inventory, item: Item): Promise<void> {
  const [{ folders, kept }, { kind, id, runtime }] = [inventory, item];
  if (kind === "run") return stopRun(folders, id);
  if (kind === "draft") return new StoredDraft(folders, id).discard();
  if (kind === "sandbox" && !(await kept?.remove(id))) {
    throw new HarnessError("not-found", `The sandbox ${id} was not removed: it can no longer be found.`, {
      fix: `Check that its runtime answers. \`harness get --runtime ${runtime}\` lists what is there.`,
    });
  }
  checkoutOf(inventory, item)?.remove();
}

/** The checkout that is removed with an item. */
export function checkoutOf({ folders }: Inventory, { kind, id, runtime }: Item): Checkout | undefined {
  // A Deployment's clone is on its volume. A local clone of the same name belongs to another sandbox.
  if (kind === "run" || (kind === "sandbox" && !can(runtime, "keep"))) return undefined;
  // The id of a sandbox comes from the engine, so it is looked up and never joined to a path.
  return Checkout.list(folders).find((checkout) => checkout.id === id);
}

import { expect, it } from "vitest";
import { foldersOf } from "../../src/host/environment.js";
import { chooseToDelete } from "../../src/workflow/delete.js";
import type { Item } from "../../src/workflow/inventory.js";

it("does not take a Docker run for the user of a Deployment", () => {
  const common = { name: "demo", state: "running", createdAt: "" } as const;
  const sandbox: Item = { ...common, kind: "sandbox", id: "demo", runtime: "kubernetes" };
  const items: Item[] = [{ ...common, kind: "run", id: "1", runtime: "docker" }, sandbox];
  const inventory = { folders: foldersOf({ HOME: "/absent" }), items };
  expect(chooseToDelete(inventory, "demo", true)).toEqual([sandbox]);
  expect(() => chooseToDelete(inventory, "demo", false)).toThrow("is running");
});

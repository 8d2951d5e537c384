/**
 * One file on this machine for each Job and Deployment that it has made, naming the context and namespace. `prune` and
 * `get` read them to find the objects again, without contacting every cluster in the kubeconfig.
 */
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Environment, foldersOf } from "../../host/environment.js";
import type { Owner } from "../../host/owner.js";
import type { ClusterTarget } from "../plan.js";
import { digestOf } from "./manifests/workload.js";

export type InventoryEntry = { target: ClusterTarget; name: string } & (
  | { kind: "job"; owner: Owner }
  | { kind: "deployment" }
);

export class Inventory {
  readonly #folder: string;

  constructor(env: Environment) {
    this.#folder = join(foldersOf(env).state, "clusters");
  }

  add(entry: InventoryEntry): void {
    mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    writeFileSync(this.#fileOf(entry), `${JSON.stringify({ v: 1, ...entry })}\n`);
  }

  remove(entry: InventoryEntry): void {
    rmSync(this.#fileOf(entry), { force: true });
  }

  list(): InventoryEntry[] {
    return (existsSync(this.#folder) ? readdirSync(this.#folder) : []).flatMap((file) => {
      try {
        const { v, ...entry } = JSON.parse(readFileSync(join(this.#folder, file), "utf8"));
        return v === 1 ? [entry] : [];
      } catch {
        // Its run is writing or removing it.
        return [];
      }
    });
  }

  #fileOf({ kind, name, target }: InventoryEntry): string {
    return join(this.#folder, `${kind}-${digestOf(JSON.stringify([target.context, target.namespace, name]))}.json`);
  }
}

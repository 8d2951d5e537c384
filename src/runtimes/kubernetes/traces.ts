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

export type Trace = { target: ClusterTarget; name: string } & ({ kind: "job"; owner: Owner } | { kind: "deployment" });

export class Traces {
  readonly #folder: string;

  constructor(env: Environment) {
    this.#folder = join(foldersOf(env).state, "clusters");
  }

  add(trace: Trace): void {
    mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    writeFileSync(this.#fileOf(trace), `${JSON.stringify({ v: 1, ...trace })}\n`);
  }

  remove(trace: Trace): void {
    rmSync(this.#fileOf(trace), { force: true });
  }

  list(): Trace[] {
    return (existsSync(this.#folder) ? readdirSync(this.#folder) : []).flatMap((file) => {
      try {
        const { v, ...trace } = JSON.parse(readFileSync(join(this.#folder, file), "utf8"));
        return v === 1 ? [trace] : [];
      } catch {
        // Its run is writing or removing it.
        return [];
      }
    });
  }

  #fileOf({ kind, name, target }: Trace): string {
    return join(this.#folder, `${kind}-${digestOf(JSON.stringify([target.context, target.namespace, name]))}.json`);
  }
}

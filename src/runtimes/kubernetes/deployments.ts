/** `restart: always`: what `apply` leaves running, and `get`, `describe` and `delete` find again. */
import { HarnessError } from "../../errors.js";
import type { Environment } from "../../host/environment.js";
import type { Deployed, KeptSandbox, KeptSandboxes, RunContext } from "../runtime.js";
import { checkAdmission } from "./admission.js";
import type { Inventory } from "./inventory.js";
import { Kubectl, listOf } from "./kubectl.js";
import { controllerOf, secretManifestsOf, supportingObjectsOf } from "./manifests/objects.js";
import { CONTAINER, LABEL, type Manifest, selectorOf, type Workload } from "./manifests/workload.js";
import { type Pod, PodWatch, stateOf } from "./pod-watch.js";

const KINDS = "deployments,configmaps,secrets,persistentvolumeclaims";

interface Deployment {
  metadata: { labels: Record<string, string>; creationTimestamp: string };
  spec: { template: { spec: { containers: { image: string }[] } } };
  status?: { readyReplicas?: number };
}

export class Deployments implements KeptSandboxes {
  readonly #env: Environment;
  readonly #current: Kubectl;
  readonly #inventory: Inventory;

  constructor(env: Environment, current: Kubectl, inventory: Inventory) {
    this.#env = env;
    this.#current = current;
    this.#inventory = inventory;
  }

  /** Resolves once the program runs. If it fails, a Deployment that was there before stays, with its volume. */
  async deploy(
    kubectl: Kubectl,
    workload: Workload,
    { signal, notify }: Omit<RunContext, "supervisor">,
  ): Promise<Deployed> {
    const { name } = workload.plan.pod;
    await checkAdmission(kubectl, workload, signal);
    const find = ["get", KINDS, `--selector=${selectorOf(workload.labels)}`, "--output=name"];
    const earlier = (await kubectl.run("look for an earlier Deployment", find)).split("\n").filter(Boolean);
    this.#inventory.add({ kind: "deployment", name, target: kubectl.target });
    try {
      await rollOut(kubectl, workload, earlier, signal);
    } catch (error) {
      if (earlier.length === 0) await this.#removeFrom(kubectl, name).catch((fault: Error) => notify(fault.message));
      throw error;
    }
    notify(
      `The Deployment ${workload.name} is running.\n` +
        `Its output: ${kubectl.commandLine(`logs deployment/${workload.name}`)} (for its audit records, add -c gateway)\n` +
        `To remove it, with its volume: harness delete --runtime kubernetes --force ${name}`,
    );
    return { image: workload.images.sandbox, commands: commandsFor(kubectl, workload) };
  }

  async list(): Promise<KeptSandbox[]> {
    return (await this.#survey()).flatMap(({ found }) => found);
  }

  async remove(name: string): Promise<boolean> {
    const [holder, rival] = (await this.#survey()).filter(({ found }) => found.some((one) => one.name === name));
    if (holder && rival) {
      throw new HarnessError("invalid-input", `More than one namespace has a Deployment called ${name}.`, {
        fix: `Remove the one you mean: kubectl --namespace NAMESPACE delete ${KINDS} -l ${LABEL.name}=${name}`,
      });
    }
    if (holder) await this.#removeFrom(holder.place, name);
    return holder !== undefined;
  }

  async #removeFrom(kubectl: Kubectl, name: string): Promise<void> {
    await kubectl.run(`remove ${name}`, ["delete", KINDS, `--selector=${LABEL.name}=${name}`, "--cascade=foreground"]);
    this.#inventory.remove({ kind: "deployment", name, target: kubectl.target });
  }

  /** A cluster that is gone must not hide the others, so this fails only if none answers. */
  async #survey(): Promise<{ place: Kubectl; found: KeptSandbox[] }[]> {
    const asking = (await this.#places()).map(async (place) => ({ place, found: await deploymentsIn(place) }));
    const answers = (await Promise.allSettled(asking)).flatMap((one) => (one.status === "fulfilled" ? one.value : []));
    return answers.length > 0 ? answers : Promise.all(asking);
  }

  /** kubectl's current namespace, and each that this machine has applied a Deployment to. */
  async #places(): Promise<Kubectl[]> {
    const entries = this.#inventory.list().filter(({ kind }) => kind === "deployment");
    const places = [await this.#current.pinned(), ...entries.map(({ target }) => new Kubectl(this.#env, target))];
    return [...new Map(places.map((place) => [JSON.stringify(place.target), place])).values()];
  }
}

/** `earlier` has the objects of the last apply, as `kind/name`. */
async function rollOut(kubectl: Kubectl, workload: Workload, earlier: string[], signal: AbortSignal): Promise<void> {
  // Each apply makes a new pod, since a Secret may have changed, and can tell it from the old one.
  const run = { [LABEL.run]: workload.plan.runId };
  const secrets = secretManifestsOf(workload);
  const objects = [...secrets, ...(await supportingObjectsToApply(kubectl, workload)), controllerOf(workload, run)];
  // A client-side apply would copy each Secret's values into an annotation.
  const apply = ["apply", "--server-side", "--force-conflicts", "--field-manager=harness", "--filename=-"];
  await kubectl.run("apply the Deployment", apply, listOf(objects));
  const wanted = secrets.map(({ metadata }) => `secret/${metadata.name}`);
  const stale = earlier.filter((object) => object.startsWith("secret/") && !wanted.includes(object));
  if (stale.length > 0)
    await kubectl.run("remove the Secrets that are no longer used", ["delete", ...stale, "--ignore-not-found"]);
  const watch = new PodWatch(kubectl, selectorOf(run));
  try {
    await watch.until(hasStarted, signal);
  } finally {
    watch.close();
  }
}

/** A claim that exists is left as it is: its user may have grown it, and none can shrink. */
async function supportingObjectsToApply(kubectl: Kubectl, workload: Workload): Promise<Manifest[]> {
  const find = ["get", `persistentvolumeclaim/${workload.name}`, "--ignore-not-found", "--output=name"];
  const hasClaim = (await kubectl.run("look for the Deployment's volume", find)) !== "";
  return supportingObjectsOf(workload).filter(({ kind }) => !hasClaim || kind !== "PersistentVolumeClaim");
}

/** A program that ends at once may never be seen running. */
function hasStarted(pod: Pod): boolean {
  const { running, terminated } = stateOf(pod, CONTAINER.sandbox);
  const ended = terminated ?? pod.status?.containerStatuses?.[0]?.lastState?.terminated;
  if (!ended?.exitCode) return Boolean(running ?? ended);
  const message = `The Deployment's program failed at once, with exit code ${ended.exitCode}.`;
  const fix =
    ended.reason === "OOMKilled"
      ? "It ran out of memory. Raise its limit."
      : "Apply the file without sandbox.restart, to see its output.";
  throw new HarnessError("sandbox-failed", message, { fix });
}

async function deploymentsIn(kubectl: Kubectl): Promise<KeptSandbox[]> {
  const args = ["get", "deployments", `--selector=${LABEL.name}`, "--output=json"];
  const { items } = JSON.parse(await kubectl.run("list the Deployments", args)) as { items: Deployment[] };
  return items.map(({ metadata, spec, status }) => ({
    name: metadata.labels[LABEL.name] ?? "",
    image: spec.template.spec.containers[0]?.image ?? "",
    createdAt: new Date(metadata.creationTimestamp).toISOString(),
    running: Boolean(status?.readyReplicas),
  }));
}

function commandsFor(kubectl: Kubectl, { name }: Workload): Deployed["commands"] {
  const object = `deployment/${name}`;
  return {
    logs: kubectl.commandLine(`logs -f ${object} -c ${CONTAINER.sandbox}`),
    exec: kubectl.shellCommand(object),
    attach: kubectl.commandLine(`attach ${object} -c ${CONTAINER.sandbox}`),
    wait: kubectl.commandLine(`wait --for=delete ${object} --timeout=-1s`),
    stop: kubectl.commandLine(`scale --replicas=0 ${object}`),
  };
}

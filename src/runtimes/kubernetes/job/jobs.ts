/** Creates and removes the Job of a run. */
import { HarnessError, messageOf } from "../../../errors.js";
import type { Environment } from "../../../host/environment.js";
import { currentOwner, isGone } from "../../../host/owner.js";
import { printable } from "../../../host/quoting.js";
import type { Leftover, RunContext, Sandbox } from "../../runtime.js";
import { checkAdmission } from "../admission.js";
import type { Inventory, InventoryEntry } from "../inventory.js";
import { Kubectl, listOf, PodLink } from "../kubectl.js";
import { controllerOf, secretManifestsOf, supportingObjectsOf } from "../manifests/objects.js";
import { CONTAINER, selectorOf, type Workload } from "../manifests/workload.js";
import { faultOf, type Pod, PodWatch, stateOf } from "../pod-watch.js";
import { sendFiles } from "../workspace/transfer.js";
import { JobSandbox } from "./sandbox.js";

/** Resolves once the gateway listens, and the sandbox's container waits for the CLI to attach. */
export async function openJob(
  kubectl: Kubectl,
  workload: Workload,
  inventory: Inventory,
  context: RunContext,
): Promise<Sandbox> {
  const { signal, notify } = context;
  if (workload.plan.main.terminal && context.virtualTerminal) {
    throw new HarnessError("unsupported", "kubectl needs a real terminal for an interactive program.", {
      fix: `Run it in the foreground. Or leave out --attach, and open a shell beside the program: ${kubectl.shellCommand("job/harness-RUN")}`,
    });
  }
  await checkAdmission(kubectl, workload, signal);
  signal.throwIfAborted();
  const entry: InventoryEntry = { kind: "job", name: workload.name, target: kubectl.target, owner: currentOwner() };
  inventory.add(entry);
  const watch = new PodWatch(kubectl, selectorOf(workload.labels));
  const remove = async (): Promise<void> => {
    watch.close();
    await removeJob(kubectl, entry, inventory).catch((error: Error) =>
      notify(`${error.message}\n\`harness prune\` tries again.`),
    );
  };
  try {
    await createJob(kubectl, workload);
    const { metadata } = await watch.until(() => watch.isRunning(CONTAINER.files), signal);
    const link = new PodLink(kubectl, metadata.name);
    await sendFiles(link, workload.plan, signal);
    await watch.until((pod) => sandboxIsWaiting(pod) && watch.isRunning(CONTAINER.keeper), signal);
    return new JobSandbox(workload, link, watch, remove, context);
  } catch (error) {
    await remove();
    throw error;
  }
}

/** A container that has ended before its program was started will never run, as under too low a memory limit. */
function sandboxIsWaiting(pod: Pod): boolean {
  const { running, terminated } = stateOf(pod, CONTAINER.sandbox);
  if (!terminated || faultOf(pod)) return running !== undefined;
  const cause = `${printable(terminated.reason ?? "Error")}, exit code ${terminated.exitCode}`;
  throw new HarnessError("sandbox-failed", `The sandbox ended before its program started: ${cause}`, {
    fix: terminated.reason === "OOMKilled" ? "Raise its memory limit." : undefined,
  });
}

/** Waits until the objects that the Job owns are gone too. Resolves to whether the Job existed. */
async function removeJob(kubectl: Kubectl, entry: InventoryEntry, inventory: Inventory): Promise<boolean> {
  const args = ["delete", `job/${entry.name}`, "--ignore-not-found", "--cascade=foreground"];
  const removed = await kubectl.run(`remove the Job ${entry.name}`, args);
  inventory.remove(entry);
  return removed !== "";
}

/** The Job comes first, so that no Secret is ever without an owner. Its pod waits for the rest. */
async function createJob(kubectl: Kubectl, workload: Workload): Promise<void> {
  const job = controllerOf(workload);
  const create = ["create", "--filename=-"];
  const uid = await kubectl.run("make the Job", [...create, "--output=jsonpath={.metadata.uid}"], JSON.stringify(job));
  const ownerReferences = [{ apiVersion: job.apiVersion, kind: job.kind, name: job.metadata.name, uid }];
  const owned = [...supportingObjectsOf(workload), ...secretManifestsOf(workload)].map((object) => ({
    ...object,
    metadata: { ...object.metadata, ownerReferences },
  }));
  // To validate a list, kubectl downloads the cluster's whole schema, and fails if that takes over 32 s.
  await kubectl.run("make the Job's settings and Secrets", [...create, "--validate=false"], listOf(owned));
}

/**
 * Removes the Jobs of runs that have died. One that cannot be removed is tried again next time: if its pod never
 * started, the cluster would keep it and its Secrets for ever.
 */
export async function pruneJobs(
  env: Environment,
  inventory: Inventory,
  notify: RunContext["notify"],
): Promise<Leftover[]> {
  const abandoned = inventory.list().filter((entry) => entry.kind === "job" && isGone(entry.owner));
  const removed = abandoned.map(async (entry): Promise<Leftover[]> => {
    const { name, target } = entry;
    try {
      return (await removeJob(new Kubectl(env, target), entry, inventory)) ? [{ kind: "job", name }] : [];
    } catch (error) {
      if (await lacksContext(env, entry)) {
        inventory.remove(entry);
        notify(
          `The Job ${name} is forgotten, since kubectl no longer has the context ${target.context}.\n` +
            `If that cluster still exists, run there: kubectl --namespace ${target.namespace} delete job ${name}`,
        );
      } else notify(`${messageOf(error)}\nThe next \`harness prune\` tries again.`);
      return [];
    }
  });
  return (await Promise.all(removed)).flat();
}

async function lacksContext(env: Environment, { target: { context } }: InventoryEntry): Promise<boolean> {
  if (context === undefined) return false;
  const { succeeded, stdout } = await new Kubectl(env).attempt(["config", "get-contexts", "--output=name"]);
  return succeeded && !stdout.split("\n").includes(context);
}

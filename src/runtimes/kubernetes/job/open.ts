import { currentOwner } from "../../../host/owner.js";
import type { RunContext, Sandbox } from "../../runtime.js";
import { checkAdmission } from "../admission.js";
import { type Kubectl, listOf } from "../kubectl.js";
import { controllerOf, secretManifestsOf, suppliesOf } from "../manifests/objects.js";
import { CONTAINER, selectorOf, type Workload } from "../manifests/workload.js";
import { PodLink } from "../pod-link.js";
import { stateOf } from "../pod-status.js";
import { PodWatch } from "../pod-watch.js";
import type { Trace, Traces } from "../traces.js";
import { sendFiles } from "../workspace/transfer.js";
import { JobSandbox } from "./sandbox.js";

/** Resolves once the gateway listens, and the sandbox waits for the word to start its program. */
export async function openJob(
  kubectl: Kubectl,
  workload: Workload,
  traces: Traces,
  context: RunContext,
): Promise<Sandbox> {
  const { signal, notify } = context;
  await checkAdmission(kubectl, workload, signal);
  signal.throwIfAborted();
  const trace: Trace = { kind: "job", name: workload.name, target: kubectl.target, owner: currentOwner() };
  traces.add(trace);
  const watch = new PodWatch(kubectl, selectorOf(workload.labels));
  const remove = async (): Promise<void> => {
    watch.close();
    await removeJob(kubectl, trace, traces).catch((error: Error) =>
      notify(`${error.message}\n\`harness prune\` tries again.`),
    );
  };
  try {
    await createJob(kubectl, workload);
    const { metadata } = await watch.until((pod) => stateOf(pod, CONTAINER.files).running, signal);
    const link = new PodLink(kubectl, metadata.name);
    await sendFiles(link, workload.plan, signal);
    await watch.until(
      (pod) => stateOf(pod, CONTAINER.sandbox).running && stateOf(pod, CONTAINER.keeper).running,
      signal,
    );
    return new JobSandbox({ workload, link, watch, remove }, context);
  } catch (error) {
    await remove();
    throw error;
  }
}

/** Resolves, to whether there was a Job, once all that it owned is gone too. */
export async function removeJob(kubectl: Kubectl, trace: Trace, traces: Traces): Promise<boolean> {
  const args = ["delete", `job/${trace.name}`, "--ignore-not-found", "--cascade=foreground"];
  const removed = await kubectl.run(`remove the Job ${trace.name}`, args);
  traces.remove(trace);
  return removed !== "";
}

/** The Job comes first, so that no Secret is ever without an owner. Its pod waits for the rest. */
async function createJob(kubectl: Kubectl, workload: Workload): Promise<void> {
  const job = controllerOf(workload);
  const create = ["create", "--filename=-"];
  const uid = await kubectl.run("make the Job", [...create, "--output=jsonpath={.metadata.uid}"], JSON.stringify(job));
  const ownerReferences = [{ apiVersion: job.apiVersion, kind: job.kind, name: job.metadata.name, uid }];
  const owned = [...suppliesOf(workload), ...secretManifestsOf(workload)].map((object) => ({
    ...object,
    metadata: { ...object.metadata, ownerReferences },
  }));
  await kubectl.run("make the Job's settings and Secrets", create, listOf(owned));
}

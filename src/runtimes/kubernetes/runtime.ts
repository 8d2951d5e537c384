import type { Environment } from "../../host/environment.js";
import { imageNotices } from "../../images/obtain.js";
import type { Plan } from "../plan.js";
import type { Manifests, Runtime } from "../runtime.js";
import { Deployments } from "./deployments.js";
import { Inventory } from "./inventory.js";
import { openJob, pruneJobs } from "./job/jobs.js";
import { Kubectl } from "./kubectl.js";
import { controllerOf, supportingObjectsOf } from "./manifests/objects.js";
import { attendedWorkload, carriedFiles, namedWorkload, secretsOf } from "./manifests/workload.js";
import { type ClusterPlan, clusterPlan, type Images, imagesFor } from "./supported.js";

/** Asks no cluster: only a plan says which. */
export async function connect(env: Environment): Promise<Runtime> {
  const inventory = new Inventory(env);
  const deployments = new Deployments(env, new Kubectl(env), inventory);
  return {
    facts: { name: "kubernetes", description: "Kubernetes", bridgesToMachine: false, rootless: false },
    async open(given, context) {
      const { kubectl, plan, images } = await prepare(given, env, context.notify);
      return openJob(kubectl, attendedWorkload(plan, images), inventory, context);
    },
    async deploy(given, context) {
      const { kubectl, plan, images } = await prepare(given, env, context.notify);
      return deployments.deploy(kubectl, namedWorkload(plan, images), context);
    },
    prune: (notify) => pruneJobs(env, inventory, notify),
    kept: deployments,
  };
}

async function prepare(
  given: Plan,
  env: Environment,
  notify: (message: string) => void,
): Promise<{ kubectl: Kubectl; plan: ClusterPlan; images: Images }> {
  const plan = clusterPlan(given);
  const images = imagesFor(plan, env);
  for (const notice of imageNotices(plan.software, env)) notify(notice);
  return { kubectl: await new Kubectl(env, plan.target).pinned(), plan, images };
}

export function render(given: Plan, env: Environment, fromSecret: Record<string, string>): Manifests {
  const plan = clusterPlan(given);
  const workload = namedWorkload(plan, imagesFor(plan, env), fromSecret);
  return {
    objects: [...supportingObjectsOf(workload), controllerOf(workload)],
    secrets: secretsOf(workload).map(({ name, values }) => ({ name, keys: Object.keys(values) })),
    files: carriedFiles(workload),
  };
}

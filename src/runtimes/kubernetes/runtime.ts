import type { Environment } from "../../host/environment.js";
import { imageNotices } from "../../images/obtain.js";
import type { Runtime } from "../runtime.js";
import { Deployments } from "./deployments.js";
import { openJob, pruneJobs } from "./job/jobs.js";
import { Kubectl } from "./kubectl.js";
import { attendedWorkload, namedWorkload } from "./manifests/workload.js";
import { clusterPlan, imagesFor } from "./supported.js";
import { Traces } from "./traces.js";

/** Asks no cluster: only a plan says which. */
export async function connect(env: Environment): Promise<Runtime> {
  const traces = new Traces(env);
  const deployments = new Deployments(env, new Kubectl(env), traces);
  return {
    facts: { name: "kubernetes", description: "Kubernetes", bridgesToMachine: false, rootless: false },
    async open(given, context) {
      const plan = clusterPlan(given);
      const images = imagesFor(plan, env);
      for (const notice of imageNotices(plan.software, env)) context.notify(notice);
      const kubectl = await new Kubectl(env, plan.target).pinned();
      return plan.restart === "always"
        ? deployments.open(kubectl, namedWorkload(plan, images), context)
        : openJob(kubectl, attendedWorkload(plan, images), traces, context);
    },
    prune: (notify) => pruneJobs(env, traces, notify),
    kept: deployments,
  };
}

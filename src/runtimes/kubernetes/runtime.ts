import type { Environment } from "../../host/environment.js";
import { isGone } from "../../host/owner.js";
import type { Leftover, Runtime } from "../runtime.js";
import { Deployments } from "./deployments.js";
import { openJob, removeJob } from "./job/open.js";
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
      const kubectl = await new Kubectl(env, plan.target).pinned();
      return plan.restart === "always"
        ? deployments.open(kubectl, namedWorkload(plan, images), context)
        : openJob(kubectl, attendedWorkload(plan, images), traces, context);
    },
    prune: () => pruneJobs(env, traces),
    kept: deployments,
  };
}

async function pruneJobs(env: Environment, traces: Traces): Promise<Leftover[]> {
  const abandoned = traces.list().filter((trace) => trace.kind === "job" && isGone(trace.owner));
  const removed = abandoned.map(async (trace): Promise<Leftover[]> => {
    try {
      return (await removeJob(new Kubectl(env, trace.target), trace, traces))
        ? [{ kind: "job", name: trace.name }]
        : [];
    } catch {
      // A cluster that is gone for good must not keep the rest from being pruned.
      traces.remove(trace);
      return [];
    }
  });
  return (await Promise.all(removed)).flat();
}

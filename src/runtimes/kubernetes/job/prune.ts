import { messageOf } from "../../../errors.js";
import type { Environment } from "../../../host/environment.js";
import { isGone } from "../../../host/owner.js";
import type { Leftover, RunContext } from "../../runtime.js";
import { Kubectl } from "../kubectl.js";
import type { Trace, Traces } from "../traces.js";
import { removeJob } from "./open.js";

/** A Job whose pod never starts has no time limit and holds Secrets, so one that will not go is remembered. */
export async function pruneJobs(env: Environment, traces: Traces, notify: RunContext["notify"]): Promise<Leftover[]> {
  const abandoned = traces.list().filter((trace) => trace.kind === "job" && isGone(trace.owner));
  const removed = abandoned.map(async (trace): Promise<Leftover[]> => {
    const { name, target } = trace;
    try {
      return (await removeJob(new Kubectl(env, target), trace, traces)) ? [{ kind: "job", name }] : [];
    } catch (error) {
      if (await lacksContext(env, trace)) {
        traces.remove(trace);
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

async function lacksContext(env: Environment, { target: { context } }: Trace): Promise<boolean> {
  if (context === undefined) return false;
  const { succeeded, stdout } = await new Kubectl(env).attempt(["config", "get-contexts", "--output=name"]);
  return succeeded && !stdout.split("\n").includes(context);
}

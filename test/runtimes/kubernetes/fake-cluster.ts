import { applyWorkflow } from "../../../dist/index.js";
import { Machine } from "../../support/machine.js";
import { workflow } from "../../workflow/files.js";
import { fakeKubectl } from "./fake-kubectl.js";

/** A line of shell that prints a running pod, whose sandbox has `state`. */
export function printPod(state: object = { running: {} }): string {
  const others = ["files", "keeper"].map((name) => ({ name, state: { running: {} } }));
  const status = { phase: "Running", containerStatuses: [{ name: "sandbox", state }, ...others] };
  return `echo '${JSON.stringify({ metadata: { name: "pod" }, status })}'`;
}

/** Runs a Job whose program is a line of shell. `watch` prints the pod's states. */
export function runInCluster(program: string, streams, { watch = printPod(), sandbox = {} } = {}) {
  const { env } = fakeKubectl(`case "$*" in
    *"config view"*) echo {} ;;
    version*) echo '{"serverVersion": {"major": "1", "minor": "30"}}' ;;
    *"get pods"*) ${watch}; sleep 600 ;;
    attach*=sandbox*) read -r mark; echo; (${program}); code=$?
      printf %s%03d "$mark" $code; printf %s%03d "$mark" $code >&2; sleep 600 ;;
    exec*=gateway*) echo '{"seq": 0}' ;;
    exec*=keeper*) read -r mark; tar -c -T /dev/null; printf %s000 "$mark" ;;
    *) cat >/dev/null ;;
  esac`);
  const spec = {
    command: "true",
    sandbox: { runtime: "kubernetes", image: "any", ...sandbox },
    egress: { allow: ["allowed.test"] },
  };
  const machine = new Machine({
    files: { "harness.yaml": workflow(spec) },
    env: { ...env, HARNESS_POD_IMAGE: "pod" },
  });
  return applyWorkflow("harness.yaml", { cwd: machine.workspace, env: machine.env, ...streams });
}

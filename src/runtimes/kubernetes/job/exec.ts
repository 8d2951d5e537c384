/** Runs a further program in a Job's sandbox, through `kubectl exec`. */
import { EXIT_KILLED, HarnessError, invalidInput } from "../../../errors.js";
import { printable, shellWord } from "../../../host/quoting.js";
import { readPid } from "../../guest-scripts.js";
import type { Program } from "../../plan.js";
import type { ProgramIo, RunningProgram } from "../../runtime.js";
import { kubectlFailure } from "../kubectl.js";
import { accessVariables, trustInJava } from "../manifests/containers.js";
import { BUSYBOX, EXEC, signallingExec } from "../manifests/scripts.js";
import { CONTAINER } from "../manifests/workload.js";
import type { ClusterPlan } from "../supported.js";
import { connectionLost, connectStreams, type JobPod, signalInSandbox } from "./program.js";

export async function execProgram(
  pod: JobPod,
  plan: ClusterPlan,
  program: Program,
  io: ProgramIo,
): Promise<RunningProgram> {
  const { link, watch } = pod;
  if (program.terminal) {
    const message =
      "harness cannot give a further program in a pod a terminal. Pipe its input or output, or use kubectl.";
    throw new HarnessError("unsupported", message, { fix: link.kubectl.shellCommand(link.pod) });
  }
  const request = {
    action: "run a program in the sandbox",
    args: link.exec(CONTAINER.sandbox, [BUSYBOX, "sh", "-c", EXEC], "--stdin"),
    preamble: `${Buffer.from(setupScript(plan, program)).toString("base64")}\n`,
    readGreeting: readPid,
  };
  const { greeting: pid, exitCode, call } = await connectStreams(pod, request, program, io);
  let hasEnded = false;
  const exited = exitCode
    .then(async (code) => {
      if (code !== undefined) return code;
      // When the main program ends, every process of the sandbox is killed, including the wrapper that prints the code.
      await call.ended;
      if (pod.signal.aborted || call.child.exitCode === EXIT_KILLED) return EXIT_KILLED;
      throw watch.fault ?? connectionLost();
    })
    .finally(() => {
      hasEnded = true;
    });
  return {
    exited,
    async signal(name) {
      const failure = hasEnded ? undefined : await signalInSandbox(pod, signallingExec(pid, name));
      if (failure && !hasEnded) throw kubectlFailure("signal the program", failure);
    },
  };
}

/**
 * Sets the folder, the arguments, and the variables that differ from the container's. It is sent on stdin, because
 * kubectl's arguments are visible to other users and reach the API server's audit log.
 */
function setupScript(plan: ClusterPlan, { argv, env, cwd }: Program): string {
  const fixed = accessVariables(plan);
  const changed = Object.keys({ ...plan.main.env, ...env }).filter(
    (name) => env[name] !== plan.main.env[name] && !Object.hasOwn(fixed, name),
  );
  const variables = changed.map((name) => {
    if (!/^[A-Za-z_]\w*$/.test(name)) {
      throw invalidInput(`A further program in a pod cannot change the variable "${printable(name)}".`, "Rename it.");
    }
    const value = env[name];
    return value === undefined ? `unset ${name}` : `export ${name}=${shellWord(value)}`;
  });
  return [
    `cd ${shellWord(cwd)} || exit 125`,
    ...variables,
    `${trustInJava(plan)}set -- ${argv.map(shellWord).join(" ")}`,
  ].join("\n");
}

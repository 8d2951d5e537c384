import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { EXIT_FAILURE, HarnessError } from "../../../errors.js";
import { deliver } from "../../../host/outlet.js";
import { pipeInput } from "../../../host/pipe-input.js";
import type { Program } from "../../plan.js";
import type { ProgramIo, RunningProgram } from "../../runtime.js";
import { terminalSize } from "../../terminal.js";
import { type CallResult, CHECK_CONNECTION, kubectlFailure, type PodLink } from "../kubectl.js";
import { signalling } from "../manifests/scripts.js";
import { CONTAINER } from "../manifests/workload.js";
import { type PodWatch, stateOf } from "../pod-watch.js";
import { newMark, UntilMark } from "../until-mark.js";

/** How long the pod's status may lag behind the end of its program. */
const STATUS_MS = 60_000;
const SIGNAL_TIMEOUT_MS = 15_000;
/** The pause after each failed SIGKILL. `kubectl exec` may report failure for a kill that ended its own container. */
const KILL_PAUSES_MS = [1000, 2000, 3000];

type Attached = Pick<RunningProgram, "exited">;

/** What a program needs of its Job's pod. */
export interface JobPod {
  link: PodLink;
  watch: PodWatch;
  /** Ends the kubectl process that carries the program's streams. */
  signal: AbortSignal;
  /** Fails the run, even one that is being stopped. */
  fail(fault: HarnessError): void;
}

export async function startProgram(pod: JobPod, program: Program, io: ProgramIo): Promise<RunningProgram> {
  const { exited } = program.terminal ? attachTerminal(pod, io) : await attachStreams(pod, program, io);
  return {
    exited,
    async signal(name) {
      if (name === "SIGKILL") await killOrFail(pod, exited);
      else await signalProgram(pod, name);
    },
  };
}

/** Tries once. Resolves to kubectl's result if that failed. */
export async function signalProgram({ link, watch }: JobPod, name: NodeJS.Signals): Promise<CallResult | undefined> {
  if (!watch.isRunning(CONTAINER.sandbox)) return undefined;
  const result = await link.kubectl.attempt(link.exec(CONTAINER.sandbox, signalling(name)), "", SIGNAL_TIMEOUT_MS);
  return result.succeeded ? undefined : result;
}

/** Time limits and budgets depend on the kill. If it fails, so does the run, and removing the Job ends the program. */
async function killOrFail(pod: JobPod, exited: Promise<unknown>): Promise<void> {
  let failure: CallResult | undefined;
  for (const pause of KILL_PAUSES_MS) {
    failure = await signalProgram(pod, "SIGKILL");
    if (!failure) return;
    const isOver = await Promise.race([exited.then(() => true), sleep(pause, false, { signal: pod.signal })]).catch(
      () => true,
    );
    if (isOver || !pod.watch.isRunning(CONTAINER.sandbox)) return;
  }
  if (failure) pod.fail(kubectlFailure("stop the program", failure));
}

/** `kubectl attach` exits with 0 whatever the program did, so the code comes from the pod's status. */
async function exitCodeOf(watch: PodWatch): Promise<number> {
  const timeout = AbortSignal.timeout(STATUS_MS);
  try {
    const pod = await watch.until((seen) => stateOf(seen, CONTAINER.sandbox).terminated, timeout);
    if (watch.fault) throw watch.fault;
    return stateOf(pod, CONTAINER.sandbox).terminated?.exitCode ?? EXIT_FAILURE;
  } catch (error) {
    throw timeout.aborted ? connectionLost() : error;
  }
}

function connectionLost(): HarnessError {
  return new HarnessError("sandbox-failed", "The connection to the sandbox was lost.", { fix: CHECK_CONNECTION });
}

async function attachStreams({ link, watch, signal }: JobPod, program: Program, io: ProgramIo): Promise<Attached> {
  const mark = newMark();
  const [stdout, stderr] = [new UntilMark(mark), new UntilMark(mark)];
  const { child, ended } = link.kubectl.start(link.attach(CONTAINER.sandbox), signal);
  child.stderr.pipe(stderr);
  child.stdin.write(`${mark}\n`);
  await once(child.stdout, "readable");
  if (child.stdout.read(1) === null) throw kubectlFailure("attach to the sandbox", await ended);
  child.stdout.pipe(stdout);
  if (program.stdin && io.stdin) pipeInput(io.stdin, child.stdin);
  else child.stdin.end();
  const exited = Promise.all([deliver(stdout, io.stdout), deliver(stderr, io.stderr)]).then(() => {
    io.stdin?.unpipe(child.stdin);
    // Deleting the pod ends the program too. Report the deletion, not the exit code that it caused.
    if (watch.fault) throw watch.fault;
    if (stdout.exitCode !== undefined && stderr.exitCode === undefined) throw connectionLost();
    return stdout.exitCode ?? exitCodeOf(watch);
  });
  return { exited };
}

function attachTerminal({ link, watch, signal }: JobPod, io: ProgramIo): Attached {
  if (!terminalSize(io.stdout)) {
    throw new HarnessError("unsupported", "This terminal has no size.", { fix: "Give it one: stty rows 24 cols 80." });
  }
  const detached = link.kubectl.takeTerminal(link.attach(CONTAINER.sandbox, "--tty"), signal);
  return { exited: detached.then(() => exitCodeOf(watch)) };
}

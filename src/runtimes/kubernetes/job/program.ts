import { once } from "node:events";
import type { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { EXIT_FAILURE, HarnessError } from "../../../errors.js";
import { deliver, pipeInput } from "../../../host/streams.js";
import type { Program } from "../../plan.js";
import type { ProgramIo, RunningProgram } from "../../runtime.js";
import { terminalSize } from "../../terminal.js";
import {
  CALL_TIMEOUT_MS,
  type Call,
  type CallResult,
  CHECK_CONNECTION,
  kubectlFailure,
  type PodLink,
} from "../kubectl.js";
import { READ_OOM_KILLS, signalling } from "../manifests/scripts.js";
import { CONTAINER } from "../manifests/workload.js";
import { type Pod, type PodWatch, stateOf, type Termination } from "../pod-watch.js";
import { newMark, UntilMark } from "../until-mark.js";

/** How long the pod's status may lag behind the end of its program. */
const STATUS_MS = 60_000;
const OOM_STATUS_MS = 5000;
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

/** How to reach a wrapper script in the sandbox that reads a mark, greets, and runs a program. */
interface StreamRequest<Greeting> {
  /** Completes the error's "Cannot ...". */
  action: string;
  args: string[];
  /** Sent after the mark, before the program's input. */
  preamble?: string;
  /** Resolves to undefined if the output does not start with the greeting. */
  readGreeting(output: Readable): Promise<Greeting | undefined>;
}

export async function startProgram(pod: JobPod, program: Program, io: ProgramIo): Promise<RunningProgram> {
  const { exited } = program.terminal ? attachTerminal(pod, io) : await attachStreams(pod, program, io);
  return {
    exited,
    async signal(name) {
      if (name === "SIGKILL") await killOrFail(pod, exited);
      else await signalInSandbox(pod, signalling(name));
    },
  };
}

/** Runs a command that sends a signal, once. Resolves to kubectl's result if that failed. */
export async function signalInSandbox({ link, watch }: JobPod, command: string[]): Promise<CallResult | undefined> {
  if (!watch.isRunning(CONTAINER.sandbox)) return undefined;
  const result = await link.kubectl.attempt(link.exec(CONTAINER.sandbox, command), "", SIGNAL_TIMEOUT_MS);
  return result.succeeded ? undefined : result;
}

/** Time limits and budgets depend on the kill. If it fails, so does the run, and removing the Job ends the program. */
async function killOrFail(pod: JobPod, exited: Promise<unknown>): Promise<void> {
  let failure: CallResult | undefined;
  for (const pause of KILL_PAUSES_MS) {
    failure = await signalInSandbox(pod, signalling("SIGKILL"));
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

/**
 * On cgroup v2 the kernel kills the whole container, and its status says OOMKilled. On v1, or with the kubelet's
 * singleProcessOOMKill, the container outlives the victim and has no such status, so its cgroup's counter is read.
 */
export async function wasOomKilled({ link, watch }: JobPod): Promise<boolean> {
  if (watch.isRunning(CONTAINER.sandbox)) {
    const { stdout } = await link.kubectl.attempt(link.exec(CONTAINER.sandbox, READ_OOM_KILLS), "", SIGNAL_TIMEOUT_MS);
    const [, kills] = /^oom_kill (\d+)$/m.exec(stdout) ?? [];
    if (kills) return kills !== "0";
  }
  const terminated = (pod: Pod): Termination | undefined => stateOf(pod, CONTAINER.sandbox).terminated;
  const pod = await watch.until(terminated, AbortSignal.timeout(OOM_STATUS_MS)).catch(() => undefined);
  return pod !== undefined && terminated(pod)?.reason === "OOMKilled";
}

export function connectionLost(): HarnessError {
  return new HarnessError("sandbox-failed", "The connection to the sandbox was lost.", { fix: CHECK_CONNECTION });
}

async function attachStreams(pod: JobPod, program: Program, io: ProgramIo): Promise<Attached> {
  const request = {
    action: "attach to the sandbox",
    args: pod.link.attach(CONTAINER.sandbox),
    readGreeting: async (output: Readable) => once(output, "readable").then(() => output.read(1) ?? undefined),
  };
  const { exitCode } = await connectStreams(pod, request, program, io);
  return { exited: exitCode.then((code) => code ?? exitCodeOf(pod.watch)) };
}

/** Resolves once the wrapper has greeted. `exitCode` is undefined if the streams ended without the mark. */
export async function connectStreams<Greeting>(
  { link, watch, signal }: JobPod,
  { action, args, preamble = "", readGreeting }: StreamRequest<Greeting>,
  program: Program,
  io: ProgramIo,
): Promise<{ greeting: Greeting; exitCode: Promise<number | undefined>; call: Call }> {
  const mark = newMark();
  const [stdout, stderr] = [new UntilMark(mark), new UntilMark(mark)];
  const disconnect = new AbortController();
  const call = link.kubectl.start(args, AbortSignal.any([signal, disconnect.signal]));
  const { child } = call;
  pipeInput(child.stderr, stderr);
  child.stdin.write(`${mark}\n${preamble}`);
  const deadline = setTimeout(() => disconnect.abort(), CALL_TIMEOUT_MS);
  const greeting = await readGreeting(child.stdout);
  if (greeting === undefined) {
    child.stdout.resume();
    const result = await call.ended.finally(() => clearTimeout(deadline));
    throw kubectlFailure(action, { ...result, timedOutMs: disconnect.signal.aborted ? CALL_TIMEOUT_MS : undefined });
  }
  clearTimeout(deadline);
  child.stdout.pipe(stdout);
  if (program.stdin && io.stdin) pipeInput(io.stdin, child.stdin);
  else child.stdin.end();
  const exitCode = Promise.all([deliver(stdout, io.stdout), deliver(stderr, io.stderr)]).then(() => {
    io.stdin?.unpipe(child.stdin);
    if (stdout.exitCode !== undefined) disconnect.abort();
    // Deleting the pod ends the program too. Report the deletion, not the exit code that it caused.
    if (watch.fault) throw watch.fault;
    if (stdout.exitCode !== undefined && stderr.exitCode === undefined) throw connectionLost();
    return stdout.exitCode;
  });
  return { greeting, exitCode, call };
}

function attachTerminal({ link, watch, signal }: JobPod, io: ProgramIo): Attached {
  if (!terminalSize(io.stdout)) {
    throw new HarnessError("unsupported", "This terminal has no size.", { fix: "Give it one: stty rows 24 cols 80." });
  }
  const detached = link.kubectl.takeTerminal(link.attach(CONTAINER.sandbox, "--tty"), signal);
  return { exited: detached.then(() => exitCodeOf(watch)) };
}

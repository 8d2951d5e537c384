import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { EXIT_FAILURE, HarnessError } from "../../../errors.js";
import { deliver } from "../../../host/outlet.js";
import { pipeInput } from "../../../host/pipe-input.js";
import type { Program } from "../../plan.js";
import type { ProgramIo, RunningProgram } from "../../runtime.js";
import { terminalSize } from "../../terminal.js";
import { type CallResult, kubectlFailure } from "../kubectl.js";
import { signalling } from "../manifests/scripts.js";
import { CONTAINER } from "../manifests/workload.js";
import type { PodLink } from "../pod-link.js";
import { stateOf } from "../pod-status.js";
import type { PodWatch } from "../pod-watch.js";
import { newMark, UntilMark } from "../until-mark.js";

/** How long the pod's status may lag behind the end of its program. */
const STATUS_MS = 60_000;
const SIGNAL_TIMEOUT_MS = 15_000;
/** After each failed SIGKILL. One that works may fail too, as the container ends under it. */
const KILL_PAUSES_MS = [1000, 2000, 3000];

type Attached = Pick<RunningProgram, "exited">;

export interface Site {
  link: PodLink;
  watch: PodWatch;
  /** Lets go of the program's streams. */
  signal: AbortSignal;
  /** Fails the run, even one that is being stopped. */
  fail(fault: HarnessError): void;
}

export async function startProgram(site: Site, program: Program, io: ProgramIo): Promise<RunningProgram> {
  const { exited } = program.terminal ? attachTerminal(site, io) : await attachStreams(site, program, io);
  let hasEnded = false;
  const end = (): void => {
    hasEnded = true;
  };
  exited.then(end, end);
  return {
    exited,
    async signal(name) {
      if (name === "SIGKILL") await killOrFail(site, () => hasEnded);
      else await signalProgram(site, name);
    },
  };
}

/** Tries once, and resolves to the call if it failed. */
export async function signalProgram({ link, watch }: Site, name: NodeJS.Signals): Promise<CallResult | undefined> {
  if (!mayBeRunning(watch)) return undefined;
  const result = await link.kubectl.attempt(link.exec(CONTAINER.sandbox, signalling(name)), "", SIGNAL_TIMEOUT_MS);
  return result.succeeded ? undefined : result;
}

/** Time limits and budgets rest on this. A run that fails removes its Job, which needs no way into the pod. */
async function killOrFail(site: Site, hasEnded: () => boolean): Promise<void> {
  let failure: CallResult | undefined;
  for (const pause of KILL_PAUSES_MS) {
    failure = await signalProgram(site, "SIGKILL");
    if (!failure) return;
    await sleep(pause, undefined, { signal: site.signal }).catch(() => {});
    if (hasEnded() || site.signal.aborted || !mayBeRunning(site.watch)) return;
  }
  if (failure) site.fail(kubectlFailure("stop the program", failure));
}

function mayBeRunning({ pod }: PodWatch): boolean {
  return !pod || stateOf(pod, CONTAINER.sandbox).running !== undefined;
}

/** `kubectl attach` succeeds whatever the container returns. */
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
  return new HarnessError("sandbox-failed", "The connection to the sandbox was lost.", {
    fix: "Check your connection to the cluster, and its health.",
  });
}

async function attachStreams({ link, watch, signal }: Site, program: Program, io: ProgramIo): Promise<Attached> {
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
    // A pod that is being deleted ends its program too, and that is no exit of the program's own.
    if (watch.fault) throw watch.fault;
    if (stdout.exitCode !== undefined && stderr.exitCode === undefined) throw connectionLost();
    return stdout.exitCode ?? exitCodeOf(watch);
  });
  return { exited };
}

function attachTerminal({ link, watch, signal }: Site, io: ProgramIo): Attached {
  if (!terminalSize(io.stdout)) {
    throw new HarnessError("unsupported", "This terminal has no size.", { fix: "Give it one: stty rows 24 cols 80." });
  }
  const detached = link.kubectl.takeTerminal(link.attach(CONTAINER.sandbox, "--tty"), signal);
  return { exited: detached.then(() => exitCodeOf(watch)) };
}

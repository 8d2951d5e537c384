/** Ties a run to this process: its streams, its signals and its exit code. */
import { once } from "node:events";
import type { Readable } from "node:stream";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { EXIT_FAILURE } from "../errors.js";
import type { HostOptions } from "../run/options.js";
import type { Run } from "../run/run.js";
import { notify, print } from "./output.js";

const FORWARDED: readonly NodeJS.Signals[] = ["SIGINT", "SIGTERM", "SIGQUIT", "SIGUSR1", "SIGUSR2"];
/** As with `docker run`, a user who insists is obeyed even if the program ignores the signal. */
const INTERRUPTS_BEFORE_KILL = 3;
/** How long clean-up may then take, before harness leaves it to the next run. */
const PATIENCE_MS = 15_000;
/** For output that is still on its way, once the run is over. */
const LINGER_MS = 1000;
const SIGNAL_DELIVERY_MS = 20;

type TerminalStream = NodeJS.WriteStream & { _handle: { setBlocking(blocking: boolean): void } };

/** `stdin` is what the program reads. When that is not the terminal, the terminal is free for questions. */
export function processOptions(stdin: Readable | undefined): HostOptions {
  const ownsTerminal = stdin === process.stdin && process.stdin.isTTY === true;
  const canAsk = !ownsTerminal && process.stderr.isTTY;
  return {
    stdin,
    stdout: process.stdout,
    stderr: process.stderr,
    terminal: ownsTerminal && process.stdout.isTTY === true,
    waitForRemoval: false,
    ownsProcess: true,
    onNotice: notify,
    onSuspend: suspend,
    ask: canAsk ? async (question, signal) => (await import("./ask.js")).askOnTerminal(question, signal) : undefined,
    approve: canAsk ? async (call, signal) => (await import("./ask.js")).approveOnTerminal(call, signal) : undefined,
  };
}

/** Stops this job, as Ctrl-Z would if the terminal were not lent to the program. It returns after `fg`. */
async function suspend(): Promise<void> {
  let isAskedToEnd = false;
  const note = (): void => {
    isAskedToEnd = true;
  };
  process.on("SIGTERM", note).kill(0, "SIGTSTP");
  // `kill %1` continues the job in the background, where taking the terminal would stop it again before it could end.
  await sleep(SIGNAL_DELIVERY_MS);
  await nextTurn();
  process.off("SIGTERM", note);
  if (!isAskedToEnd) return;
  // So would Node's own reset of the terminal at exit, which dying of the signal skips.
  const die = (): unknown => process.removeAllListeners("SIGTERM").kill(process.pid, "SIGTERM");
  await once(process.once("exit", die), "SIGCONT");
  process.off("exit", die);
}

/** Stays with a run until it ends, or for a detached one until it has started. */
export async function attend(run: Run, { quiet }: { quiet?: boolean }): Promise<void> {
  // Node would block in a write to a terminal that has stalled, and then heed neither a time limit nor a signal.
  for (const output of [process.stdout, process.stderr] as unknown as TerminalStream[])
    if (output.isTTY) output._handle.setBlocking(false);
  const stopForwarding = forwardSignals((name) => run.signal(name));
  // The user can no longer press Ctrl-C, so a program that ignores SIGHUP is cancelled.
  const hangUp = (): void => {
    run.signal("SIGHUP");
    setTimeout(() => run.cancel(), 2000).unref();
  };
  process.on("SIGHUP", hangUp);
  try {
    if ((await run.started()) && run.detached) return announce(run);
    const { exitCode, status } = await run.result;
    process.exitCode = exitCode;
    // A question to an engine that never answers, or output that nobody reads, would keep this process alive.
    if (status === "cancelled" || status === "timed_out") setTimeout(() => process.exit(), LINGER_MS).unref();
  } finally {
    stopForwarding();
    releaseStdin();
    const summary = quiet ? "" : run.summary();
    if (summary) notify(summary);
  }
}

/** Returns the function that gives the signals their usual meaning again. */
export function forwardSignals(send: (name: NodeJS.Signals) => void): () => void {
  let interrupts = 0;
  const forward = (name: NodeJS.Signals): void => {
    const insists = name === "SIGINT" && ++interrupts >= INTERRUPTS_BEFORE_KILL;
    send(insists ? "SIGKILL" : name);
    if (insists) setTimeout(giveUp, PATIENCE_MS).unref();
  };
  for (const name of FORWARDED) process.on(name, forward);
  return () => FORWARDED.forEach((name) => void process.off(name, forward));
}

/** An input that is still open would keep this process alive. Closing a terminal would stop a job in the background. */
export function releaseStdin(): void {
  if (process.stdin.isTTY) process.stdin.pause().unref();
  else process.stdin.destroy();
}

function announce({ id }: Run): void {
  print(id);
  if (process.stdout.isTTY)
    notify(`To join it: harness attach ${id}. Ctrl-\\ leaves again. See also logs, exec, wait and stop.`);
}

function giveUp(): never {
  notify("The sandbox did not end in time. The next run, or `harness prune`, removes what is left.");
  process.exit(EXIT_FAILURE);
}

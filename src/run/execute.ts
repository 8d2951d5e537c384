import type { AgentPlan } from "../agents/plan.js";
import type { AgentWatch } from "../agents/watch.js";
import { EXIT_FAILURE, EXIT_LIMIT, HarnessError } from "../errors.js";
import type { ProgramIo } from "../runtimes/runtime.js";
import type { Enclosure } from "./enclosure.js";
import type { Journal } from "./journal.js";
import { stopWhenClosed } from "./lost-streams.js";
import type { SettledOptions } from "./options.js";
import type { Stopper } from "./stopper.js";

export interface Execution {
  enclosure: Enclosure;
  journal: Journal;
  stopper: Stopper;
  options: SettledOptions;
}

/** Set-up's output goes to stderr, because stdout belongs to the main program. */
export async function runSetup({ enclosure, stopper, options }: Execution, rules: string[]): Promise<void> {
  await enclosure.rules.beginSetup(rules);
  const io = { stdout: options.stderr, stderr: options.stderr };
  const exitCode = await stopper.attend(() => enclosure.sandbox.start("setup", io), enclosure.failed);
  await enclosure.rules.endSetup();
  if (stopper.signalled) stopper.end({ status: "cancelled", exitCode: exitCode || EXIT_FAILURE });
  if (exitCode === 0 && !stopper.stop) return;
  throw new HarnessError("setup-failed", `The set-up command failed with exit code ${exitCode}.`, {
    fix: "If it was refused a host, add that host to --setup-egress.",
  });
}

export async function watchAgent({ journal, stopper, options }: Execution, agent: AgentPlan): Promise<AgentWatch> {
  const { AgentWatch } = await import("../agents/watch.js");
  const watch = new AgentWatch(agent, ioOf(options), { notify: options.onNotice, onEvent: options.onEvent });
  journal.onRecord((record) => record.type === "decision" && watch.decided(record));
  void watch.stopped.then((stop) => stopper.end({ ...stop, status: "failed" }, "SIGKILL"));
  return watch;
}

export async function runMain({ enclosure, stopper, options }: Execution, watch?: AgentWatch): Promise<number> {
  const running = stopper.attend(() => enclosure.sandbox.start("main", watch?.io ?? ioOf(options)), enclosure.failed);
  if (!watch) return running;
  const exitCode = await running.catch(async (error: unknown) => {
    await watch.finish(EXIT_FAILURE);
    throw error;
  });
  return watch.finish(exitCode);
}

function ioOf({ stdin, stdout, stderr }: SettledOptions): ProgramIo {
  return { stdin, stdout, stderr };
}

/** Stops the run at its time limit, or when nobody reads its output any more. Returns the function that disarms it. */
export function armStops({ stopper, options }: Execution, timeoutMs: number | undefined): () => void {
  const message = `The run reached its time limit of ${Number(timeoutMs) / 1000} s.`;
  const timer =
    timeoutMs && setTimeout(() => stopper.end({ status: "timed_out", exitCode: EXIT_LIMIT, message }), timeoutMs);
  const releaseOutput = stopWhenClosed(options.stdout, stopper);
  return () => {
    clearTimeout(timer);
    releaseOutput();
  };
}

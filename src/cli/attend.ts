/** Ties a run to this process: its streams, its signals and its exit code. */
import type { Readable } from "node:stream";
import { EXIT_FAILURE } from "../errors.js";
import type { RunOptions } from "../run/options.js";
import type { Run } from "../run/run.js";
import { notify } from "./output.js";

const FORWARDED: readonly NodeJS.Signals[] = ["SIGINT", "SIGTERM", "SIGQUIT", "SIGUSR1", "SIGUSR2"];
/** As with `docker run`, a user who insists is obeyed even if the program ignores the signal. */
const INTERRUPTS_BEFORE_KILL = 3;
/** How long clean-up may then take, before harness leaves it to the next run. */
const PATIENCE_MS = 15_000;
/** For output that is still on its way, once the run is over. */
const LINGER_MS = 1000;

/** `stdin` is what the program reads. When that is not the terminal, the terminal is free for questions. */
export function processOptions(stdin: Readable | undefined): RunOptions {
  const ownsTerminal = stdin === process.stdin && process.stdin.isTTY === true;
  const canAsk = !ownsTerminal && process.stderr.isTTY;
  return {
    stdin,
    stdout: process.stdout,
    stderr: process.stderr,
    terminal: ownsTerminal && process.stdout.isTTY === true,
    waitForRemoval: false,
    onNotice: notify,
    ask: canAsk ? async (question, signal) => (await import("./ask.js")).askOnTerminal(question, signal) : undefined,
  };
}

export async function attend(run: Run, { quiet }: { quiet?: boolean }): Promise<void> {
  let interrupts = 0;
  for (const name of FORWARDED) {
    process.on(name, () => {
      if (name !== "SIGINT" || ++interrupts < INTERRUPTS_BEFORE_KILL) return run.signal(name);
      run.signal("SIGKILL");
      setTimeout(giveUp, PATIENCE_MS).unref();
    });
  }
  // The terminal is gone, so nobody is left to insist.
  process.on("SIGHUP", () => {
    run.signal("SIGHUP");
    setTimeout(() => run.cancel(), 2000).unref();
  });
  try {
    const { exitCode, status } = await run.result;
    process.exitCode = exitCode;
    // A question to an engine that never answers would keep this process alive.
    if (status === "cancelled") setTimeout(() => process.exit(), LINGER_MS).unref();
  } finally {
    // An input that is still open would keep this process alive.
    process.stdin.destroy();
    const summary = quiet ? "" : run.summary();
    if (summary) notify(summary);
  }
}

function giveUp(): never {
  notify("The sandbox did not end in time. The next run, or `harness prune`, removes what is left.");
  process.exit(EXIT_FAILURE);
}

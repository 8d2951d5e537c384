/**
 * Pauses the sandbox's processes with SIGSTOP, which needs no cgroup. A shell that saw its job stop would take the
 * terminal away from it, so parents are stopped before their children and continued after them.
 */
import { isStopped, listProcesses, type Process, readProcess, signalProcess, untilStopped } from "./processes.js";

/** Each round stops one generation. The limit is for a program that keeps forking and exiting. */
const MAX_ROUNDS = 50;
/** A process in uninterruptible sleep does not stop until it wakes. */
const MAX_WAIT_MS = 250;

export class Freezer {
  /** Parents first. A process that was stopped already is not here, and stays stopped. */
  #frozen: Process[] = [];

  async freeze(): Promise<void> {
    const seen = new Set<number>();
    for (let round = 0; round < MAX_ROUNDS; round++) {
      const running = programProcesses().filter((one) => !isStopped(one) && !seen.has(one.pid));
      if (running.length === 0) break;
      const pids = new Set(running.map(({ pid }) => pid));
      const eldest = running.filter(({ parent }) => !pids.has(parent));
      for (const { pid } of eldest) {
        seen.add(pid);
        signalProcess(pid, "SIGSTOP");
      }
      this.#frozen.push(...eldest);
      await untilStopped(eldest, MAX_WAIT_MS);
    }
  }

  /** Continues every frozen process, or those of them that are `among` the given ones. */
  thaw(among: Process[] = this.#frozen): void {
    const pids = new Set(among.map(({ pid }) => pid));
    for (const { pid } of this.#frozen.toReversed()) if (pids.has(pid)) signalProcess(pid, "SIGCONT");
    this.#frozen = this.#frozen.filter(({ pid }) => !pids.has(pid));
  }
}

/**
 * All but the starter, its helpers, and the bubblewrap that watches each command from outside. `script` and its child
 * are left out too: `script` stops itself when it hears that its child has stopped, which may be after the thaw.
 */
function programProcesses(): Process[] {
  const all = listProcesses();
  const own = readProcess(process.pid)?.session;
  const scripts = all.filter(({ name }) => name === "script").map(({ pid }) => pid);
  return all
    .filter(({ session, parent }) => session !== own && parent !== process.pid)
    .filter(({ pid, parent }) => !scripts.includes(pid) && !scripts.includes(parent));
}

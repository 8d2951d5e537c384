/** Job control. A program runs under an init, which makes it the leader of a process group and passes signals on to it. */
import { setTimeout as sleep } from "node:timers/promises";
import type { HelperShell } from "./helper-shell.js";

const QUICKEST_CHECK_MS = 100;
const SLOWEST_CHECK_MS = 1000;
/** Output travels on another connection, so the last of it may arrive after the news of the stop. */
const LAST_OUTPUT_MS = 30;
const CTRL_Z = 0x1a;

/** A stopped program acts on these only once it is continued. */
export const ENDING_SIGNALS: NodeJS.Signals[] = ["SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM"];

export class Job {
  #leader: number | undefined;

  /** `mark` is a variable of an exec's init. Without it, this is the container's own program. */
  constructor(
    readonly shell: HelperShell,
    readonly mark?: string,
  ) {}

  /** Only the program itself counts, as in a shell, and not the jobs that it has started. */
  async isStopped(): Promise<boolean> {
    if (!(await this.shell.exists())) return this.mark === undefined && this.#isStoppedByTop();
    const leader = await this.#findLeader();
    return leader !== undefined && (await this.shell.process(leader))?.state === "T";
  }

  async resume(): Promise<void> {
    // Until the helper shell has found the leader, the container's init passes SIGCONT on, to the program alone.
    const leader = this.mark === undefined ? this.#leader : await this.#findLeader();
    if (leader !== undefined) await this.shell.kill("SIGCONT", [-leader]);
    else if (this.mark === undefined) await this.shell.container.kill({ signal: "SIGCONT" });
  }

  /** Signals an exec. Resolves to false if its init was not found. */
  async signal(name: NodeJS.Signals): Promise<boolean> {
    const { init, all } = await this.shell.processes(this.mark);
    if (!init) return false;
    if (name === "SIGKILL") {
      await this.#killAll(init.pid);
      return true;
    }
    // A hang-up is for the whole session: not every shell passes it on to its jobs.
    const session = all.filter(({ pid, session }) => session === init.pid && pid !== init.pid).map(({ pid }) => pid);
    const isHangUp = name === "SIGHUP" && session.length > 0;
    await this.shell.kill(name, isHangUp ? session : [init.pid]);
    if (isHangUp) await this.shell.kill("SIGCONT", session);
    else if (ENDING_SIGNALS.includes(name)) await this.resume().catch(() => {});
    return true;
  }

  /** The init is stopped first, so that it stays to adopt each generation as the one before is killed. */
  async #killAll(init: number): Promise<void> {
    await this.shell.kill("SIGSTOP", [init]);
    for (;;) {
      const children = (await this.shell.processes()).all.filter(({ parent }) => parent === init);
      if (children.length === 0) return this.shell.kill("SIGKILL", [init]);
      await this.shell.kill(
        "SIGKILL",
        children.flatMap(({ pid }) => [-pid, pid]),
      );
    }
  }

  /** The init's other children are orphans that it has adopted, and all are younger. */
  async #findLeader(): Promise<number | undefined> {
    if (this.#leader !== undefined || !(await this.shell.exists())) return this.#leader;
    const { init, all } = await this.shell.processes(this.mark);
    const children = all.filter(({ parent }) => parent === init?.pid);
    this.#leader = children.sort((one, other) => one.startTime - other.startTime || one.pid - other.pid)[0]?.pid;
    return this.#leader;
  }

  /** The engine runs `ps` for this, which costs far more than a request to the shell. */
  async #isStoppedByTop(): Promise<boolean> {
    await sleep(SLOWEST_CHECK_MS, undefined, { ref: false });
    const { Processes } = await this.shell.container.top({ ps_args: "-o pid,ppid,stat" });
    const rows = Processes as [pid: string, parent: string, state: string][];
    const init = rows.find(([, parent]) => !rows.some(([pid]) => pid === parent))?.[0];
    return rows.some(([, parent, state]) => parent === init && state.startsWith("T"));
  }
}

/**
 * Notices that a job has stopped. Nothing in the container reports that, so it checks: soon after a key or output,
 * which nearly always come just before a stop, and then less and less often.
 */
export class StopWatcher {
  #timer: NodeJS.Timeout | undefined;
  #pause = SLOWEST_CHECK_MS;
  #hasChecked = false;
  #isChecking = false;
  #hasEnded = false;

  /** The job is continued when `onStop` resolves. */
  constructor(
    readonly job: Job,
    readonly onStop: () => Promise<void>,
  ) {
    this.#schedule(SLOWEST_CHECK_MS);
  }

  /** The first check starts the helper shell. Only Ctrl-Z brings that forward, so a short run never pays for it. */
  readonly onActivity = (bytes: Buffer): void => {
    if (this.#hasChecked ? this.#pause > QUICKEST_CHECK_MS : bytes.includes(CTRL_Z)) this.#schedule(QUICKEST_CHECK_MS);
  };

  end(): void {
    this.#hasEnded = true;
    clearTimeout(this.#timer);
  }

  #schedule(pause: number): void {
    this.#pause = pause;
    clearTimeout(this.#timer);
    if (!this.#hasEnded && !this.#isChecking) this.#timer = setTimeout(() => this.#check(), pause).unref();
  }

  async #check(): Promise<void> {
    this.#hasChecked = true;
    this.#isChecking = true;
    this.#pause = Math.min(this.#pause * 2, SLOWEST_CHECK_MS);
    try {
      if (!(await this.job.isStopped())) return;
      await sleep(LAST_OUTPUT_MS);
      if (this.#hasEnded || !(await this.job.isStopped())) return;
      await this.onStop();
      await this.job.resume();
    } catch {
      // The container is frozen, or is ending. Whoever waits for the program reports a lost engine.
    } finally {
      this.#isChecking = false;
      this.#schedule(this.#pause);
    }
  }
}

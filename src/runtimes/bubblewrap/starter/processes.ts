/** What /proc says of the processes in the starter's PID namespace, which holds only this sandbox. */
import { closeSync, openSync, readdirSync, readFileSync, readSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

export const POLL_MS = 2;

export interface Process {
  pid: number;
  name: string;
  /** As `ps` shows it: `R` is running, `S` sleeping, `T` stopped, and `t` stopped by a debugger. */
  state: string;
  parent: number;
  group: number;
  session: number;
  /** The N of its controlling terminal, /dev/pts/N. */
  terminal: number;
}

/** Undefined once the process has ended. */
export function readProcess(pid: number): Process | undefined {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "latin1");
    const nameEnd = stat.lastIndexOf(")");
    const [state = "Z", parent, group, session, tty] = stat.slice(nameEnd + 2).split(" ");
    if (state === "Z") return undefined;
    const name = stat.slice(stat.indexOf("(") + 1, nameEnd);
    const terminal = (Number(tty) & 0xff) | ((Number(tty) >> 12) & 0xfff00);
    return { pid, name, state, parent: Number(parent), group: Number(group), session: Number(session), terminal };
  } catch {
    return undefined;
  }
}

/** In the order of their ids. */
export function listProcesses(): Process[] {
  return readdirSync("/proc")
    .map(Number)
    .filter((pid) => pid > 0)
    .sort((one, other) => one - other)
    .flatMap((pid) => readProcess(pid) ?? []);
}

/** The first child of `parent` that leads a session, or a process group, of its own. */
export function findLeader(of: "session" | "group", parent?: number): Process | undefined {
  return listProcesses().find((process) => process.parent === parent && process[of] === process.pid);
}

export function isStopped({ state }: Process): boolean {
  return state === "T" || state === "t";
}

/** Resolves once each process has stopped or ended, or after `maxMs`. */
export async function untilStopped(processes: Process[], maxMs: number): Promise<void> {
  const isRunning = ({ pid }: Process): boolean => {
    const now = readProcess(pid);
    return now !== undefined && !isStopped(now);
  };
  for (let waited = 0; waited < maxMs && processes.some(isRunning); waited += POLL_MS) await sleep(POLL_MS);
}

export function signalProcess(pid: number, name: NodeJS.Signals): void {
  try {
    process.kill(pid, name);
  } catch {
    // It has already ended.
  }
}

/**
 * Each command has a mount namespace of its own, which seccomp lets no process leave. So the namespace holds exactly
 * the command and all that it started, daemons included. It is recognised by the id of its first mount, because
 * /proc/PID/ns needs a capability that the starter lacks.
 */
export class MountNamespace {
  /** An open mountinfo keeps the namespace alive, so its ids cannot pass to another command. */
  readonly #held: MountInfo | undefined;

  constructor(pid: number) {
    this.#held = openMountInfo(pid);
  }

  processes(): Process[] {
    return listProcesses().filter(({ pid }) => {
      const info = openMountInfo(pid);
      if (info) closeSync(info.descriptor);
      return info !== undefined && info.firstId === this.#held?.firstId;
    });
  }

  close(): void {
    if (this.#held) closeSync(this.#held.descriptor);
  }
}

interface MountInfo {
  descriptor: number;
  firstId: number;
}

/** Undefined once the process has ended. */
function openMountInfo(pid: number): MountInfo | undefined {
  try {
    const descriptor = openSync(`/proc/${pid}/mountinfo`, "r");
    const start = Buffer.alloc(16);
    readSync(descriptor, start);
    return { descriptor, firstId: Number.parseInt(start.toString(), 10) };
  } catch {
    return undefined;
  }
}

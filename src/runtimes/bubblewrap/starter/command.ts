import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, fchownSync } from "node:fs";
import { Socket } from "node:net";
import { constants } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { JOINED_PID_FD, JOINED_USER_FD, SANDBOX_ROOT, type StartRequest } from "../protocol.js";
import type { Freezer } from "./freezer.js";
import { Job } from "./job.js";
import type { StandardPipes } from "./pipes.js";
import {
  findLeader,
  isStopped,
  MountNamespace,
  POLL_MS,
  type Process,
  readProcess,
  signalProcess,
} from "./processes.js";

/** A stopped program is continued after one of these, or it could not act on it. */
const ENDING_SIGNALS: NodeJS.Signals[] = ["SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT"];

/** A shell opens the namespaces, as the sandbox's user: root without CAP_SYS_PTRACE may not. */
const OPEN_NAMESPACES = `exec "$@" ${JOINED_USER_FD}<"/proc/$0/ns/user" ${JOINED_PID_FD}<"/proc/$0/ns/pid"`;

/**
 * One program in its own bubblewrap. Either bubblewrap's child is the init of a new PID namespace, and all the rest
 * die with it, or the command joins another's PID namespace and that child becomes the program.
 */
export class Command {
  readonly exited: Promise<number | null>;
  readonly pid: number;
  /** Present for a program with a terminal. */
  readonly job: Job | undefined;
  readonly #request: StartRequest;
  readonly #freezer: Freezer;
  readonly #pipes: number[];
  readonly #options: Socket;
  /** bubblewrap's reports: its child's process id, and later the exit code if the program did start. */
  #status = "";
  #ended = false;
  #lastSignal: NodeJS.Signals | undefined;
  #killing: Promise<void> | undefined;
  #resizing: Promise<void> = Promise.resolve();

  /** `joinedInit` is the init of the PID namespace to join. bubblewrap then waits for `run`. */
  static async start(
    request: StartRequest,
    pipes: StandardPipes,
    freezer: Freezer,
    joinedInit?: number,
  ): Promise<Command> {
    const [input, output, errors] = pipes;
    const inner = [input.read, output.write, errors.write];
    const { owner } = request;
    // Only a pipe's owner may open it again, as /dev/stdout.
    if (owner) for (const descriptor of inner) fchownSync(descriptor, owner.uid, owner.gid);
    const args = ["--args", "3", "--seccomp", "4", "--json-status-fd", "5", "--", ...request.argv];
    const bwrap = spawn(
      joinedInit ? "/bin/sh" : request.bwrap,
      joinedInit ? ["-c", OPEN_NAMESPACES, `${joinedInit}`, request.bwrap, ...args] : args,
      {
        stdio: [...inner, "pipe", "pipe", "pipe", request.terminal ? "pipe" : "ignore"],
        env: {},
        detached: true,
        ...owner,
      },
    );
    for (const descriptor of inner) closeSync(descriptor);
    await once(bwrap, "spawn");
    return new Command(request, freezer, bwrap, [input.write, output.read, errors.read]);
  }

  private constructor(request: StartRequest, freezer: Freezer, bwrap: ChildProcess, pipes: number[]) {
    this.#request = request;
    this.#freezer = freezer;
    this.#pipes = pipes;
    this.pid = bwrap.pid as number;
    const [options, filter, status, job] = bwrap.stdio.slice(3) as [Socket, Socket, Socket, Socket | null];
    // If bubblewrap ends without reading these, it reports no exit code, which counts as a failed start.
    this.#options = options.on("error", () => {});
    filter.on("error", () => {}).end(request.filter);
    status.on("data", (text) => {
      this.#status += text;
    });
    this.job = job ? new Job(job, () => this.#program) : undefined;
    bwrap.on("exit", () => job?.destroy());
    this.exited = once(bwrap, "close").then(([, signal]) => this.#finish(signal !== null));
  }

  run(): void {
    this.#options.end(`${this.#request.options.join("\0")}\0`);
  }

  takePipe(descriptor: number): Socket {
    return new Socket({ fd: this.#pipes[descriptor], readable: false, writable: false });
  }

  /** The init of this command's PID namespace once it is set up, or undefined if the command has ended. */
  init(): Promise<number | undefined> {
    return this.#whenKnown(() => this.#first && this.#child);
  }

  async signal(name: NodeJS.Signals): Promise<void> {
    this.#lastSignal = name;
    if (name === "SIGKILL") {
      if (!this.#options.writableEnded) return signalProcess(this.pid, name);
      // An init can be killed at once. A joined command has no mount namespace to look for until it is set up.
      if (await this.#whenKnown(() => (this.#joins ? this.#first : this.#child))) await this.#kill();
      return;
    }
    const program = await this.#whenKnown(() => this.#program);
    if (!program) return;
    if (ENDING_SIGNALS.includes(name)) this.#askToEnd(program, name);
    else signalProcess(program.pid, name);
  }

  /** A hang-up goes to all that a joined command started, as when a terminal is closed. */
  #askToEnd(program: Process, name: NodeJS.Signals): void {
    const namespace = new MountNamespace(program.pid);
    const all = namespace.processes();
    namespace.close();
    // `script` and its shells must outlive a hang-up, to pass on the last output and the exit code.
    const helpers = this.job ? [this.#child, program.session, program.parent] : [];
    const hangsUp = name === "SIGHUP" && this.#joins;
    const targets = hangsUp ? all.filter(({ pid }) => !helpers.includes(pid)) : [program];
    for (const { pid } of targets) signalProcess(pid, name);
    this.#freezer.thaw(all);
    // A stopped job must get its terminal back before it runs, so its shell continues it.
    const stopped = targets.filter((one) => isStopped(one) && !(this.job?.isStopped && one.group === program.group));
    for (const { group } of stopped) signalProcess(-group, "SIGCONT");
    this.job?.resume();
  }

  /** One at a time, so that the last size wins. */
  resize(rows: number, columns: number): Promise<void> {
    const apply = async (): Promise<void> => {
      const program = await this.#whenKnown(() => this.#program);
      if (!program) return;
      const wasStopped = this.job?.isStopped;
      const size = ["-F", `${SANDBOX_ROOT}/dev/pts/${program.terminal}`, "rows", `${rows}`, "cols", `${columns}`];
      await once(spawn("stty", size, { stdio: "ignore", ...this.#request.owner }), "exit");
      // The kernel tells only the foreground group, and a stopped job is not that.
      if (wasStopped) signalProcess(-program.group, "SIGWINCH");
    };
    this.#resizing = this.#resizing.then(apply, apply);
    return this.#resizing;
  }

  get #joins(): boolean {
    return this.#request.joins !== undefined;
  }

  get #child(): number | undefined {
    return this.#reported("child-pid");
  }

  /** The process that runs the request's `argv`. It leads a session once bubblewrap has set the sandbox up. */
  get #first(): Process | undefined {
    if (!this.#child) return undefined;
    if (!this.#joins) return findLeader("session", this.#child);
    const child = readProcess(this.#child);
    return child?.session === this.#child ? child : undefined;
  }

  /** On a terminal the chain is `script`, the session's leader, the job's shell, and the program. */
  get #program(): Process | undefined {
    const first = this.#first;
    if (!first || !this.job) return first;
    const jobShell = findLeader("group", findLeader("session", first.pid)?.pid);
    return findLeader("group", jobShell?.pid);
  }

  #reported(key: string): number | undefined {
    const value = this.#status.match(`"${key}": (\\d+)\\D`)?.[1];
    return value === undefined ? undefined : Number(value);
  }

  /** A call may arrive while bubblewrap is still setting up. */
  async #whenKnown<Fact>(look: () => Fact | undefined): Promise<Fact | undefined> {
    for (; !this.#ended; await sleep(POLL_MS)) {
      const fact = look();
      if (fact) return fact;
    }
    return undefined;
  }

  /** Resolves once the program and all that it started have gone. */
  #kill(): Promise<void> {
    const child = this.#child;
    if (child) this.#killing ??= this.#joins ? killMountNamespace(child) : killInit(child);
    return this.#killing ?? Promise.resolve();
  }

  async #finish(bwrapWasKilled: boolean): Promise<number | null> {
    this.#ended = true;
    // If bubblewrap itself was killed, as by the OOM killer, the program must not go on unwatched.
    if (bwrapWasKilled) this.#lastSignal = "SIGKILL";
    if (this.#killing || this.#lastSignal === "SIGKILL" || !this.#request.leavesProcesses) await this.#kill();
    return this.#reported("exit-code") ?? (this.#lastSignal ? 128 + constants.signals[this.#lastSignal] : null);
  }
}

async function killInit(pid: number): Promise<void> {
  signalProcess(pid, "SIGKILL");
  while (readProcess(pid)) await sleep(POLL_MS);
}

async function killMountNamespace(member: number): Promise<void> {
  // Before bubblewrap has finished setting up, its child has started nothing and shows the starter's own mounts.
  if (readProcess(member)?.session !== member) return signalProcess(member, "SIGKILL");
  const namespace = new MountNamespace(member);
  for (let left = namespace.processes(); left.length > 0; left = namespace.processes()) {
    for (const { pid } of left) signalProcess(pid, "SIGKILL");
    await sleep(POLL_MS);
  }
  namespace.close();
}

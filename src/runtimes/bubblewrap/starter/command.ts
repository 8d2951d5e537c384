import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, fchownSync } from "node:fs";
import { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { EXIT_KILLED } from "../../../errors.js";
import { SANDBOX_ROOT, type StartRequest } from "../protocol.js";
import type { StandardPipes } from "./pipes.js";
import { findSessionLeader, type Process, readProcess, signalProcess } from "./processes.js";

const POLL_MS = 2;

/** One program in its own bubblewrap. The namespace's first process is its init: when that dies, all the rest do. */
export class Command {
  readonly exited: Promise<number | null>;
  readonly #request: StartRequest;
  readonly #pipes: number[];
  /** bubblewrap's reports: the init's process id, and later the exit code if the program did start. */
  #status = "";
  #ended = false;
  #killed = false;

  static async start(request: StartRequest, [input, output, errors]: StandardPipes): Promise<Command> {
    const inner = [input.read, output.write, errors.write];
    const { owner } = request;
    // Only a pipe's owner may open it again, as /dev/stdout.
    if (owner) for (const descriptor of inner) fchownSync(descriptor, owner.uid, owner.gid);
    const bwrap = spawn(
      request.bwrap,
      ["--args", "3", "--seccomp", "4", "--json-status-fd", "5", "--", ...request.argv],
      {
        stdio: [...inner, "pipe", "pipe", "pipe"],
        env: {},
        detached: true,
        ...owner,
      },
    );
    for (const descriptor of inner) closeSync(descriptor);
    await once(bwrap, "spawn");
    return new Command(request, bwrap, [input.write, output.read, errors.read]);
  }

  private constructor(request: StartRequest, bwrap: ChildProcess, pipes: number[]) {
    this.#request = request;
    this.#pipes = pipes;
    const [options, filter, status] = bwrap.stdio.slice(3) as [Socket, Socket, Socket];
    // If bubblewrap ends without reading these, it reports no exit code, which counts as a failed start.
    options.on("error", () => {}).end(`${request.options.join("\0")}\0`);
    filter.on("error", () => {}).end(request.filter);
    status.on("data", (text) => {
      this.#status += text;
    });
    this.exited = once(bwrap, "close").then(([, signal]) => {
      // If bubblewrap itself was killed, as by the OOM killer, the program must not go on unwatched.
      this.#killed ||= signal !== null;
      return this.#finish();
    });
  }

  takePipe(descriptor: number): Socket {
    return new Socket({ fd: this.#pipes[descriptor], readable: false, writable: false });
  }

  async signal(name: NodeJS.Signals): Promise<void> {
    this.#killed ||= name === "SIGKILL";
    const pid = await this.#whenKnown(() => (name === "SIGKILL" ? this.#init : this.#program?.pid));
    if (pid) signalProcess(pid, name);
  }

  async resize(rows: number, columns: number): Promise<void> {
    const program = await this.#whenKnown(() => this.#program);
    if (!program) return;
    const size = ["-F", `${SANDBOX_ROOT}/dev/pts/${program.terminal}`, "rows", `${rows}`, "cols", `${columns}`];
    await once(spawn("stty", size, { stdio: "ignore", ...this.#request.owner }), "exit");
  }

  get #init(): number | undefined {
    return this.#reported("child-pid");
  }

  get #program(): Process | undefined {
    const first = this.#init ? findSessionLeader(this.#init) : undefined;
    return first && this.#request.terminal ? findSessionLeader(first.pid) : first;
  }

  #reported(key: string): number | undefined {
    const value = this.#status.match(`"${key}": (\\d+)\\D`)?.[1];
    return value === undefined ? undefined : Number(value);
  }

  /** A signal may arrive while bubblewrap is still setting up. */
  async #whenKnown<Fact>(look: () => Fact | undefined): Promise<Fact | undefined> {
    for (; !this.#ended; await sleep(POLL_MS)) {
      const fact = look();
      if (fact) return fact;
    }
    return undefined;
  }

  async #finish(): Promise<number | null> {
    this.#ended = true;
    const init = this.#init;
    if (init && (this.#killed || !this.#request.leavesProcesses)) {
      signalProcess(init, "SIGKILL");
      while (readProcess(init)) await sleep(POLL_MS);
    }
    return this.#reported("exit-code") ?? (this.#killed ? EXIT_KILLED : null);
  }
}

/**
 * The engine cannot signal an exec, or tell that a program has stopped. A shell in the container can. It starts on first
 * use and stays, so a request costs one round trip. It uses only built-in commands, so it works at the process limit.
 */
import type { Socket } from "node:net";
import type Dockerode from "dockerode";
import { once } from "../../../host/async.js";
import { type Output, readFrames } from "./output.js";
import { hasShell, SHELL } from "./shell.js";

const ANSWER_TIMEOUT_MS = 10_000;
const MAX_ANSWER_CHARACTERS = 16_000_000;
const END_OF_ANSWER = "end\n";

/** A process's name may hold any character, so `show` prints the id and only the fields that follow the name. */
const FUNCTIONS = `
slurp() { text=; while read -r line || [ "$line" ]; do text=$text$line; line=; done < "$1"; }
show() { text=; slurp /proc/$1/stat; [ "$text" ] && echo "$1 \${text##*) }"; }
show_all() { for folder in /proc/[0-9]*; do show \${folder#/proc/}; done; }
show_if_marked() { text=; slurp /proc/$1/environ; case $text in *$2*) show $1 ;; esac; }
`;

/** With the ids that it has inside the container. */
export interface Process {
  pid: number;
  /** As in `ps`: T is stopped, and Z has ended. */
  state: string;
  /** 0 for an exec, whose parent is outside the container. */
  parent: number;
  session: number;
  startTime: number;
}

interface Connection {
  socket: Socket;
  outputs: AsyncGenerator<Output>;
}

export class HelperShell {
  /** Whether the image has a shell that may be started. Without one, every request fails. */
  readonly exists = once(async () => (await this.mayStart().catch(() => false)) && hasShell(this.container));
  #connection: Connection | undefined;
  #queue: Promise<unknown> = Promise.resolve();

  constructor(
    readonly container: Dockerode.Container,
    readonly user: string,
    readonly mayStart: () => Promise<boolean>,
  ) {}

  async process(pid: number): Promise<Process | undefined> {
    return (await this.#ask(`show ${pid}`))[0];
  }

  /** The init that has `mark` among its variables, or else the container's own, and every live process beside it. */
  async processes(mark?: string): Promise<{ init: Process | undefined; all: Process[] }> {
    const all = (await this.#ask("show_all")).filter(({ state }) => state !== "Z");
    if (mark === undefined) return { init: all.find(({ pid }) => pid === 1), all };
    const execs = all.filter(({ pid, parent }) => parent === 0 && pid !== 1);
    const [init] = await this.#ask(execs.map(({ pid }) => `show_if_marked ${pid} ${mark}`).join("\n"));
    return { init, all };
  }

  /** A negative id stands for a process group. */
  async kill(signal: NodeJS.Signals, pids: number[]): Promise<void> {
    await this.#ask(pids.map((pid) => `kill -${signal.slice("SIG".length)} ${pid}`).join("\n"));
  }

  #ask(script: string): Promise<Process[]> {
    // The sandbox may have killed the shell since the last request, so a failure gets one more try with a new shell.
    const answer = this.#queue.then(() => this.#send(script).catch(() => this.#send(script)));
    this.#queue = answer.catch(() => {});
    return answer.then(parseProcesses);
  }

  async #send(script: string): Promise<string> {
    this.#connection ??= await this.#start();
    const { socket, outputs } = this.#connection;
    const timer = setTimeout(() => socket.destroy(), ANSWER_TIMEOUT_MS);
    try {
      socket.write(`${script}\necho ${END_OF_ANSWER}`);
      for (let answer = ""; answer.length < MAX_ANSWER_CHARACTERS; ) {
        const { done, value } = await outputs.next();
        if (done) break;
        answer += value.bytes;
        if (value.bytes.at(-1) === 0x0a && answer.endsWith(END_OF_ANSWER)) return answer;
      }
      throw new Error("its shell in the sandbox does not answer");
    } catch (error) {
      socket.destroy();
      this.#connection = undefined;
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }

  /** The shell ends with its container, and its connection never keeps this process alive. */
  async #start(): Promise<Connection> {
    if (!(await this.mayStart())) throw new Error("no shell may be started in this sandbox");
    const Cmd = [SHELL, "-s", "harness-helper"];
    const exec = await this.container.exec({
      Cmd,
      User: this.user,
      WorkingDir: "/",
      AttachStdin: true,
      AttachStdout: true,
    });
    const socket = ((await exec.start({ hijack: true })) as Socket).unref();
    socket.write(FUNCTIONS);
    return { socket, outputs: readFrames(socket) };
  }
}

/** The sandbox can write to the shell's output, so ids are only ever used as numbers. */
function parseProcesses(answer: string): Process[] {
  return answer
    .split("\n")
    .filter((line) => /^\d+ \w( -?\d+){19}/.test(line))
    .map((line) => line.split(" "))
    .map(([pid, state = "", parent, _group, session, ...rest]) => ({
      pid: Number(pid),
      state,
      parent: Number(parent),
      session: Number(session),
      startTime: Number(rest[15]),
    }));
}

import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import { Channel, type Message } from "../../../gateway/protocol/channel.js";
import { HarnessError } from "../../errors.js";
import { shellWord } from "../../host/quoting.js";
import { explainFailure } from "./failure.js";
import { SYSTEM_PATH } from "./machine.js";
import type { StarterCalls } from "./protocol.js";
import { signalProcess } from "./starter/processes.js";

export type CommandLine = [program: string, ...args: string[]];

const MAX_DIAGNOSTICS = 4096;
/** Enough for the starter, the gateway's listeners and a program's pipes. */
const SPARE_DESCRIPTORS = 24;
const DEADLINE_SECONDS = 30;
/** These calls wait for a program, so they have no deadline. */
const UNBOUNDED: (keyof StarterCalls)[] = ["wait", "nextStop", "dial", "signal", "resize"];

/** harness's handle on the outer bubblewrap and the starter in it. */
export class StarterProcess {
  /** Resolves with the cause once the starter and every program have gone, whether or not `kill` was called. */
  readonly ended: Promise<HarnessError>;
  readonly #child: ChildProcess;
  // A message is lost only if the starter has ended, and that rejects the call with a better cause.
  readonly #channel = new Channel<object, StarterCalls>((message) => this.#child.send?.(message, () => {}), {});
  #diagnostics = "";
  #answers = 0;
  #cause: HarnessError | undefined;

  /** With `isShell`, the command is a shell that reads its input, and `exec` then replaces it with bubblewrap. */
  constructor([program, ...args]: CommandLine, emptyInputs: number, isShell: boolean) {
    requireDescriptors(SPARE_DESCRIPTORS);
    const empty = openSync("/dev/null", "r");
    const standard = isShell ? "pipe" : "ignore";
    // In a session of its own, nothing in the sandbox shares a process group or a terminal with harness.
    this.#child = spawn(program, args, {
      stdio: [standard, standard, "pipe", "ipc", ...Array<number>(emptyInputs).fill(empty)],
      serialization: "advanced",
      env: { PATH: SYSTEM_PATH.join(":") },
      cwd: "/",
      detached: true,
    });
    closeSync(empty);
    this.#child.on("message", (message: Message, handle) => {
      this.#answers++;
      this.#channel.receive(handle ? { id: message.id, result: handle } : message);
    });
    const note = (text: unknown): void => {
      this.#diagnostics = `${this.#diagnostics}${text}`.slice(0, MAX_DIAGNOSTICS);
    };
    this.#child.on("error", note).stderr?.on("data", note);
    this.#child.stdin?.on("error", () => {});
    // If bubblewrap is killed before it has set up --die-with-parent, its children would live on.
    this.#child.on("exit", () => this.#killGroup());
    this.ended = new Promise((resolve) => {
      this.#child.on("close", () => resolve(this.#cause ?? explainFailure(this.#diagnostics)));
    });
    void this.ended.then((cause) => this.#channel.close(cause));
  }

  get diagnostics(): string {
    return this.#diagnostics;
  }

  readonly call: Channel<object, StarterCalls>["call"] = (name, argument) => {
    const answer = this.#channel.call(name, argument);
    return UNBOUNDED.includes(name) ? answer : this.#withDeadline(name, answer);
  };

  /** Resolves once the shell is running. */
  async shellPid(): Promise<number> {
    const failed = this.ended.then((cause) => Promise.reject(cause));
    const output = this.#child.stdout;
    this.#child.stdin?.write("echo\n");
    await this.#withDeadline("shell", output ? Promise.race([failed, once(output, "data")]) : failed);
    return this.#child.pid as number;
  }

  exec(command: CommandLine): void {
    this.#child.stdin?.end(`exec ${command.map(shellWord).join(" ")} </dev/null >/dev/null\n`);
  }

  async kill(): Promise<void> {
    if (this.#child.exitCode === null && this.#child.signalCode === null) this.#killGroup();
    await this.ended;
  }

  /**
   * A starter that answers other calls is only busy, so the deadline counts silence. It counts ticks rather than time,
   * so that being suspended with Ctrl-Z does not use it up.
   */
  #withDeadline<Result>(step: string, answer: Promise<Result>): Promise<Result> {
    let [answers, ticks] = [this.#answers, 0];
    const timer = setInterval(() => {
      ticks = answers === this.#answers ? ticks + 1 : 0;
      answers = this.#answers;
      if (ticks !== DEADLINE_SECONDS) return;
      const message = `The sandbox did not answer within ${DEADLINE_SECONDS} s (step: ${step}).`;
      this.#cause ??= new HarnessError("sandbox-failed", message, { fix: "Try again, and check the machine's load." });
      this.#channel.close(this.#cause);
      void this.kill();
    }, 1000);
    return answer.finally(() => clearInterval(timer));
  }

  #killGroup(): void {
    if (this.#child.pid) signalProcess(-this.#child.pid, "SIGKILL");
  }
}

/** Throws EMFILE if fewer are free. A `spawn` that runs out of descriptors leaks those that it has opened. */
function requireDescriptors(count: number): void {
  const opened: number[] = [];
  try {
    while (opened.length < count) opened.push(openSync("/dev/null", "r"));
  } finally {
    for (const descriptor of opened) closeSync(descriptor);
  }
}

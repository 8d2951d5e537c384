import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { Channel, type Message } from "../../../gateway/protocol/channel.js";
import type { HarnessError } from "../../errors.js";
import { explainFailure } from "./failure.js";
import { SYSTEM_PATH } from "./machine.js";
import type { StarterCalls } from "./protocol.js";
import { signalProcess } from "./starter/processes.js";

const MAX_DIAGNOSTICS = 4096;

/** harness's handle on the outer bubblewrap and the starter in it. */
export class StarterProcess {
  /** Resolves with the cause once the starter and every program have gone, whether or not `kill` was called. */
  readonly ended: Promise<HarnessError>;
  readonly #child: ChildProcess;
  // A message is lost only if the starter has ended, and that rejects the call with a better cause.
  readonly #channel = new Channel<object, StarterCalls>((message) => this.#child.send(message, () => {}), {});
  readonly call = this.#channel.call.bind(this.#channel);

  constructor([program, ...args]: [string, ...string[]], emptyInputs: number) {
    const empty = openSync("/dev/null", "r");
    // In a session of its own, nothing in the sandbox shares a process group or a terminal with harness.
    this.#child = spawn(program, args, {
      stdio: ["ignore", "ignore", "pipe", "ipc", ...Array<number>(emptyInputs).fill(empty)],
      serialization: "advanced",
      env: { PATH: SYSTEM_PATH.join(":") },
      cwd: "/",
      detached: true,
    });
    closeSync(empty);
    this.#child.on("message", (message: Message, handle) =>
      this.#channel.receive(handle ? { id: message.id, result: handle } : message),
    );
    let diagnostics = "";
    const note = (text: unknown): void => {
      diagnostics = `${diagnostics}${text}`.slice(0, MAX_DIAGNOSTICS);
    };
    this.#child.on("error", note).stderr?.on("data", note);
    // If bubblewrap is killed before it has set up --die-with-parent, its children would live on.
    this.#child.on("exit", () => this.#killGroup());
    this.ended = new Promise((resolve) => this.#child.on("close", () => resolve(explainFailure(diagnostics))));
    void this.ended.then((cause) => this.#channel.close(cause));
  }

  async kill(): Promise<void> {
    if (this.#child.exitCode === null && this.#child.signalCode === null) this.#killGroup();
    await this.ended;
  }

  #killGroup(): void {
    if (this.#child.pid) signalProcess(-this.#child.pid, "SIGKILL");
  }
}

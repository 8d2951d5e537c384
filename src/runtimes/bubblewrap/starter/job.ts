import type { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { deferred } from "../../../host/async.js";
import { isStopped, listProcesses, type Process, untilStopped } from "./processes.js";

/** Time for the rest of the group to stop. Some may catch SIGTSTP and tidy the screen first, or ignore it. */
const GROUP_MS = 100;
/** Time for `script` to pass on what the program wrote just before it stopped, such as leaving full-screen mode. */
const RELAY_MS = 20;

/** A program on a terminal, which a shell runs as its foreground job: see `jobScript` in inner.ts. */
export class Job {
  readonly #shell: Socket;
  readonly #program: () => Process | undefined;
  #next = deferred();
  #isStopped = false;

  constructor(shell: Socket, program: () => Process | undefined) {
    this.#shell = shell;
    this.#program = program;
    shell.on("error", () => {}).on("data", () => void this.#onStop());
    shell.on("close", () => this.#next.resolve());
  }

  get isStopped(): boolean {
    return this.#isStopped;
  }

  /** Resolves to true once the program is stopped, or to false once it has ended. */
  async nextStop(): Promise<boolean> {
    while (!this.#shell.destroyed) {
      await this.#next.promise;
      this.#next = deferred();
      if (this.#isStopped) break;
    }
    return !this.#shell.destroyed;
  }

  /** Gives the program its terminal back, and continues its process group. */
  resume(): void {
    if (this.#isStopped) this.#shell.write("\n");
    this.#isStopped = false;
  }

  async #onStop(): Promise<void> {
    if (this.#isStopped) return;
    this.#isStopped = true;
    const group = this.#program()?.group;
    await untilStopped(
      listProcesses().filter((process) => process.group === group),
      GROUP_MS,
    );
    await sleep(RELAY_MS);
    // A signal may have continued or ended the program meanwhile.
    const program = this.#program();
    if (program && isStopped(program) && this.#isStopped) this.#next.resolve();
    else this.resume();
  }
}

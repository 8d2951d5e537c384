/** Runs the file tools in a shell that stays open in the sandbox, which is several times faster than entering it anew. */
import { randomUUID } from "node:crypto";
import { PassThrough, Writable } from "node:stream";
import { unlessAborted } from "../host/async.js";
import { shellWord } from "../host/quoting.js";
import type { Commands } from "./tools.js";

export class OpenShell implements Commands {
  /** The shell's own input and output. */
  readonly stdin = new PassThrough();
  readonly stdout = new Writable({ write: (chunk: Buffer, _encoding, done) => done(void this.#take?.(chunk)) });
  readonly #fallback: Commands;
  #take: ((chunk: Buffer) => void) | undefined;

  /**
   * A command's stderr is dropped. `fallback` runs a command that holds a NUL, and any that comes while an earlier one,
   * even a cancelled one, is still running.
   */
  constructor(fallback: Commands) {
    this.#fallback = fallback;
    // So that a `pkill sh` does not end the run.
    this.stdin.write("trap : TERM\n");
  }

  readonly exec: Commands["exec"] = (command, options) => {
    const { stdin = "", stdout, signal, timeoutMs } = options;
    // The output ends with a mark that no file holds, and then three digits of exit code.
    const mark = randomUUID();
    const line = `printf %s ${shellWord(stdin)} | ${command.map(shellWord).join(" ")}; printf ${mark}%03d $?\n`;
    if (this.#take || line.includes("\0")) return this.#fallback.exec(command, options);
    signal?.throwIfAborted();
    let held = Buffer.alloc(0);
    const ended = new Promise<{ exitCode: number; timedOut: boolean }>((resolve) => {
      const timer = setTimeout(resolve, timeoutMs, { exitCode: 124, timedOut: true }).unref();
      this.#take = (chunk) => {
        const bytes = Buffer.concat([held, chunk]);
        const end = Math.max(0, bytes.length - mark.length - 3);
        stdout.write(bytes.subarray(0, end));
        held = bytes.subarray(end);
        if (!String(held).startsWith(mark)) return;
        this.#take = undefined;
        clearTimeout(timer);
        resolve({ exitCode: Number(held.subarray(mark.length)), timedOut: false });
      };
    });
    this.stdin.write(line);
    return unlessAborted(ended, signal);
  };
}

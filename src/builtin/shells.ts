/**
 * Runs the tools in shells that already wait in the sandbox, since entering it takes longer than most calls do.
 * The file tools share a shell. A command could write to any waiting shell's input, so after each one they are replaced.
 */
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { PassThrough, type Readable, Writable } from "node:stream";
import { messageOf } from "../errors.js";
import { deferred } from "../host/async.js";
import { shellWord } from "../host/quoting.js";
import type { RunScript } from "./tools.js";

/** Runs a further `sh` in the sandbox to its end. `signal` kills it with all that it started. */
type Enter = (io: { stdin: Readable; stdout: Writable; signal: AbortSignal }) => Promise<Exit>;
type Exit = { exitCode: number; stderr?: string };

/** Time for a command's result to reach the model, which starting the next shell would delay. */
const REPLACE_AFTER_MS = 25;

export class Shells {
  /** The sandbox's main program, which the caller starts. The sandbox ends with it, so it is abandoned, never killed. */
  readonly main = new Shell(({ signal }) => once(signal, "abort").then(() => ({ exitCode: 1 })));
  readonly #enter: Enter;
  #idle = [this.main];
  #replacing: NodeJS.Timeout | undefined;

  constructor(enter: Enter) {
    this.#enter = enter;
  }

  readonly runFileTool: RunScript = (...call) => {
    const shell = this.#take();
    return shell.run(...call).finally(() => this.#idle.push(shell));
  };

  readonly runCommand: RunScript = (...call) => {
    this.#idle = this.#idle.filter((shell) => shell !== this.main);
    const shell = this.#take();
    return shell.run(...call).finally(() => {
      const used = [shell, ...this.#idle.splice(0)].filter((each) => each !== this.main);
      setTimeout(() => used.map(({ stdin }) => stdin.end()), REPLACE_AFTER_MS).unref();
      this.#replacing = setTimeout(() => this.#idle.push(new Shell(this.#enter)), REPLACE_AFTER_MS).unref();
    });
  };

  #take(): Shell {
    clearTimeout(this.#replacing);
    this.#idle = this.#idle.filter(({ isUsable }) => isUsable);
    return this.#idle.pop() ?? new Shell(this.#enter);
  }
}

class Shell {
  readonly stdin = new PassThrough();
  readonly stdout = new Writable({ write: (chunk: Buffer, _encoding, done) => done(void this.#onOutput?.(chunk)) });
  isUsable = true;
  readonly #killed = new AbortController();
  readonly #exited: Promise<Exit>;
  #onOutput: ((chunk: Buffer) => void) | undefined;

  constructor(enter: Enter) {
    // So that a `pkill sh` does not end the run.
    this.stdin.write("trap : TERM\n");
    this.#exited = enter({ stdin: this.stdin, stdout: this.stdout, signal: this.#killed.signal })
      .catch((error: unknown) => ({ exitCode: 1, stderr: this.isUsable ? messageOf(error) : "" }))
      .finally(() => {
        this.isUsable = false;
      });
  }

  /** The script runs in a subshell. Its output ends with a random mark and three digits of exit code. */
  readonly run: RunScript = async (script, args, { stdin = "", stdout, stderr, signal, timeoutMs }) => {
    const [mark, marked] = [randomUUID(), deferred<Exit>()];
    let held = Buffer.alloc(0);
    this.#onOutput = (chunk) => {
      const bytes = Buffer.concat([held, chunk]);
      const at = bytes.indexOf(mark);
      const end = at === -1 ? Math.max(0, bytes.length - mark.length) : at;
      stdout.write(bytes.subarray(0, end));
      held = bytes.subarray(end);
      const code = held.toString("latin1", mark.length, mark.length + 3);
      // A kill is over only when the shell has gone, with all that the script started.
      if (code.length === 3 && this.isUsable) marked.resolve({ exitCode: Number(code) });
    };
    const kill = (): void => {
      this.isUsable = false;
      this.#killed.abort();
    };
    const timer = setTimeout(kill, timeoutMs).unref();
    signal?.addEventListener("abort", kill);
    const subshell = `(set -- ${args.map(shellWord).join(" ")}; ${script})`;
    const escaped = shellWord(stdin.replaceAll("\\", "\\\\").replaceAll("\0", "\\0000"));
    const line = stdin ? `printf %b ${escaped} | ${subshell}` : `${subshell} </dev/null`;
    this.stdin.write(`${line}; code=$?; printf ${mark}%03d $code || exit $code\n`);
    const exit = await Promise.race([marked.promise, this.#exited]);
    this.#onOutput = undefined;
    clearTimeout(timer);
    signal?.removeEventListener("abort", kill);
    signal?.throwIfAborted();
    if (!held.includes(mark)) stdout.write(held);
    stderr.write(exit.stderr ?? "");
    return { exitCode: exit.exitCode, timedOut: this.#killed.signal.aborted };
  };
}

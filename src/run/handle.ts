/** A run as another process sees it. The commands `ps`, `logs`, `wait`, `stop`, `attach` and `exec` are built on this. */
import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { followLog } from "../audit/follow.js";
import { isStream } from "../audit/lock.js";
import type { EndRecord } from "../audit/records.js";
import { findLiveRun, listRuns, runFolder, type StoredRun } from "../audit/store.js";
import { EXIT_FAILURE, EXIT_KILLED, EXIT_LIMIT, HarnessError, invalidInput } from "../errors.js";
import { type Folders, foldersOf } from "../host/environment.js";
import { isSuspended } from "../host/owner.js";
import { checkShapes, type Shapes } from "../spec/shapes.js";
import { attendRun, callRun, isLive, refuseIfDeployed, refuseIfSuspended, rethrow, stopRun } from "./control/client.js";
import { attachTo, execIn } from "./control/join.js";
import { type KeptOutcome, readOutcome } from "./detached/kept.js";
import { copyOutput } from "./detached/logs.js";
import { OPTION_SHAPES, type RunOptions, type SettledOptions, withDefaults } from "./options.js";

const POLL_MS = 50;
/** The exit codes that harness itself may have caused. */
const HARNESS_EXIT_CODES = [EXIT_LIMIT, EXIT_FAILURE, EXIT_KILLED];

/** The shape of `harness ps --json`. */
export interface RunListing {
  id: string;
  name?: string;
  /** A run whose process was `killed` has no exit code. */
  state: "running" | "exited" | "killed";
  exitCode?: number;
  detached: boolean;
  /** It is running, but stopped by Ctrl-Z. */
  suspended?: true;
  startedAt: string;
  runtime: string;
  /** The agent, or the command without its arguments. */
  program?: string;
  workspace?: string;
}

export type JoinOptions = Pick<RunOptions, "stdin" | "stdout" | "stderr" | "signal" | "onNotice" | "onSuspend">;

export interface RunExecOptions extends JoinOptions, Pick<RunOptions, "terminal"> {
  /** In the sandbox. A relative path starts at the run's working folder. */
  cwd?: string;
  /** Laid over the run's variables. */
  env?: Record<string, string>;
}

export interface LogsOptions extends Pick<RunOptions, "stdout" | "stderr" | "signal" | "onNotice"> {
  /** Go on until the run ends. */
  follow?: boolean;
  /** Give the bytes as the program wrote them, even those for a terminal. */
  raw?: boolean;
}

/** The live runs, newest first. `all` adds the detached ones that have ended. */
export function ps(options: Pick<RunOptions, "env"> & { all?: boolean } = {}): RunListing[] {
  checkShapes("The argument", options, { ...optionShapes("env"), all: "boolean" });
  const folders = foldersOf(options.env ?? process.env);
  const runs = listRuns(folders).filter(({ live, detached }) => live || (options.all && detached));
  return runs.map(({ id, name, live, detached = false, startedAt, runtime, program, workspace, owner }) => {
    const outcome = live ? undefined : readOutcome(runFolder(folders, id));
    const exitCode = outcome && ("error" in outcome ? EXIT_FAILURE : outcome.result.exitCode);
    const state = live ? "running" : outcome ? "exited" : "killed";
    const suspended = (live && isSuspended(owner)) || undefined;
    return { id, name, state, exitCode, detached, suspended, startedAt, runtime, program, workspace };
  });
}

/** Finds a run of this machine, live or ended, by its id, a prefix of that, or its name. */
export function findRun(reference: string, options: Pick<RunOptions, "env"> = {}): RunHandle {
  if (typeof reference !== "string") throw invalidInput("No run is named.", "Give its id or its name first.");
  checkShapes("The second argument", options, optionShapes("env"));
  const folders = foldersOf(options.env ?? process.env);
  return new RunHandle(folders, findLiveRun(folders, reference));
}

export class RunHandle {
  readonly id: string;
  /** Whether it is a detached run whose program has a terminal. */
  readonly hasTerminal: boolean;
  readonly #folders: Folders;
  readonly #run: StoredRun;

  constructor(folders: Folders, run: StoredRun) {
    this.id = run.id;
    this.hasTerminal = run.terminal === true;
    this.#folders = folders;
    this.#run = run;
  }

  /**
   * Resolves to the run's exit code, also after its end. Rejects if harness itself failed, or was killed.
   * `onNotice` is told why harness ended the program, such as at a limit.
   */
  async wait(options: Pick<RunOptions, "onNotice"> = {}): Promise<number> {
    checkShapes("The argument", options, optionShapes("onNotice"));
    const exitCode = await this.#exitCode();
    if (options.onNotice && HARNESS_EXIT_CODES.includes(exitCode)) {
      // The cause is kept only in the audit log, which may have gone to a stream.
      const end = await this.#endRecord().catch(() => undefined);
      if (end?.error) options.onNotice(end.error);
    }
    return exitCode;
  }

  async #exitCode(): Promise<number> {
    refuseIfDeployed(this.#run, "wait");
    while (isLive(this.#folders, this.id)) await sleep(POLL_MS);
    const outcome = readOutcome(runFolder(this.#folders, this.id));
    if (outcome) return "error" in outcome ? rethrow(outcome.error) : outcome.result.exitCode;
    return (await this.#endRecord()).exitCode;
  }

  /** Ends the run: SIGTERM, and SIGKILL three seconds later. Resolves once it is over, as it may be already. */
  async stop(): Promise<void> {
    refuseIfDeployed(this.#run, "stop");
    refuseIfSuspended(this.#run);
    await stopRun(this.#folders, this.id);
  }

  /** Writes a detached run's kept output. */
  async logs(options: LogsOptions = {}): Promise<void> {
    checkShapes("The argument", options, {
      ...optionShapes("stdout", "stderr", "signal", "onNotice"),
      follow: "boolean",
      raw: "boolean",
    });
    this.#requireDetached("logs");
    const { follow, raw } = options;
    const isWriting = (): boolean => follow === true && isLive(this.#folders, this.id);
    await copyOutput(runFolder(this.#folders, this.id), {
      ...withDefaults(options),
      raw,
      isWriting,
      terminal: this.#run.terminal,
    });
  }

  /**
   * Shows a detached run until it ends, and resolves to its exit code, or to undefined if the user leaves first.
   * A program with a terminal gets the keys from `stdin`. For any other, `ask` answers the run's questions.
   */
  async attach(options: JoinOptions & Pick<RunOptions, "ask"> = {}): Promise<number | undefined> {
    checkShapes("The argument", options, { ...JOIN_SHAPES, ...optionShapes("ask") });
    this.#requireDetached("attach");
    const io = withDefaults(options);
    const hasLeft =
      this.#run.terminal && this.#run.live
        ? await attachTo(this.#folders, this.#run, io, io.signal)
        : await this.#watch(io);
    if (hasLeft) return undefined;
    const exitCode = await this.wait();
    const summary = readOutcome(runFolder(this.#folders, this.id))?.summary;
    if (summary) io.onNotice(summary);
    return exitCode;
  }

  /** Runs a line of shell, or a program with its arguments, in the live sandbox. Resolves to its exit code. */
  async exec(command: string | readonly string[], options: RunExecOptions = {}): Promise<number> {
    checkShapes("The second argument", options, { ...JOIN_SHAPES, ...optionShapes("terminal", "cwd", "env") });
    const { cwd, env, terminal = false, stdin, signal } = options;
    signal?.throwIfAborted();
    const request = { command, cwd, env, terminal, stdin: stdin !== undefined };
    const program = await execIn(this.#folders, this.#run, request, withDefaults(options));
    const kill = (): unknown => program.signal("SIGKILL");
    signal?.addEventListener("abort", kill);
    if (signal?.aborted) kill();
    const exitCode = await program.exited.finally(() => signal?.removeEventListener("abort", kill));
    signal?.throwIfAborted();
    return exitCode;
  }

  async allow(...entries: string[]): Promise<void> {
    await callRun(this.#folders, this.id, "allow", { entries, by: "library" });
  }

  async revoke(...entries: string[]): Promise<void> {
    await callRun(this.#folders, this.id, "revoke", { entries, by: "library" });
  }

  /** Resolves to whether the watcher left before the end. */
  async #watch({ stdout, stderr, onNotice, ask, signal }: SettledOptions): Promise<boolean> {
    const over = new AbortController();
    if (ask) void attendRun(this.#folders, this.id, ask, over.signal);
    await this.logs({ stdout, stderr, onNotice, signal, follow: true }).finally(() => over.abort());
    return isLive(this.#folders, this.id);
  }

  #requireDetached(verb: "logs" | "attach"): void {
    refuseIfDeployed(this.#run, verb);
    if (this.#run.detached) return;
    throw new HarnessError("unsupported", `Run ${this.id} is not detached, so its output went where it was started.`, {
      fix: this.#run.live
        ? `For a shell beside it, use: harness exec ${this.id}`
        : "Start a run with -d to keep its output.",
    });
  }

  /** A run in the foreground keeps its exit code only in its audit log. */
  async #endRecord(): Promise<EndRecord> {
    const file = this.#run.logFile;
    if (isStream(file) || !existsSync(file)) {
      throw new HarnessError(
        "not-found",
        `Run ${this.id} has ended, and its exit code is not kept: its log went to ${file}.`,
      );
    }
    for await (const record of followLog(this.#folders, { file, run: this.#run }))
      if (record.type === "end") return record;
    throw wasKilled(this.id);
  }
}

/** Copies a detached run's output until it ends, and resolves to its outcome. */
export async function followRun(
  folders: Folders,
  id: string,
  io: Pick<RunOptions, "stdout" | "stderr">,
): Promise<KeptOutcome> {
  await new RunHandle(folders, findLiveRun(folders, id)).logs({ ...io, follow: true });
  // The copying ends early if nobody reads it.
  while (isLive(folders, id)) await sleep(POLL_MS);
  const outcome = readOutcome(runFolder(folders, id));
  if (!outcome) throw wasKilled(id);
  return outcome;
}

const JOIN_SHAPES = optionShapes("stdin", "stdout", "stderr", "signal", "onNotice", "onSuspend");

function optionShapes<Key extends keyof RunOptions>(...keys: Key[]): Shapes<Pick<RunOptions, Key>> {
  return Object.fromEntries(keys.map((key) => [key, OPTION_SHAPES[key]])) as Shapes<Pick<RunOptions, Key>>;
}

function wasKilled(id: string): HarnessError {
  return new HarnessError("sandbox-failed", `Run ${id} has no exit code: its harness process was killed.`, {
    fix: "Its sandbox lost the network at that moment. The next run, or `harness prune`, removes what is left.",
  });
}

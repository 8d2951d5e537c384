/** Starts a run in a background process of its own, and gives this process a `Run` that controls it. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Channel, type Message } from "../../../gateway/protocol/channel.js";
import { HarnessError, invalidInput } from "../../errors.js";
import { once as onlyOnce } from "../../host/async.js";
import { type Environment, foldersOf } from "../../host/environment.js";
import { packagePath } from "../../host/package.js";
import type { TerminalSize } from "../../runtimes/runtime.js";
import { DEFAULT_TERMINAL_SIZE, terminalSize } from "../../runtimes/terminal.js";
import type { RunSpec } from "../../spec/spec.js";
import { attendRun, callRun, rethrow } from "../control/client.js";
import type { RunCalls } from "../control/protocol.js";
import { followRun } from "../handle.js";
import type { Run, SettledOptions } from "../options.js";
import type { RunResult } from "../result-file.js";
import type { KeptOutcome } from "./kept.js";

/** An idle run should hold little memory, and V8 would keep 16 MiB twice over for new objects. */
const NODE_FLAGS = ["--max-semi-space-size=1"];
const NAMED_DESCRIPTOR = /(?:\/dev|\/proc\/self)\/fd\/(\d+)$/;

/** What the background process is to run. A workflow's own part is opaque here. */
export interface Job {
  spec: RunSpec;
  workflow?: unknown;
}

export interface BackgroundRequest extends Job {
  id: string;
  cwd: string;
  env: Environment;
  /** Present if the program has a terminal. */
  size?: TerminalSize;
  /** Whether the background process's stdin is the program's. */
  stdin: boolean;
}

export interface BackgroundCalls extends Pick<RunCalls, "signal" | "cancel"> {
  /** Resolves to null once the program has started, or to the outcome if the run ends first. */
  run(request: BackgroundRequest): Promise<KeptOutcome | null>;
}

/** Until the program starts, the launcher shows what the run has to say. */
export interface LauncherCalls {
  notice(message: string): void;
  progress(bytes: Uint8Array): void;
}

export class DetachedRun implements Run {
  readonly id: string;
  readonly detached = true;
  readonly #options: SettledOptions;
  readonly #launched: Promise<KeptOutcome | null>;
  #background: Channel<LauncherCalls, BackgroundCalls> | undefined;
  #summary = "";

  constructor(id: string, job: Job, options: SettledOptions) {
    this.id = id;
    this.#options = options;
    this.#launched = this.#launch(job);
    options.signal?.addEventListener("abort", this.cancel, { once: true });
    if (options.signal?.aborted) this.cancel();
  }

  async started(): Promise<boolean> {
    const outcome = await this.#launched;
    if (outcome) this.#resultOf(outcome);
    return outcome === null;
  }

  /** A getter, because following the run keeps this process alive, which a caller that never reads it does not want. */
  get result(): Promise<RunResult> {
    return this.#follow();
  }

  signal(name: NodeJS.Signals): void {
    (this.#background?.call("signal", name) ?? this.#call("signal", name)).catch(() => {});
  }

  readonly cancel = (): void => {
    (this.#background?.call("cancel", null) ?? this.#call("cancel", null)).catch(() => {});
  };

  allow(...entries: string[]): Promise<void> {
    return this.#call("allow", { entries, by: "library" });
  }

  revoke(...entries: string[]): Promise<void> {
    return this.#call("revoke", { entries, by: "library" });
  }

  summary(): string {
    return this.#summary;
  }

  readonly #follow = onlyOnce(async (): Promise<RunResult> => {
    const early = await this.#launched;
    if (early) return this.#resultOf(early);
    const { env, ask, stdout, stderr } = this.#options;
    const ended = new AbortController();
    if (ask) void attendRun(foldersOf(env), this.id, ask, ended.signal);
    return this.#resultOf(await followRun(foldersOf(env), this.id, { stdout, stderr }).finally(() => ended.abort()));
  });

  #resultOf(outcome: KeptOutcome): RunResult {
    this.#summary = outcome.summary;
    return "error" in outcome ? rethrow(outcome.error) : outcome.result;
  }

  async #call<Name extends keyof RunCalls>(name: Name, argument: Parameters<RunCalls[Name]>[0]): Promise<void> {
    await this.#launched;
    await callRun(foldersOf(this.#options.env), this.id, name, argument);
  }

  async #launch(job: Job): Promise<KeptOutcome | null> {
    const { cwd, env, stdout, stderr, onNotice } = this.#options;
    const { input, terminal } = inputOf(job.spec, this.#options);
    // In a session of its own, it outlives the terminal. It holds none of the caller's outputs, so `$(harness -d)` returns.
    const child = spawn(process.execPath, [...NODE_FLAGS, packagePath("dist", "background.cjs")], {
      cwd: "/",
      detached: true,
      serialization: "advanced",
      stdio: [input ?? "ignore", "ignore", "ignore", ...withChannel(namedDescriptors(job.spec))],
    });
    const calls: LauncherCalls = { notice: onNotice, progress: (bytes) => void stderr.write(bytes) };
    const channel = new Channel<LauncherCalls, BackgroundCalls>((message) => child.send(message, () => {}), calls);
    child.on("message", (message: Message) => channel.receive(message));
    const lost = (cause: unknown): void => {
      const fix = "Try again without -d, to see why. `harness prune` removes what is left.";
      channel.close(
        new HarnessError("unavailable", "The run's background process ended before its program started.", {
          fix,
          cause,
        }),
      );
    };
    once(child, "disconnect").then(lost, lost);
    this.#background = channel;
    const size = terminal ? (terminalSize(stdout) ?? terminalSize(stderr) ?? DEFAULT_TERMINAL_SIZE) : undefined;
    try {
      const request = { ...job, id: this.id, cwd, env: { ...env }, size, stdin: input !== undefined };
      return await channel.call("run", request).catch(rethrow);
    } finally {
      this.#background = undefined;
      if (child.connected) child.disconnect();
      child.unref();
    }
  }
}

/** A file or a pipe is handed to the background process. A terminal stays here, and the program gets an emulated one. */
function inputOf(
  { agent, entrypoint, restart }: RunSpec,
  options: SettledOptions,
): { input?: number; terminal: boolean } {
  const stdin = options.stdin as { fd?: number; isTTY?: boolean } | undefined;
  const [refused] =
    Object.entries({
      onRecord: options.onRecord,
      onEvent: options.onEvent,
      stdin: stdin && typeof stdin.fd !== "number",
    }).find(([, given]) => given) ?? [];
  if (refused) {
    throw invalidInput(
      `A detached run outlives this process, so it cannot use this ${refused}.`,
      refused === "stdin"
        ? "Give a stream with a file descriptor, such as process.stdin."
        : "Read its audit log or its kept output.",
    );
  }
  const isInteractive = agent !== undefined && agent.prompt === undefined && !entrypoint && restart !== "always";
  if (options.terminal || stdin?.isTTY || isInteractive) return { terminal: true };
  return { input: stdin?.fd, terminal: false };
}

/** A shell's `<(command)` names a descriptor of this process, which the background process must have too. */
function namedDescriptors(spec: RunSpec): number[] {
  const named = Object.values(spec).flatMap((value) => [value].flat());
  return named
    .map((value) => Number(typeof value === "string" && NAMED_DESCRIPTOR.exec(value)?.[1]))
    .filter((number) => number > 2);
}

/** What the child has from descriptor 3 on: each of `descriptors` under its own number, and after them the channel. */
function withChannel(descriptors: number[]): (number | "ignore" | "ipc")[] {
  const numbers = Array.from({ length: Math.max(2, ...descriptors) - 2 }, (_, index) => index + 3);
  return [...numbers.map((number) => (descriptors.includes(number) ? number : "ignore")), "ipc"];
}

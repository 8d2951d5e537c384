/** A run with a main program: from its spec to its result. */
import type { AgentPlan } from "../agents/plan.js";
import type { AgentWatch } from "../agents/watch.js";
import { newRunId } from "../audit/store.js";
import { EXIT_FAILURE, EXIT_LIMIT, explained, HarnessError, messageOf } from "../errors.js";
import { deferred } from "../host/deferred.js";
import { locatorFor } from "../host/paths.js";
import { checkKeys } from "../spec/check-spec.js";
import type { RunSpec } from "../spec/spec.js";
import { checkOptions, type RunOptions, type SettledOptions, withDefaults } from "./options.js";
import { type Progress, preflight } from "./preflight.js";
import { createResultFile, type ResultFile, type RunPhase, type RunResult, type RunStatus } from "./result-file.js";
import { SandboxHost } from "./sandbox-host.js";
import { requireWholeInput, Stopper, stopWhenClosed } from "./stopper.js";

/** A run that has begun. */
export interface Run {
  readonly id: string;
  /** Settles once the sandbox is gone. It rejects only if harness itself refused or failed. */
  readonly result: Promise<RunResult>;
  /** Sends the program a signal, as `docker kill` does. */
  signal(name: NodeJS.Signals): void;
  /** Ends the program: SIGTERM, and SIGKILL three seconds later. */
  cancel(): void;
  allow(...entries: string[]): Promise<void>;
  revoke(...entries: string[]): Promise<void>;
  /** What the gateway has allowed and refused so far, for people. Empty for a run without one. */
  summary(): string;
}

/** Where a run's spec comes from, for a front end whose own first steps belong in the result file. */
export interface SpecSource {
  resultFile?: string | Promise<string | undefined>;
  load(progress: Progress, signal: AbortSignal): Promise<RunSpec>;
}

export type { Progress };

export async function run(spec: RunSpec, options: RunOptions = {}): Promise<RunResult> {
  return startRun(spec, options).result;
}

export function startRun(spec: RunSpec, options: RunOptions = {}): Run {
  checkOptions(options);
  // A non-string resultFile is reported later, by checkKeys.
  const resultFile = typeof spec?.resultFile === "string" ? spec.resultFile : undefined;
  const load = async (progress: Progress): Promise<RunSpec> => {
    progress.enter("plan");
    checkKeys(spec);
    return spec;
  };
  return startRunFrom({ resultFile, load }, options);
}

export function startRunFrom(source: SpecSource, options: RunOptions): Run {
  return new LocalRun(source, withDefaults(options));
}

class LocalRun implements Run {
  readonly id = newRunId();
  readonly result: Promise<RunResult>;
  readonly #options: SettledOptions;
  readonly #progress: Progress = { runId: this.id, enter: (phase) => this.#enter(phase) };
  readonly #startedAt = new Date();
  readonly #stopper = new Stopper();
  readonly #opened = deferred<SandboxHost>();
  readonly cancel = this.#stopper.cancel;
  #host: SandboxHost | undefined;
  #watch: AgentWatch | undefined;
  #resultFile: ResultFile | undefined;
  #phase: RunPhase = "load";
  #hasGateway = false;
  #ended = false;

  constructor(source: SpecSource, options: SettledOptions) {
    this.#options = options;
    this.result = this.#reportOn(source);
  }

  signal(name: NodeJS.Signals): void {
    this.#stopper.forward(name);
  }

  async allow(...entries: string[]): Promise<void> {
    await (await this.#whileOpen()).rules.allow(entries, "library");
  }

  async revoke(...entries: string[]): Promise<void> {
    await (await this.#whileOpen()).rules.revoke(entries, "library");
  }

  summary(): string {
    return (this.#hasGateway && this.#host?.log.summary()) || "";
  }

  async #whileOpen(): Promise<SandboxHost> {
    await Promise.race([this.#opened.promise, this.result]);
    if (this.#ended) throw new HarnessError("not-found", `The run ${this.id} has ended.`);
    return this.#opened.promise;
  }

  async #reportOn(source: SpecSource): Promise<RunResult> {
    const { signal } = this.#options;
    const path = await source.resultFile;
    this.#resultFile = path ? createResultFile(locatorFor(this.#options)(path)) : undefined;
    signal?.addEventListener("abort", this.cancel);
    if (signal?.aborted) this.cancel();
    let exitCode = EXIT_FAILURE;
    try {
      this.#enter("load");
      exitCode = await this.#runAndClose(source);
      await this.#watch?.conclude(exitCode, this.#stopper.stop?.message);
      return this.#resultOf(exitCode);
    } catch (error) {
      await this.#watch?.conclude(exitCode, messageOf(error));
      throw error;
    } finally {
      this.#ended = true;
      signal?.removeEventListener("abort", this.cancel);
      this.#resultFile?.finish(this.#resultOf(exitCode));
    }
  }

  /** If this process is killed, the result file still says how far the run came, and that it did not succeed. */
  #enter(phase: RunPhase): void {
    // After a stop, an abandoned step may still report progress. Ignore it.
    if (this.#stopper.stop) return;
    this.#phase = phase;
    this.#resultFile?.write(this.#resultOf(EXIT_FAILURE));
  }

  async #runAndClose(source: SpecSource): Promise<number> {
    const stopper = this.#stopper;
    let exitCode = EXIT_FAILURE;
    try {
      exitCode = await this.#run(await source.load(this.#progress, stopper.abortSignal));
    } catch (thrown) {
      // A stop makes the step under way fail, and that is no fault.
      if (!stopper.stop) {
        const error = explained(thrown);
        await this.#host?.close({ error });
        throw error;
      }
    }
    const outcome = { exitCode: stopper.stop?.exitCode ?? exitCode, limit: stopper.stop?.message };
    if (outcome.limit) this.#options.onNotice(outcome.limit);
    await this.#host?.close(outcome);
    return outcome.exitCode;
  }

  async #run(spec: RunSpec): Promise<number> {
    const [options, stopper, progress] = [this.#options, this.#stopper, this.#progress];
    const ready = await stopper.unlessStopped(preflight(spec, options, progress));
    const { plan, runtime } = ready;
    const agent = spec.entrypoint ? undefined : ready.agent;
    if (agent) await (await import("../agents/prepare.js")).prepareAgent(agent, plan);
    stopper.abortSignal.throwIfAborted();
    progress.enter("prepare");
    const host = new SandboxHost({ ...ready, name: spec.name }, options, stopper);
    this.#host = host;
    const deploy = plan.restart === "always" ? runtime.deploy : undefined;
    await (deploy ? host.open(() => deploy(plan, host.context)) : host.openSandbox());
    this.#hasGateway = plan.network.kind === "gateway";
    this.#opened.resolve(host);
    const exitCode = deploy ? 0 : await this.#runPrograms(host, agent, spec.timeoutMs);
    if (this.#statusOf(exitCode) !== "cancelled") progress.enter("complete");
    return exitCode;
  }

  /** Set-up and the main program, which stop at the time limit, or when nobody reads the output any more. */
  async #runPrograms(host: SandboxHost, agent: AgentPlan | undefined, timeoutMs: number | undefined): Promise<number> {
    const { stdin, stdout, stderr, onNotice: notify, onEvent } = this.#options;
    const message = `The run reached its time limit of ${Number(timeoutMs) / 1000} s.`;
    const timer =
      timeoutMs &&
      setTimeout(() => host.stopper.end({ status: "timed_out", exitCode: EXIT_LIMIT, message }), timeoutMs);
    const releaseOutput = stopWhenClosed(stdout, host.stopper);
    try {
      await host.setUp();
      this.#enter("execute");
      const io = { stdin, stdout, stderr };
      this.#watch = agent && new (await import("../agents/watch.js")).AgentWatch(agent, io, { notify, onEvent });
      const exitCode = await (this.#watch ? runAgent(host, this.#watch) : host.spawn("main", io));
      requireWholeInput(stdin);
      return exitCode;
    } finally {
      clearTimeout(timer);
      releaseOutput();
    }
  }

  #resultOf(exitCode: number): RunResult {
    const finishedAt = new Date();
    return {
      version: 1,
      runId: this.id,
      startedAt: this.#startedAt.toISOString(),
      finishedAt: finishedAt.toISOString(),
      durationMillis: finishedAt.getTime() - this.#startedAt.getTime(),
      status: this.#statusOf(exitCode),
      phase: this.#phase,
      exitCode,
      sourceCommit: this.#progress.sourceCommit,
      egress: this.#host?.log.totals ?? { allowed: 0, refused: 0, bytesUp: 0, bytesDown: 0 },
      auditHead: this.#host?.log.head,
    };
  }

  #statusOf(exitCode: number): RunStatus {
    if (exitCode === 0) return "succeeded";
    return this.#stopper.stop?.status ?? (this.#stopper.signalled ? "cancelled" : "failed");
  }
}

async function runAgent(host: SandboxHost, watch: AgentWatch): Promise<number> {
  host.log.onRecord((record) => record.type === "decision" && watch.decided(record));
  void watch.stopped.then((stop) => host.stopper.end({ ...stop, status: "failed" }, "SIGKILL"));
  const exitCode = await host.spawn("main", watch.io).catch(async (error: unknown) => {
    await watch.finish(EXIT_FAILURE);
    throw error;
  });
  return watch.finish(exitCode);
}

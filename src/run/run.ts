import type { AgentWatch } from "../agents/watch.js";
import { newRunId } from "../audit/store.js";
import { EXIT_FAILURE, explained, HarnessError, messageOf } from "../errors.js";
import { deferred } from "../host/deferred.js";
import { locatorFor } from "../host/paths.js";
import { checkKeys } from "../spec/check-spec.js";
import type { RunSpec } from "../spec/spec.js";
import { type Enclosure, openEnclosure, openJournal } from "./enclosure.js";
import { armStops, runMain, runSetup, watchAgent } from "./execute.js";
import type { Journal } from "./journal.js";
import { requireWholeInput } from "./lost-streams.js";
import { checkOptions, type RunOptions, type SettledOptions, withDefaults } from "./options.js";
import { type Progress, preflight } from "./preflight.js";
import { createResultFile, type ResultFile, type RunPhase, type RunResult, type RunStatus } from "./result-file.js";
import { cancellation, Stopper } from "./stopper.js";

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
  // One that is no string is refused with the rest of the spec.
  const resultFile = typeof spec?.resultFile === "string" ? spec.resultFile : undefined;
  const load = async (progress: Progress): Promise<RunSpec> => {
    progress.enter("plan");
    checkKeys(spec);
    return spec;
  };
  return startRunFrom({ resultFile, load }, options);
}

export function startRunFrom(source: SpecSource, options: RunOptions): Run {
  return new Lifecycle(source, withDefaults(options));
}

class Lifecycle implements Run {
  readonly id = newRunId();
  readonly result: Promise<RunResult>;
  readonly #options: SettledOptions;
  readonly #progress: Progress = { runId: this.id, enter: (phase) => this.#enter(phase) };
  readonly #startedAt = new Date();
  readonly #stopper = new Stopper();
  readonly #opened = deferred<Enclosure>();
  #journal: Journal | undefined;
  #enclosure: Enclosure | undefined;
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

  cancel = (): void => this.#stopper.end(cancellation("SIGTERM"));

  async allow(...entries: string[]): Promise<void> {
    await (await this.#whileOpen()).rules.allow(entries, "library");
  }

  async revoke(...entries: string[]): Promise<void> {
    await (await this.#whileOpen()).rules.revoke(entries, "library");
  }

  summary(): string {
    return (this.#hasGateway && this.#journal?.summary()) || "";
  }

  async #whileOpen(): Promise<Enclosure> {
    await Promise.race([this.#opened.promise, this.result]);
    if (this.#ended) throw new HarnessError("not-found", `The run ${this.id} has ended.`);
    return this.#opened.promise;
  }

  async #reportOn(source: SpecSource): Promise<RunResult> {
    const { signal } = this.#options;
    const path = await source.resultFile;
    const file = path ? createResultFile(locatorFor(this.#options)(path)) : undefined;
    this.#resultFile = file;
    signal?.addEventListener("abort", this.cancel);
    if (signal?.aborted) this.cancel();
    let exitCode = EXIT_FAILURE;
    try {
      this.#enter("load");
      exitCode = await this.#recorded(source);
      await this.#watch?.conclude(exitCode, this.#stopper.stop?.message);
      return this.#resultOf(exitCode);
    } catch (error) {
      await this.#watch?.conclude(exitCode, messageOf(error));
      throw error;
    } finally {
      this.#ended = true;
      signal?.removeEventListener("abort", this.cancel);
      file?.finish(this.#resultOf(exitCode));
    }
  }

  /** If this process is killed, the result file still says how far the run came, and that it did not succeed. */
  #enter(phase: RunPhase): void {
    // A step that a stop left behind may still come here.
    if (this.#stopper.stop) return;
    this.#phase = phase;
    this.#resultFile?.write(this.#resultOf(EXIT_FAILURE));
  }

  async #recorded(source: SpecSource): Promise<number> {
    const faults: unknown[] = [];
    let exitCode = EXIT_FAILURE;
    try {
      exitCode = await this.#carryOut(await source.load(this.#progress, this.#stopper.abortSignal));
    } catch (error) {
      // A stop makes the step under way fail, and that is no fault.
      if (!this.#stopper.stop) faults.push(error);
    }
    this.#stopper.settle();
    await this.#enclosure?.close().catch((error: unknown) => faults.push(error));
    if (faults.length > 0) {
      const fault = explained(faults[0]);
      this.#journal?.end(EXIT_FAILURE, fault);
      throw fault;
    }
    const { stop } = this.#stopper;
    if (stop?.message) this.#options.onNotice(stop.message);
    this.#journal?.end(stop?.exitCode ?? exitCode, undefined, stop?.message);
    return stop?.exitCode ?? exitCode;
  }

  async #carryOut(spec: RunSpec): Promise<number> {
    const [options, stopper, progress] = [this.#options, this.#stopper, this.#progress];
    const { plan: planned, agent, facts, runtime } = await stopper.unlessStopped(preflight(spec, options, progress));
    if (agent && !spec.entrypoint) await (await import("../agents/prepare.js")).prepareAgent(agent, planned);
    stopper.abortSignal.throwIfAborted();

    progress.enter("prepare");
    const journal = openJournal(spec, facts, planned, options);
    this.#journal = journal;
    const signal = stopper.abortSignal;
    const enclosure = await openEnclosure({
      plan: planned,
      facts,
      runtime,
      journal,
      options,
      signal,
      cancel: this.cancel,
    });
    this.#hasGateway = planned.network.kind === "gateway";
    this.#enclosure = enclosure;
    this.#opened.resolve(enclosure);
    const execution = { enclosure, journal, stopper, options };
    const disarm = armStops(execution, spec.timeoutMs);
    try {
      if (planned.setup) await runSetup(execution, facts.setupList.rules);
      progress.enter("execute");
      if (agent && !spec.entrypoint) this.#watch = await watchAgent(execution, agent);
      const exitCode = await runMain(execution, this.#watch);
      requireWholeInput(options.stdin);
      if (this.#statusOf(exitCode) !== "cancelled") progress.enter("complete");
      return exitCode;
    } finally {
      disarm();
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
      egress: this.#journal?.totals ?? { allowed: 0, refused: 0, bytesUp: 0, bytesDown: 0 },
      auditHead: this.#journal?.head,
    };
  }

  #statusOf(exitCode: number): RunStatus {
    if (exitCode === 0) return "succeeded";
    return this.#stopper.stop?.status ?? (this.#stopper.signalled ? "cancelled" : "failed");
  }
}

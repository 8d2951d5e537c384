/** A run with a main program, in this process: from its spec to its result. */
import type { AgentPlan } from "../agents/plan.js";
import type { AgentWatch } from "../agents/watch.js";
import { EXIT_FAILURE, EXIT_LIMIT, explained, HarnessError, invalidInput, messageOf } from "../errors.js";
import { deferred } from "../host/async.js";
import { type Debug, debuggerFor } from "../host/debug.js";
import { locatorFor, realPath } from "../host/paths.js";
import type { ProgramIo } from "../runtimes/runtime.js";
import type { RunSpec } from "../spec/spec.js";
import type { DraftInUse } from "../workspace/draft/use.js";
import type { BuiltinRun } from "./builtin.js";
import { prepareDraft } from "./draft.js";
import { RUN_MODULES } from "./modules.js";
import type { Run, SettledOptions } from "./options.js";
import { type Progress, preflight } from "./preflight.js";
import { createResultFile, type ResultFile, type RunPhase, type RunResult, type RunStatus } from "./result-file.js";
import { SandboxHost } from "./sandbox-host.js";
import { cancellation, progressOf, requireWholeInput, Stopper, stopWhenClosed } from "./stopper.js";

/** Where a run's spec comes from, for a front end whose own first steps belong in the result file. */
export interface SpecSource {
  resultFile?: string;
  load(progress: Progress, signal: AbortSignal): Promise<RunSpec>;
}

export class LocalRun implements Run {
  readonly id: string;
  readonly detached = false;
  readonly result: Promise<RunResult>;
  readonly #options: SettledOptions;
  readonly #progress: Progress;
  readonly #debug: Debug;
  /** Resolved when the run gives up on output that nobody reads. */
  readonly #stalled = deferred();
  readonly #startedAt = new Date();
  readonly #stopper = new Stopper();
  readonly #opened = deferred<SandboxHost>();
  readonly cancel = this.#stopper.cancel;
  #host: SandboxHost | undefined;
  #watch: AgentWatch | undefined;
  #builtin: BuiltinRun | undefined;
  #resultFile: ResultFile | undefined;
  #changes: Awaited<ReturnType<DraftInUse["finish"]>> | undefined;
  #phase: RunPhase = "load";
  #hasGateway = false;
  #ended = false;
  #timer: NodeJS.Timeout | undefined;
  /** Why the program failed, if harness knows. */
  #cause: string | undefined;

  constructor(id: string, source: SpecSource, options: SettledOptions) {
    this.id = id;
    this.#progress = { runId: id, enter: (phase) => this.#enter(phase) };
    this.#debug = debuggerFor(id, options);
    this.#options = options;
    this.result = this.#reportOn(source);
  }

  started(): Promise<boolean> {
    const running = this.#opened.promise.then((host) => host.started.promise);
    return Promise.race([running.then(() => true), this.result.then(() => false)]);
  }

  signal(name: NodeJS.Signals): void {
    this.#debug("signal", { name });
    this.#stopper.forward(name);
  }

  async allow(...entries: string[]): Promise<void> {
    await (await this.#whileOpen()).rules.allow(entries, "library");
  }

  async revoke(...entries: string[]): Promise<void> {
    await (await this.#whileOpen()).rules.revoke(entries, "library");
  }

  summary(): string {
    return [this.#hasGateway && this.#host?.log.summary(), this.#changes?.summary].filter(Boolean).join("\n");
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
    const stopWatching = this.#watchOutput();
    let exitCode = EXIT_FAILURE;
    try {
      this.#enter("load");
      exitCode = await this.#runAndClose(source).finally(async () => {
        this.#changes = await this.#progress.draft?.finish();
      });
      await Promise.race([
        this.#watch?.conclude(exitCode, this.#stopper.stop?.message ?? this.#cause),
        this.#stalled.promise,
      ]);
      return this.#resultOf(exitCode);
    } catch (error) {
      await Promise.race([this.#watch?.conclude(exitCode, messageOf(error)), this.#stalled.promise]);
      throw error;
    } finally {
      this.#ended = true;
      this.#debug("end", { exitCode });
      clearTimeout(this.#timer);
      stopWatching();
      signal?.removeEventListener("abort", this.cancel);
      this.#resultFile?.finish(this.#resultOf(exitCode));
    }
  }

  #watchOutput(): () => void {
    const { stdout, stderr, onNotice } = this.#options;
    const giveUp = (): void => {
      onNotice("Nothing reads the program's output, so the rest of it is dropped.");
      this.#stopper.end(cancellation("SIGTERM"), "SIGKILL");
      this.#stalled.resolve();
    };
    return this.#stopper.whenStalled(() => progressOf(stdout, stderr), giveUp);
  }

  /** If this process is killed, the result file still says how far the run came, and that it did not succeed. */
  #enter(phase: RunPhase): void {
    // After a stop, an abandoned step may still report progress. Ignore it.
    if (this.#stopper.stop) return;
    this.#phase = phase;
    this.#debug(phase);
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
    const outcome = { exitCode: stopper.stop?.exitCode ?? exitCode, limit: stopper.stop?.message ?? this.#cause };
    if (outcome.limit) this.#options.onNotice(outcome.limit);
    await this.#host?.close(outcome);
    const overBudget = this.#host?.overBudget;
    if (!overBudget?.limit) return outcome.exitCode;
    this.#cause = overBudget.limit;
    this.#options.onNotice(overBudget.limit);
    return overBudget.exitCode;
  }

  async #run(spec: RunSpec): Promise<number> {
    const [options, stopper, progress] = [this.#options, this.#stopper, this.#progress];
    const ready = await stopper.unlessStopped(preflight(spec, options, progress));
    const { plan, runtime } = ready;
    if (options.background) requireKeptLog(ready.facts.logFile);
    const agent = spec.entrypoint ? undefined : ready.agent;
    if (agent) await (await RUN_MODULES.agents()).prepareAgent(agent, plan);
    stopper.abortSignal.throwIfAborted();
    progress.enter("prepare");
    progress.draft ??= await prepareDraft(ready, spec, options, stopper.abortSignal);
    const host = new SandboxHost({ ...ready, name: spec.name }, options, stopper);
    this.#host = host;
    const deploy = plan.restart === "always" ? runtime.deploy : undefined;
    if (deploy) host.log.describe({ clusterCommands: (await host.open(() => deploy(plan, host.context))).commands });
    else await host.openSandbox();
    if (agent?.loop)
      this.#builtin = new (await RUN_MODULES.builtin()).BuiltinRun(host, { ...ready, agent }, agent.loop, options);
    this.#debug("open", { runtime: plan.runtime, network: plan.network.kind, mounts: plan.mounts.length });
    this.#hasGateway = plan.network.kind === "gateway";
    this.#opened.resolve(host);
    const abandoned = this.#stalled.promise.then(() => EXIT_FAILURE);
    const exitCode = deploy
      ? 0
      : await Promise.race([this.#runPrograms(host, agent, plan.main.cwd, ready.spec.timeoutMs), abandoned]);
    if (this.#statusOf(exitCode) !== "cancelled") progress.enter("complete");
    return exitCode;
  }

  /** Set-up and the main program, which stop at the time limit, or when nobody reads the output any more. */
  async #runPrograms(
    host: SandboxHost,
    agent: AgentPlan | undefined,
    cwd: string,
    timeoutMs: number | undefined,
  ): Promise<number> {
    const { stdin, stdout, stderr, onNotice: notify, onEvent, onSuspend, background } = this.#options;
    const message = `The run reached its time limit of ${Number(timeoutMs) / 1000} s.`;
    const stop = (): void => host.stopper.end({ status: "timed_out", exitCode: EXIT_LIMIT, message });
    // The timer stays set after the program ends, because a stalled reader of the log could hold up the clean-up too.
    if (timeoutMs) this.#timer = setTimeout(stop, timeoutMs);
    const releaseOutput = stopWhenClosed(stdout, host.stopper);
    try {
      await host.setUp();
      this.#enter("execute");
      const io = background?.io ?? {
        stdin,
        stdout,
        stderr,
        onSuspend: onSuspend && (() => host.whileFrozen(onSuspend)),
      };
      const turn = agent?.turn && new (await RUN_MODULES.turn()).AcpTurn(agent.turn, { cwd, piped: io.stdin });
      const watching = { notify, onEvent, turn, offer: this.#builtin?.offer };
      this.#watch = agent && new (await RUN_MODULES.agents()).AgentWatch(agent, io, watching);
      const exitCode = await (this.#watch ? runAgent(host, this.#watch, io, this.#builtin) : host.spawn("main", io));
      requireWholeInput(stdin);
      if (!host.stopper.stop && !host.stopper.signalled) this.#cause = await host.explainExit(exitCode);
      return exitCode;
    } finally {
      releaseOutput();
    }
  }

  #resultOf(exitCode: number): RunResult {
    const finishedAt = new Date();
    const { draft } = this.#progress;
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
      draft: this.#changes?.outcome ?? (draft && { id: draft.id, kept: true }),
      egress: this.#host?.log.totals ?? { allowed: 0, refused: 0, bytesUp: 0, bytesDown: 0 },
      usage: this.#host?.log.usage,
      auditHead: this.#host?.log.head,
    };
  }

  #statusOf(exitCode: number): RunStatus {
    if (exitCode === 0) return "succeeded";
    return this.#stopper.stop?.status ?? (this.#stopper.signalled ? "cancelled" : "failed");
  }
}

async function runAgent(host: SandboxHost, watch: AgentWatch, io: ProgramIo, builtin?: BuiltinRun): Promise<number> {
  host.log.onRecord((record) => record.type === "decision" && watch.decided(record));
  void watch.stopped.then((stop) => host.stopper.end({ ...stop, status: "failed" }, "SIGKILL"));
  const streams = { ...io, ...watch.io };
  const running = builtin
    ? host.spawnMainWith((sandbox) => builtin.start(sandbox, streams))
    : host.spawn("main", streams);
  const exitCode = await running.catch(async (error: unknown) => {
    await watch.finish(EXIT_FAILURE);
    throw error;
  });
  return watch.finish(exitCode);
}

/** A background process has no standard streams, so a log sent to one would be lost. */
function requireKeptLog(file: string): void {
  if (file === "/dev/null" || !["/dev/null", "/dev/tty"].includes(realPath(file))) return;
  throw invalidInput(
    `A detached run cannot write its audit log to ${file}.`,
    "Name a file, or use `harness audit follow`.",
  );
}

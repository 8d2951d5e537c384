/** The one lifecycle. A run, a session, a lone gateway and a Deployment each open a `RunHost`, work, and close it. */

import type { GatewayControl, Supervisor } from "../../gateway/protocol/roles.js";
import { runFolder } from "../audit/store.js";
import type { ListContext } from "../egress/list.js";
import { EXIT_FAILURE, explained, HarnessError } from "../errors.js";
import { deferred } from "../host/async.js";
import { foldersOf } from "../host/environment.js";
import { dialLoopback } from "../host/loopback.js";
import { doesNotAllow, entriesBeyond } from "../plan/policy/ceiling.js";
import { type CompanyPolicy, deniedByPolicy } from "../plan/policy/policy.js";
import { isOutdated } from "../plan/policy/read.js";
import { BudgetWatch } from "./budget.js";
import { type ControlledRun, serveControl } from "./control/server.js";
import { type LoggedRun, RunLog } from "./log.js";
import type { SettledOptions } from "./options.js";
import { Questions } from "./questions.js";
import { LiveRules } from "./rules.js";
import { Stopper } from "./stopper.js";

export interface HostedRun extends LoggedRun {
  /** The allowlist file that the answer "save" adds to. */
  listFile?: string;
  listContext: ListContext;
}

/** What a run keeps open: a sandbox, or a gateway alone. A Deployment has only an image. */
export interface Resource {
  image?: string;
  gateway?: GatewayControl;
  /** Resolves with the cause if the resource is lost. */
  failed?: Promise<unknown>;
  close?(): Promise<void>;
}

/** How a run ended: by itself or at a `limit`, or else through a fault. */
export type Outcome = { exitCode: number; limit?: string } | { error: unknown };

/** Owns a run's log, live rules, questions and control socket, and closes them with its resource. */
export class RunHost {
  readonly log: RunLog;
  readonly rules: LiveRules;
  readonly stopper: Stopper;
  /** What a gateway of this run is given. */
  readonly supervisor: Supervisor = {
    record: (entries) => this.log.append(entries),
    dialMachine: dialLoopback,
    ask: async (host, port) =>
      !isOutdated(this.#policy) && (await this.#questions.ask(host, port)) && !isOutdated(this.#policy),
  };
  /** Resolves with the cause when the log or the resource fails. It never rejects. */
  readonly failed: Promise<unknown>;
  protected readonly options: SettledOptions;
  readonly #folder: string;
  readonly #policy: CompanyPolicy | undefined;
  readonly #budget: BudgetWatch | undefined;
  readonly #questions: Questions;
  readonly #lost = deferred<unknown>();
  readonly #closers: (() => unknown)[] = [() => this.#questions.close()];
  readonly #stopWatching: () => void;
  #gateway: GatewayControl | undefined;

  /** Registers the run. From here on the caller must call `close`, whatever happens. */
  constructor(run: HostedRun, options: SettledOptions, stopper = new Stopper()) {
    const folders = foldersOf(options.env);
    this.options = options;
    this.stopper = stopper;
    this.#folder = runFolder(folders, run.info.id);
    this.#policy = run.policy;
    this.log = new RunLog(folders, run, options.onNotice);
    this.#stopWatching = stopper.whenStalled(
      () => this.log.backlog || undefined,
      () => this.log.abandon(),
    );
    if (options.onRecord) this.log.onRecord(options.onRecord);
    const budget = run.gateway?.filters?.budget;
    this.#budget = budget && new BudgetWatch(budget, this.log, stopper);
    this.failed = Promise.race([this.log.failed, this.#lost.promise]);
    this.rules = new LiveRules(
      () => this.#gateway,
      run.gateway?.policy.rules ?? [],
      this.log,
      run.listContext,
      (rules) => this.#checkWidening(rules),
    );
    this.#questions = new Questions({
      answerer: options.ask,
      allow: (entry) => this.rules.allow([entry], "ask"),
      listFile: run.listFile,
      notify: options.onNotice,
    });
  }

  /** The outcome of a run whose program ended by itself, but past its budget. It is certain only after `close`. */
  get overBudget(): { exitCode: number; limit?: string } | undefined {
    const stop = this.stopper.stop || this.stopper.signalled ? undefined : this.#budget?.stop;
    return stop && { exitCode: stop.exitCode, limit: stop.message };
  }

  /** Acquires the resource, writes the `start` record, and opens the control socket. */
  async open<Acquired extends Resource>(acquire: (supervisor: Supervisor) => Promise<Acquired>): Promise<Acquired> {
    const resource = await acquire(this.supervisor);
    this.onClose(() => resource.close?.());
    void resource.failed?.then(this.#lost.resolve);
    this.#gateway = resource.gateway;
    const begun = this.log.begin(resource.image);
    // If the log's reader is slow, only traffic waits for it. A write that fails later is reported through `failed`.
    if (this.log.backlog > 0) begun.catch(() => {});
    else await begun;
    this.onClose(await serveControl(this.#folder, this.#control(), this.#questions));
    return resource;
  }

  /** For a run with no program of its own. Resolves when it is cancelled, or with the cause when it fails. */
  untilEnded(): Promise<unknown> {
    return this.stopper.unlessStopped(this.failed).catch(() => undefined);
  }

  /** Closes everything and writes the `end` record. Rejects if that fails, unless the outcome was a fault already. */
  async close(outcome: Outcome): Promise<void> {
    this.stopper.settle();
    const closed = await Promise.allSettled(this.#closers.splice(0).map(async (close) => close()));
    const failure = "error" in outcome ? undefined : closed.find((one) => one.status === "rejected");
    const ending = failure
      ? { error: explained(failure.reason) }
      : "error" in outcome
        ? outcome
        : (this.overBudget ?? outcome);
    const logged =
      "error" in ending
        ? this.log.end(EXIT_FAILURE, ending.error)
        : this.log.end(ending.exitCode, undefined, ending.limit);
    await logged.finally(this.#stopWatching);
    if (failure && "error" in ending) throw ending.error;
  }

  /** Runs a further program for a client of the control socket, and resolves to its exit code. */
  protected exec(..._: Parameters<ControlledRun["exec"]>): Promise<number> {
    throw new HarnessError("unsupported", "This run is a gateway alone, so it has no sandbox to join.");
  }

  /** Ends the run through a fault that the resource itself cannot see. */
  protected fail(cause: unknown): void {
    this.#lost.resolve(cause);
  }

  onClose(close: () => unknown): void {
    this.#closers.push(close);
  }

  /** A run keeps the policy that it started under. Once that has changed, the run is given nothing more. */
  requireCurrentPolicy(): void {
    if (isOutdated(this.#policy)) throw deniedByPolicy("has changed since this run started", "Start a new run.");
  }

  /** The gateway would refuse such a host anyway. This tells the user at once, and keeps the entry out of the log. */
  #checkWidening(rules: string[]): void {
    this.requireCurrentPolicy();
    const beyond = this.#policy ? entriesBeyond(this.#policy.ceiling, rules) : [];
    if (beyond.length > 0) throw deniedByPolicy(`${doesNotAllow(beyond)}, so no entry was added`);
  }

  #control(): ControlledRun {
    return {
      allow: ({ entries, by }) => this.rules.allow(entries, by),
      revoke: ({ entries, by }) => this.rules.revoke(entries, by),
      cancel: this.stopper.cancel,
      signal: (name) => this.stopper.forward(name),
      exec: async (...request) => this.exec(...request),
      attach: (viewer) => {
        const leave = this.options.background?.attach?.(viewer);
        if (!leave) throw new HarnessError("unsupported", "This run has no screen to attach to.");
        return leave;
      },
    };
  }
}

import { hostname } from "node:os";
import type { GatewayConfig } from "../../gateway/protocol/config.js";
import type { LogExporter } from "../audit/exporter.js";
import { AuditLog } from "../audit/log.js";
import type { AuditEntry, AuditRecord, StartEntry, Totals } from "../audit/records.js";
import { forgetRun, type RunInfo, registerRun } from "../audit/store.js";
import { formatSummary } from "../audit/summary.js";
import type { ModelUsage } from "../audit/usage.js";
import { messageOf } from "../errors.js";
import { deferred } from "../host/async.js";
import { currentAccount, type Folders } from "../host/environment.js";
import { currentOwner } from "../host/owner.js";
import { VERSION } from "../host/package.js";
import { withoutCredentials } from "../plan/input/egress.js";
import type { LogFacts } from "../plan/input/log.js";
import type { CompanyPolicy } from "../plan/policy/policy.js";

export interface LoggedRun extends LogFacts {
  info: Omit<RunInfo, "owner" | "startedAt">;
  network: StartEntry["network"];
  gateway?: GatewayConfig;
  policy?: CompanyPolicy;
  agent?: string;
  /** The first word of the main program's command line. */
  program?: string;
}

const STALL_NOTICE_MS = 2000;

/** One run's audit log, from its `start` record to its `end`. */
export class RunLog {
  /** Resolves with the cause once a record could not be written. It never rejects. */
  readonly failed: Promise<unknown>;
  /** Stores the run's description again, with more in it. */
  readonly describe: (more: Partial<RunInfo>) => void;
  readonly #run: LoggedRun;
  readonly #log: AuditLog;
  readonly #exporter: LogExporter | undefined;
  readonly #listeners = new Set<(record: AuditRecord) => void>();
  readonly #failure = deferred<unknown>();
  readonly #notify: (message: string) => void;

  #begun = false;
  #toldOfStall = false;
  #isAbandoned = false;

  constructor(folders: Folders, run: LoggedRun, notify: (message: string) => void) {
    const { info } = run;
    const whole = { ...info, startedAt: new Date().toISOString(), owner: currentOwner() };
    this.describe = (more) => registerRun(folders, { ...whole, ...more });
    this.describe({});
    this.#notify = notify;
    this.#run = run;
    try {
      this.#log = AuditLog.open({ file: info.logFile, runId: info.id, signKey: run.signKey });
    } catch (error) {
      // Otherwise `harness audit` would take this for the last run, and find no log.
      forgetRun(folders, info.id);
      throw error;
    }
    this.#exporter = run.createExporter?.(notify);
    this.failed = this.#failure.promise;
  }

  get file(): string {
    return this.#log.file;
  }

  get head(): string {
    return this.#log.head;
  }

  get backlog(): number {
    return this.#log.backlog;
  }

  get totals(): Totals {
    return this.#log.tally.snapshot();
  }

  /** Absent unless the gateway meters the run. */
  get usage(): ModelUsage[] | undefined {
    return this.#run.gateway?.filters?.budget && this.#log.tally.usage.byModel;
  }

  summary(): string {
    return formatSummary(this.#log.tally, { runId: this.#run.info.id, file: this.file, head: this.head });
  }

  onRecord(listener: (record: AuditRecord) => void): void {
    this.#listeners.add(listener);
  }

  /** Writes the `start` record, once. Any other record that comes first does it too, without the image. */
  async begin(image?: string): Promise<void> {
    if (this.#begun) return;
    this.#begun = true;
    const { info, network, gateway, agent, program } = this.#run;
    const { policy, secrets = [], upstreamProxy, uploadLimits } = gateway ?? {};
    const budget = gateway?.filters?.budget;
    await this.append([
      {
        type: "start",
        version: VERSION,
        runtime: info.runtime,
        network,
        image,
        user: currentAccount().name,
        machine: hostname(),
        workspace: info.workspace,
        agent,
        // A whole command line that was quoted as one word may hold a secret.
        program: program && /^[^\s=]*/.exec(program)?.[0],
        policyHash: this.#run.policy?.sha256,
        mode: policy?.mode,
        rules: policy?.rules ?? [],
        requestRules: policy?.requestRules.length ? policy.requestRules : undefined,
        git: gateway?.filters?.git?.rules,
        cooldown: gateway?.filters?.cooldown?.duration,
        cooldownExcept: gateway?.filters?.cooldown?.except,
        secrets: secrets.length > 0 ? secrets.map(({ name, hosts }) => ({ name, hosts })) : undefined,
        uploadLimits,
        usageLimits: budget && { maxTokens: budget.maxTokens, budgetUsd: budget.budgetUsd },
        upstreamProxy: upstreamProxy && withoutCredentials(upstreamProxy),
      },
    ]);
  }

  /** Resolves once the entries are in the log. A listener that throws ends the run as a failed write does. */
  async append(entries: AuditEntry[]): Promise<void> {
    try {
      if (!this.#begun) await this.begin();
      const records = this.#log.append(entries);
      for (const record of records) this.#exporter?.add(record);
      if (this.backlog > 0) await this.#flush();
      for (const record of records) for (const listener of this.#listeners) listener(record);
    } catch (error) {
      this.#failure.resolve(error);
      throw error;
    }
  }

  /** `limit` is the message of the limit that ended the run, if one did and there was no `error`. */
  async end(exitCode: number, error?: unknown, limit?: string): Promise<void> {
    try {
      const cause = error === undefined ? limit : messageOf(error);
      await this.append([{ type: "end", exitCode, error: cause, totals: this.totals }]);
    } catch (failure) {
      // The first fault is the one to report.
      if (error === undefined && !this.#isAbandoned) throw failure;
    } finally {
      this.#log.close();
      await this.#exporter?.close();
    }
  }

  /** Stops waiting for a reader that has stalled. What waited for a record is refused. */
  abandon(): void {
    this.#isAbandoned = true;
    this.#notify(
      `Nothing reads the audit log ${this.file}, so its last records are lost. No traffic passed without one.`,
    );
    this.#log.close();
  }

  async #flush(): Promise<void> {
    const tell = (): void => {
      if (!this.#toldOfStall)
        this.#notify(`Waiting for the audit log ${this.file} to be read. Until then, no new traffic passes.`);
      this.#toldOfStall = true;
    };
    const timer = setTimeout(tell, STALL_NOTICE_MS);
    await this.#log.flush().finally(() => clearTimeout(timer));
  }
}

import type { GatewayConfig } from "../../gateway/protocol/config.js";
import { AuditLog } from "../audit/log.js";
import type { AuditEntry, AuditRecord, StartEntry, Totals } from "../audit/records.js";
import { forgetRun, type RunInfo, registerRun } from "../audit/store.js";
import { formatSummary } from "../audit/summary.js";
import { messageOf } from "../errors.js";
import { deferred } from "../host/deferred.js";
import type { Folders } from "../host/environment.js";
import { currentOwner } from "../host/owner.js";
import { VERSION } from "../host/package.js";
import { withoutCredentials } from "../plan/input/egress.js";

export interface LoggedRun {
  info: Omit<RunInfo, "owner" | "startedAt">;
  network: StartEntry["network"];
  gateway?: GatewayConfig;
}

/** One run's audit log, from its `start` record to its `end`. */
export class RunLog {
  /** Resolves with the cause once a record could not be written. It never rejects. */
  readonly failed: Promise<unknown>;
  readonly #run: LoggedRun;
  readonly #log: AuditLog;
  readonly #listeners = new Set<(record: AuditRecord) => void>();
  readonly #failure = deferred<unknown>();
  #begun = false;

  constructor(folders: Folders, run: LoggedRun) {
    const { info } = run;
    registerRun(folders, { ...info, startedAt: new Date().toISOString(), owner: currentOwner() });
    this.#run = run;
    try {
      this.#log = AuditLog.open({ file: info.logFile, runId: info.id });
    } catch (error) {
      // Otherwise `harness audit` would take this for the last run, and find no log.
      forgetRun(folders, info.id);
      throw error;
    }
    this.failed = this.#failure.promise;
  }

  get file(): string {
    return this.#log.file;
  }

  get head(): string {
    return this.#log.head;
  }

  get totals(): Totals {
    return { ...this.#log.tally.totals };
  }

  summary(): string {
    return formatSummary(this.#log.tally, { runId: this.#run.info.id, file: this.file, head: this.head });
  }

  onRecord(listener: (record: AuditRecord) => void): void {
    this.#listeners.add(listener);
  }

  /** Writes the `start` record, once. Any other record that comes first does it too, without the image. */
  begin(image?: string): void {
    if (this.#begun) return;
    this.#begun = true;
    const { info, network, gateway } = this.#run;
    const { policy, secrets = [], upstreamProxy, uploadLimits } = gateway ?? {};
    this.append([
      {
        type: "start",
        version: VERSION,
        runtime: info.runtime,
        network,
        image,
        mode: policy?.mode,
        rules: policy?.rules ?? [],
        requestRules: policy?.requestRules.length ? policy.requestRules : undefined,
        secrets: secrets.length > 0 ? secrets.map(({ name, hosts }) => ({ name, hosts })) : undefined,
        uploadLimits,
        upstreamProxy: upstreamProxy && withoutCredentials(upstreamProxy),
      },
    ]);
  }

  /** The entries are in the file when this returns. A listener that throws ends the run as a failed write does. */
  append(entries: AuditEntry[]): void {
    this.begin();
    try {
      for (const record of this.#log.append(entries)) {
        for (const listener of this.#listeners) listener(record);
      }
    } catch (error) {
      this.#failure.resolve(error);
      throw error;
    }
  }

  /** `limit` says which one ended a run that had no fault. */
  end(exitCode: number, error?: unknown, limit?: string): void {
    try {
      const cause = error === undefined ? limit : messageOf(error);
      this.append([{ type: "end", exitCode, error: cause, totals: this.totals }]);
    } catch (failure) {
      // The first fault is the one to report.
      if (error === undefined) throw failure;
    } finally {
      this.#log.close();
    }
  }
}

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
import { withoutCredentials } from "../plan/input/upstream-proxy.js";

export interface Opening extends Pick<StartEntry, "runtime" | "network" | "image"> {
  gateway?: GatewayConfig;
}

/** One run's audit log, from its `start` record to its `end`. */
export class Journal {
  /** Resolves with the cause once a record could not be written. It never rejects. */
  readonly failed: Promise<unknown>;
  readonly #runId: string;
  readonly #log: AuditLog;
  readonly #listeners = new Set<(record: AuditRecord) => void>();
  readonly #failure = deferred<unknown>();

  constructor(folders: Folders, info: Omit<RunInfo, "owner" | "startedAt">) {
    registerRun(folders, { ...info, startedAt: new Date().toISOString(), owner: currentOwner() });
    this.#runId = info.id;
    try {
      this.#log = AuditLog.open({ file: info.logFile, runId: info.id });
    } catch (error) {
      // It would be the last run, and `harness audit` would find no record of it.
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
    return formatSummary(this.#log.tally, { runId: this.#runId, file: this.file, head: this.head });
  }

  /** Returns the function that removes the listener. */
  onRecord(listener: (record: AuditRecord) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  begin({ gateway, ...opening }: Opening): void {
    const { policy, secrets = [], upstreamProxy, uploadLimits } = gateway ?? {};
    this.append([
      {
        type: "start",
        version: VERSION,
        ...opening,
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

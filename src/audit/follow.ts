import { setTimeout as sleep } from "node:timers/promises";
import type { CloseEntry, DecisionEntry } from "../../gateway/protocol/records.js";
import type { Folders } from "../host/environment.js";
import { printable } from "../host/quoting.js";
import { adviser, formatAdvice } from "./advice.js";
import { modeOf } from "./digest.js";
import { writerOf } from "./lock.js";
import { readLog } from "./read.js";
import type { AuditRecord } from "./records.js";
import type { LogSource } from "./source.js";
import { readRun } from "./store.js";
import { OpenConnections } from "./tally.js";
import { formatUsage } from "./usage.js";
import { formatBytes, formatCount, formatDestination, formatDuration, plural } from "./wording.js";

/** Polling, because file events do not cross network file systems or a container's mounts. */
const POLL_MS = 100;

/** Yields the source's records from the first, then each new one, until the writer ends or dies. */
export async function* followLog(folders: Folders, { file, run }: LogSource): AsyncGenerator<AuditRecord> {
  let writing = true;
  const waitForMore = async (): Promise<boolean> => {
    // After the writer has gone, read once more to get its last records.
    if (!writing) return false;
    writing = run ? readRun(folders, run.id)?.live === true : writerOf(file) !== undefined;
    if (writing) await sleep(POLL_MS);
    return true;
  };
  for await (const lines of readLog(file, waitForMore)) {
    for (const { record } of lines) if (record && (!run || record.run === run.id)) yield record;
  }
}

/** Formats each record as one line, for someone who watches a run. */
export class RecordFormatter {
  readonly #advise = adviser();
  readonly #open = new OpenConnections<string>();

  /** Some records get no line: an answered name lookup, and the end of a tool call that succeeded. */
  format(record: AuditRecord): string | undefined {
    const [word, text] = this.#words(record) ?? [];
    return word && printable(`${record.time.slice(11, 19)}  ${word.padEnd(7)}  ${text}`);
  }

  #words(record: AuditRecord): [string, string] | undefined {
    switch (record.type) {
      case "start":
        return [
          "start",
          `run ${record.run} on ${record.runtime}, ${modeOf(record)}, ${plural(record.rules.length, "rule")}`,
        ];
      case "decision":
        return record.decision === "allow" ? this.#allowed(record) : this.#refused(record);
      case "close":
        return ["closed", this.#closed(record)];
      case "usage":
        return ["usage", `${record.model}: ${formatUsage(record)}${record.estimated ? ", estimated" : ""}`];
      case "policy":
        return [record.action === "add" ? "added" : "removed", `${record.rule} by ${record.by}`];
      case "held-back": {
        const versions = record.versions.map(({ version }) => version).join(", ");
        return ["held", `${record.ecosystem} ${record.name}: ${plural(record.count, "version")} (${versions})`];
      }
      case "exec":
        return ["exec", `${record.exec}: ${record.command.join(" ")}`];
      case "exec-end":
        return ["exec", `${record.exec} ended with exit code ${record.exitCode}`];
      case "tool-call":
        return ["tool", `${record.call}: ${record.name} ${record.subject}`];
      case "approval":
        return ["tool", `${record.call} was ${record.approved ? "approved" : "denied"}`];
      case "tool-end":
        return record.isError ? ["tool", `${record.call} failed`] : undefined;
      case "end":
        return ["end", `exit code ${record.exitCode}${record.error ? `: ${record.error}` : ""}`];
    }
  }

  #allowed(entry: DecisionEntry): [string, string] | undefined {
    if (entry.via === "dns") return undefined;
    const subject = subjectOf(entry);
    this.#open.set(entry.id, subject);
    return ["allowed", `${subject}  ${entry.reason}${entry.rule ? ` as ${entry.rule}` : ""}`];
  }

  #refused(entry: DecisionEntry): [string, string] {
    const { count = 1, reason } = entry;
    const times = count > 1 ? ` (${formatCount(count)}×)` : "";
    return ["REFUSED", `${subjectOf(entry)}${times}  ${reason}: ${formatAdvice(this.#advise({ ...entry, count }))}`];
  }

  #closed({ id, bytesUp, bytesDown, ms, error }: CloseEntry): string {
    const traffic = `${formatBytes(bytesUp)} sent, ${formatBytes(bytesDown)} received in ${formatDuration(ms)}`;
    return `${this.#open.take(id) ?? `connection ${id}`}  ${traffic}${error ? `: ${error}` : ""}`;
  }
}

function subjectOf(entry: DecisionEntry): string {
  if (!entry.method) return formatDestination(entry);
  const release = entry.package && [`${entry.package.name} ${entry.package.version}`];
  const changes = entry.refs?.map(({ ref }) => ref) ?? entry.mutations ?? release;
  return `${entry.method} ${formatDestination(entry)}${entry.path ?? ""}${changes ? ` (${changes.join(", ")})` : ""}`;
}

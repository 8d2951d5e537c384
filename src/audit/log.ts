import type { KeyObject } from "node:crypto";
import { causeOf, HarnessError } from "../errors.js";
import { type LogFile, openLogFile } from "./log-file.js";
import { type AuditEntry, type AuditRecord, hashLine, seal } from "./records.js";
import { signLine } from "./signature.js";
import { Tally } from "./tally.js";

/** The writer of one run's records. Each holds the hash of the line before it. */
export class AuditLog {
  readonly file: string;
  readonly tally = new Tally();
  readonly #runId: string;
  readonly #target: LogFile;
  readonly #signKey: KeyObject | undefined;
  #seq: number;
  #head: string;
  #isFirstWrite = true;
  #failure: HarnessError | undefined;
  #closed = false;

  /** `file` may be new, a log to add this run to, a pipe or `/dev/stdout`. */
  static open({ file, runId, signKey }: { file: string; runId: string; signKey?: KeyObject }): AuditLog {
    try {
      return new AuditLog(file, runId, openLogFile(file, runId), signKey);
    } catch (error) {
      throw error instanceof HarnessError ? error : cannotWrite(file, error);
    }
  }

  private constructor(file: string, runId: string, target: LogFile, signKey: KeyObject | undefined) {
    this.file = file;
    this.#runId = runId;
    this.#target = target;
    this.#signKey = signKey;
    this.#seq = target.chain.seq;
    this.#head = target.chain.head;
  }

  /** The hash of the last line. Whoever keeps it can check later whether the log was rewritten. */
  get head(): string {
    return this.#head;
  }

  /** The bytes that the reader of a stream has not taken yet. */
  get backlog(): number {
    return this.#target.backlog;
  }

  /** A file has the records when this returns, and a stream after `flush`. After one failed write, every call throws. */
  append(entries: AuditEntry[]): AuditRecord[] {
    if (this.#failure) throw this.#failure;
    if (entries.length === 0) return [];
    const time = new Date().toISOString();
    let prev = this.#head;
    let text = this.#isFirstWrite && this.#target.chain.unterminated ? "\n" : "";
    const records = entries.map((entry): AuditRecord => {
      const record = { v: 1 as const, seq: ++this.#seq, time, run: this.#runId, ...entry, prev };
      const line = entry.type === "end" ? this.#finish(JSON.stringify(record)) : JSON.stringify(record);
      prev = hashLine(line);
      text += `${line}\n`;
      // Parse the line, so that the returned record includes the seal.
      return record.type === "end" ? JSON.parse(line) : record;
    });
    this.#write(text);
    this.#head = prev;
    for (const entry of entries) this.tally.add(entry);
    return records;
  }

  async flush(): Promise<void> {
    await this.#target.flush().catch((error: unknown) => {
      this.#failure = cannotWrite(this.file, error);
      throw this.#failure;
    });
  }

  close(): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#failure ??= cannotWrite(this.file, new Error("it is closed"));
    this.#target.close();
  }

  #finish(endLine: string): string {
    return seal(this.#signKey ? signLine(endLine, this.#signKey) : endLine);
  }

  #write(text: string): void {
    try {
      this.#target.write(text);
      this.#isFirstWrite = false;
    } catch (error) {
      this.#failure = cannotWrite(this.file, error);
      throw this.#failure;
    }
  }
}

function cannotWrite(file: string, error: unknown): HarnessError {
  return new HarnessError("audit-log-failed", `Cannot write the audit log ${file}: ${causeOf(error)}.`, {
    fix: "Nothing leaves a sandbox unrecorded. Put that right, or name another file with --audit-log.",
    cause: error,
  });
}

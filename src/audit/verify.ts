/** Checks that a log's hash chain is intact. */
import type { KeyObject } from "node:crypto";
import { HarnessError, invalidInput } from "../errors.js";
import { writerOf } from "./lock.js";
import { looksCutOff } from "./parse.js";
import { type LogLine, readLog } from "./read.js";
import { type AuditRecord, CHAIN_START, type EndRecord, hashLine, isSealed } from "./records.js";
import { isSignedBy, keyIdOf } from "./signature.js";
import type { LogSource } from "./source.js";

const MAX_PROBLEMS = 20;

export interface VerifyOptions {
  /** The hash that the run printed as it ended, or at least its first 16 digits. */
  head?: string;
  /** The end of each of the source's runs must be signed with this key's private half. */
  publicKey?: KeyObject;
  /** Gets each of the source's records, even where the chain is broken, so that the caller needs no second pass. */
  onRecord?(record: AuditRecord): void;
}

/** Checks the chain from the file's first line to its last, or to the last line of the source's run. */
export async function verifyLog({ file, run }: LogSource, options: VerifyOptions = {}): Promise<Verification> {
  const chain = new ChainCheck(options.head === undefined ? undefined : parseHead(options.head));
  let reached = false;
  for await (const lines of readLog(file)) {
    for (const line of lines) {
      const { record } = line;
      if (record && (!run || record.run === run.id)) {
        reached = true;
        options.onRecord?.(record);
        if (options.publicKey && record.type === "end") chain.checkSignature(record, line, options.publicKey);
      } else if (reached && record?.type === "start") return chain.finish();
      chain.add(line);
    }
  }
  const verification = chain.finish(writerOf(file));
  if (run && !reached && verification.records > 0) {
    throw new HarnessError("not-found", `${file} holds no record of run ${run.id}.`, {
      fix: "The file was replaced since. Name the file instead of the run to read what it holds now.",
    });
  }
  return verification;
}

function parseHead(text: string): string {
  const head = text.trim().toLowerCase();
  if (/^[0-9a-f]{16,64}$/.test(head)) return head;
  throw invalidInput(
    `"${text}" is not a hash.`,
    "Give the hash from the run's summary, or at least its first 16 digits.",
  );
}

export interface Problem {
  kind:
    | "edited"
    | "missing"
    | "out-of-order"
    | "unreadable"
    | "cut-off"
    | "no-end"
    | "wrong-head"
    | "unsigned"
    | "wrong-signature";
  line: number;
  message: string;
}

export interface Verification {
  /** Whether every record is in place and every run has its end. */
  ok: boolean;
  records: number;
  /** The hash of the last line. */
  head: string;
  /** The first twenty. */
  problems: Problem[];
}

/** Whether a problem shows tampering, as opposed to a crash, a full disk or a run still in progress. */
export function isAlteration({ kind }: Problem): boolean {
  return kind !== "cut-off" && kind !== "no-end";
}

/** Checks a log's lines, in order, against the hashes and numbers that they hold. */
class ChainCheck {
  readonly #problems: Problem[] = [];
  readonly #expectedHead: string | undefined;
  #expectedHeadLine: number | undefined;
  #records = 0;
  #previous = { line: 0, seq: 0, hash: CHAIN_START };
  /** The last line that held a record. An unreadable line after it may have replaced a record, or been inserted. */
  #previousRecord = this.#previous;
  /** The run whose `end` record is still to come. */
  #unended: string | undefined;

  /** `expectedHead` is a hash, or the beginning of one, in lower case. */
  constructor(expectedHead?: string) {
    this.#expectedHead = expectedHead;
  }

  add({ number, text, record }: LogLine): void {
    let seq = this.#previous.seq + 1;
    if (record) {
      seq = this.#checkLink(record, number);
      this.#checkRun(record, number, text);
      this.#records += 1;
    } else if (looksCutOff(text)) this.#report("cut-off", number, "this record is incomplete.");
    else this.#report("unreadable", number, "this is not a record.");
    this.#previous = { line: number, seq, hash: hashLine(text) };
    if (record) this.#previousRecord = this.#previous;
    if (this.#expectedHead && this.#previous.hash.startsWith(this.#expectedHead)) this.#expectedHeadLine = number;
  }

  checkSignature({ run, keyId }: EndRecord, { number, text }: LogLine, publicKey: KeyObject): void {
    if (isSignedBy(text, publicKey)) return;
    if (keyId === undefined) {
      this.#report("unsigned", number, `run ${run} is not signed: it had no --sign-key, or its log was rewritten.`);
    } else if (keyId === keyIdOf(publicKey)) {
      this.#report("wrong-signature", number, `the signature of run ${run} does not match: its log was rewritten.`);
    } else this.#report("wrong-signature", number, `run ${run} names another key, whose id is ${keyId}.`);
  }

  /** `writer` is the run that is still writing the log, if one is. */
  finish(writer?: string): Verification {
    const { line, hash } = this.#previous;
    if (this.#records === 0) this.#report("no-end", line || 1, "the log holds no record.");
    else if (this.#unended && this.#unended === writer) {
      this.#report("no-end", line, `run ${writer} is still live, so the log has no end yet.`);
    } else this.#checkEnded();
    if (this.#expectedHead && !hash.startsWith(this.#expectedHead)) {
      const found = this.#expectedHeadLine;
      const message = found
        ? `the given hash is that of line ${found}, so it does not vouch for the lines after that.`
        : "no line has the given hash: the log was rewritten or shortened, or the hash is another log's.";
      this.#report("wrong-head", line || 1, message);
    }
    return { ok: this.#problems.length === 0, records: this.#records, head: hash, problems: this.#problems };
  }

  /** Checks that a record follows the line before it. Returns the `seq` from which the chain goes on. */
  #checkLink({ seq, prev }: AuditRecord, line: number): number {
    const before = prev === this.#previousRecord.hash ? this.#previousRecord : this.#previous;
    const expected = before.seq + 1;
    if (prev === before.hash) {
      if (seq !== expected) this.#report("edited", line, `this record was edited: its number should be ${expected}.`);
      return expected;
    }
    if (seq === expected && before.line === 0) this.#report("edited", line, "this record was edited.");
    else if (seq === expected) {
      this.#report("edited", before.line, "this record was edited: the next one holds a different hash of it.");
    } else if (seq > expected) {
      const missing = seq - expected === 1 ? `record ${expected} was` : `records ${expected} to ${seq - 1} were`;
      this.#report("missing", line, `${missing} removed or moved from before this line.`);
    } else this.#report("out-of-order", line, `record ${seq} is out of order: it follows record ${before.seq}.`);
    return seq;
  }

  #checkRun(record: AuditRecord, line: number, text: string): void {
    if (record.type === "start") this.#checkEnded();
    if (record.type === "end" && !isSealed(text)) {
      this.#report("edited", line, "this record was edited: it does not match its own seal.");
    }
    this.#unended = record.type === "end" ? undefined : record.run;
  }

  #checkEnded(): void {
    if (this.#unended === undefined) return;
    const message = `run ${this.#unended} has no end record: it was killed, or its last lines were removed.`;
    this.#report("no-end", this.#previous.line, message);
  }

  #report(kind: Problem["kind"], line: number, message: string): void {
    const problem = { kind, line, message };
    if (this.#problems.some((known) => known.line === line && known.kind === kind)) return;
    // Always keep the first alteration, even if crashes have filled the list.
    const firstAlteration = isAlteration(problem) && !this.#problems.some(isAlteration);
    if (this.#problems.length < MAX_PROBLEMS) this.#problems.push(problem);
    else if (firstAlteration) this.#problems[MAX_PROBLEMS - 1] = problem;
  }
}

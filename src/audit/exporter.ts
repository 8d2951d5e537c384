/**
 * Sends copies of a run's records to a collector. Traffic waits only for the local log. OpenTelemetry's
 * SDK is not used, because its variables could redirect or disable an export that a company's policy demands.
 */
import { once } from "node:events";
import { request as httpRequest, type IncomingMessage } from "node:http";
import { request as httpsRequest } from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import { errnoOf, messageOf } from "../errors.js";
import { type Collector, encodeRecord, encodeRequest } from "./otlp.js";
import type { AuditRecord, StartEntry } from "./records.js";
import { plural } from "./wording.js";

export const EXPORT_LIMITS = {
  queuedCharacters: 16_000_000,
  batchCharacters: 500_000,
  /** How long records gather before they are sent. */
  delayMs: 200,
  longestRetryMs: 30_000,
  requestMs: 10_000,
  /** How long the end of a run waits for the collector. */
  closeMs: 2000,
};

/** The statuses after which OTLP tells a client to try again. */
const RETRYABLE: readonly number[] = [429, 502, 503, 504];
const MAX_ANSWER_LENGTH = 65_536;

export class LogExporter {
  readonly #collector: Collector;
  readonly #notify: (message: string) => void;
  readonly #limits: typeof EXPORT_LIMITS;
  readonly #queue: string[] = [];
  /** Aborted when the run ends, which cuts a pause short. */
  readonly #closing = new AbortController();
  /** Aborted `closeMs` later, which cancels the request in flight. */
  readonly #givenUp = new AbortController();
  #start: Pick<StartEntry, "user" | "machine"> = {};
  #queuedCharacters = 0;
  #sending: Promise<void> | undefined;
  #lost = 0;
  #cause = "it was too slow";

  constructor(collector: Collector, notify: (message: string) => void, limits = EXPORT_LIMITS) {
    this.#collector = collector;
    this.#notify = notify;
    this.#limits = limits;
  }

  add(record: AuditRecord): void {
    if (record.type === "start") this.#start = record;
    // The `end` record is always queued, since its `seq` tells the collector how many records there were.
    if (this.#queuedCharacters >= this.#limits.queuedCharacters && record.type !== "end") {
      this.#lost += 1;
      return;
    }
    const encoded = encodeRecord(record);
    this.#queue.push(encoded);
    this.#queuedCharacters += encoded.length;
    this.#sending ??= this.#drain();
  }

  /** Sends what is left, within the time limit, and tells the user if any record did not arrive. It never rejects. */
  async close(): Promise<void> {
    this.#closing.abort();
    const timer = setTimeout(() => this.#givenUp.abort(), this.#limits.closeMs);
    await this.#sending;
    clearTimeout(timer);
    const missing = this.#lost + this.#queue.length;
    if (missing === 0) return;
    const { origin } = new URL(this.#collector.url);
    this.#notify(
      `The collector at ${origin} did not take ${plural(missing, "record")}: ${this.#cause}. The audit log has them all.`,
    );
  }

  async #drain(): Promise<void> {
    const { delayMs, longestRetryMs } = this.#limits;
    const { signal } = this.#closing;
    for (let pauseMs = delayMs; this.#queue.length > 0; ) {
      if (pauseMs > 0) await sleep(pauseMs, undefined, { signal }).catch(() => {});
      const isLastTry = signal.aborted;
      const batch = this.#nextBatch();
      if (await this.#send(batch)) {
        for (const record of this.#queue.splice(0, batch.length)) this.#queuedCharacters -= record.length;
        pauseMs = 0;
      } else if (isLastTry) break;
      else pauseMs = Math.min(Math.max(2 * pauseMs, delayMs), longestRetryMs);
    }
    this.#sending = undefined;
  }

  #nextBatch(): string[] {
    let [count, room] = [0, this.#limits.batchCharacters];
    while (count < this.#queue.length && room > 0) room -= this.#queue[count++]?.length ?? 0;
    return this.#queue.slice(0, count);
  }

  /** Resolves to false if the batch is to be sent again. */
  async #send(batch: string[]): Promise<boolean> {
    try {
      const { status, answer } = await this.#post(encodeRequest(batch, this.#start));
      const isTaken = status >= 200 && status < 300;
      const rejected = isTaken ? rejectedIn(answer) : batch.length;
      if (rejected > 0) this.#cause = isTaken ? "it rejected them" : `it answered ${status}`;
      if (RETRYABLE.includes(status)) return false;
      this.#lost += rejected;
      return true;
    } catch (error) {
      if (!this.#givenUp.signal.aborted) this.#cause = errnoOf(error) ?? messageOf(error);
      return false;
    }
  }

  async #post(body: string): Promise<{ status: number; answer: string }> {
    const { url, headers } = this.#collector;
    const { signal } = this.#givenUp;
    signal.throwIfAborted();
    const options = { method: "POST", headers: { ...headers, "Content-Type": "application/json" }, signal };
    const request = (url.startsWith("https:") ? httpsRequest : httpRequest)(url, options);
    const timer = setTimeout(() => request.destroy(new Error("it was too slow")), this.#limits.requestMs);
    try {
      const [response] = (await once(request.on("error", () => {}).end(body), "response")) as [IncomingMessage];
      let answer = "";
      for await (const text of response.setEncoding("utf8")) {
        answer += text;
        if (answer.length > MAX_ANSWER_LENGTH) break;
      }
      return { status: response.statusCode ?? 0, answer };
    } finally {
      clearTimeout(timer);
    }
  }
}

/** A collector may answer 200 and still reject a part of the batch. */
function rejectedIn(answer: string): number {
  return Number(/"rejectedLogRecords"\s*:\s*"?(\d+)/.exec(answer)?.[1] ?? 0);
}

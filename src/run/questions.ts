import { appendFileSync, readFileSync, statSync } from "node:fs";
import { getBOMEncoding, legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { exactEntry } from "../audit/advice.js";
import { messageOf } from "../errors.js";

/** Allow the connections that wait now; allow for this run; also add to the list file; refuse for this run. */
export type Answer = "once" | "run" | "save" | "no";

export interface Question {
  host: string;
  port: number;
  /** What `run` and `save` would add. */
  entry: string;
  canSave: boolean;
}

/** Gets one question at a time. `signal` aborts when the answer is no longer wanted. */
export type Answerer = (question: Question, signal: AbortSignal) => Promise<Answer>;

export interface QuestionsOptions {
  /** Without one, questions go to whoever follows the run. */
  answerer?: Answerer;
  allow(entry: string): Promise<void>;
  listFile?: string;
  notify(message: string): void;
}

const ANSWER_TIMEOUT_MS = 60_000;
/** The sandbox chooses the names, so it must not be able to wear a person down with them. */
const MAX_WAITING = 5;
const MAX_PER_MINUTE = 12;

interface Pending {
  question: Question;
  verdict: Promise<boolean>;
  isAnswered: boolean;
  settle(verdict: boolean | Promise<boolean>): void;
}

/** The questions of a run in ask mode. Whatever goes wrong, the answer is no. */
export class Questions {
  readonly #options: QuestionsOptions;
  readonly #answerers: Answerer[];
  readonly #waiting = new Map<string, Pending>();
  /** Grows no faster than questions may be asked. */
  readonly #declined = new Set<string>();
  readonly #said = new Set<string>();
  #askedAt: number[] = [];
  #shown: { pending: Pending; answerer: Answerer; withdrawal: AbortController } | undefined;
  #closed = false;

  constructor(options: QuestionsOptions) {
    this.#options = options;
    this.#answerers = options.answerer ? [options.answerer] : [];
  }

  /** Connections to the same host and port share one question. */
  async ask(host: string, port: number): Promise<boolean> {
    const entry = exactEntry(host, port);
    if (!entry || this.#closed || this.#declined.has(entry)) return false;
    const known = this.#waiting.get(entry);
    if (known) return known.verdict;
    if (!this.#admit()) return false;
    const pending = this.#enqueue({ host, port, entry, canSave: this.#options.listFile !== undefined });
    if (this.#answerers.length === 0) {
      this.#sayOnce("A connection is waiting for your answer. Run `harness audit follow` in another terminal.");
    }
    this.#showNext();
    return pending.verdict;
  }

  /** Adds an answerer behind those there are, and returns the function that removes it. */
  attach(answerer: Answerer): () => void {
    this.#answerers.push(answerer);
    this.#showNext();
    return () => {
      this.#answerers.splice(this.#answerers.indexOf(answerer), 1);
      if (this.#shown?.answerer === answerer) this.#withdraw();
      this.#showNext();
    };
  }

  close(): void {
    this.#closed = true;
    for (const pending of this.#waiting.values()) pending.settle(false);
  }

  #admit(): boolean {
    const now = Date.now();
    this.#askedAt = this.#askedAt.filter((time) => now - time < 60_000);
    const room = this.#waiting.size < MAX_WAITING && this.#askedAt.length < MAX_PER_MINUTE;
    if (room) this.#askedAt.push(now);
    else this.#sayOnce("The sandbox wants too many unlisted hosts at once, so some are refused without a question.");
    return room;
  }

  #enqueue(question: Question): Pending {
    let resolve: Pending["settle"];
    const timer = setTimeout(() => pending.settle(false), ANSWER_TIMEOUT_MS);
    const pending: Pending = {
      question,
      verdict: new Promise((settle) => {
        resolve = settle;
      }),
      isAnswered: false,
      settle: (verdict) => {
        pending.isAnswered = true;
        clearTimeout(timer);
        resolve(verdict);
        if (this.#shown?.pending === pending) this.#withdraw();
        // Forget it only once the new rule holds. Otherwise a connection made meanwhile would ask again.
        void pending.verdict.then(() => {
          this.#waiting.delete(question.entry);
          this.#showNext();
        });
      },
    };
    this.#waiting.set(question.entry, pending);
    return pending;
  }

  #showNext(): void {
    const pending = [...this.#waiting.values()].find(({ isAnswered }) => !isAnswered);
    const [answerer] = this.#answerers;
    if (this.#shown || this.#closed || !pending || !answerer) return;
    const withdrawal = new AbortController();
    this.#shown = { pending, answerer, withdrawal };
    void (async () => answerer(pending.question, withdrawal.signal))()
      .catch((error: unknown) => {
        if (!withdrawal.signal.aborted) this.#sayOnce(`A question could not be asked: ${messageOf(error)}`);
      })
      .then((answer) => withdrawal.signal.aborted || pending.settle(this.#apply(pending.question.entry, answer)));
  }

  #withdraw(): void {
    this.#shown?.withdrawal.abort();
    this.#shown = undefined;
  }

  async #apply(entry: string, answer: unknown): Promise<boolean> {
    if (answer === "no") this.#declined.add(entry);
    if (answer !== "run" && answer !== "save") return answer === "once";
    const { allow, listFile, notify } = this.#options;
    try {
      await allow(entry);
    } catch (error) {
      notify(`Cannot allow ${entry}: ${messageOf(error)}`);
      return false;
    }
    try {
      if (answer === "save" && listFile) saveEntry(listFile, entry);
    } catch (error) {
      notify(`${entry} is allowed for this run only. Cannot add it to ${listFile}: ${messageOf(error)}.`);
    }
    return true;
  }

  #sayOnce(message: string): void {
    if (!this.#said.has(message)) this.#options.notify(message);
    this.#said.add(message);
  }
}

/** Adds a line to an allowlist file in place, in the file's own encoding and with its own kind of line end. */
function saveEntry(listFile: string, entry: string): void {
  if (!statSync(listFile).isFile()) throw new Error("it is not a regular file");
  const bytes = readFileSync(listFile);
  const encoding = getBOMEncoding(bytes) ?? "utf-8";
  const text = legacyHookDecode(bytes);
  const lineEnd = text.match(/\r\n?|\n/)?.[0] ?? "\n";
  const line = `${/[^\r\n]/.test(text.slice(-1)) ? lineEnd : ""}${entry}${lineEnd}`;
  const addition = Buffer.from(line, encoding === "utf-8" ? "utf8" : "utf16le");
  appendFileSync(listFile, encoding === "utf-16be" ? addition.swap16() : addition);
}

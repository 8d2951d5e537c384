import { Writable } from "node:stream";
import { StringDecoder } from "node:string_decoder";

export interface LineLimit {
  /** The longest line that is kept, in bytes of UTF-8. */
  maxBytes: number;
  /** Called once for each longer line, as soon as it passes the limit. The line is dropped. */
  onTooLong(): void;
}

const MAX_BYTES_PER_UTF16_UNIT = 3;

/** Splits text that arrives in pieces at each `\n`. Unlike `node:readline`, it can limit the memory that a line takes. */
export class LineSplitter {
  readonly #onLine: (line: string) => void;
  readonly #limit: LineLimit;
  #partial = "";
  #partialBytes = 0;

  constructor(onLine: (line: string) => void, limit: LineLimit = { maxBytes: Infinity, onTooLong() {} }) {
    this.#onLine = onLine;
    this.#limit = limit;
  }

  write(text: string): void {
    const pieces = text.split("\n");
    const rest = pieces.pop() ?? "";
    for (const piece of pieces) {
      // Most lines are whole and far below the limit, so their bytes need no counting.
      if (this.#partialBytes === 0 && piece.length * MAX_BYTES_PER_UTF16_UNIT <= this.#limit.maxBytes) {
        this.#onLine(piece);
      } else {
        this.#append(piece);
        this.#endLine();
      }
    }
    this.#append(rest);
  }

  /** Hands over a last line that has no line end. */
  end(): void {
    if (this.#partialBytes > 0) this.#endLine();
  }

  #append(piece: string): void {
    const { maxBytes } = this.#limit;
    if (this.#partialBytes > maxBytes) return;
    this.#partialBytes += Buffer.byteLength(piece);
    this.#partial = this.#partialBytes > maxBytes ? "" : this.#partial + piece;
    if (this.#partialBytes > maxBytes) this.#limit.onTooLong();
  }

  #endLine(): void {
    if (this.#partialBytes <= this.#limit.maxBytes) this.#onLine(this.#partial);
    this.#partial = "";
    this.#partialBytes = 0;
  }
}

/** Calls `onLine` for each line written to it. Each write waits for `pace`, so that a slow reader slows the writer down. */
export function lineSink(onLine: (line: string) => void, limit: LineLimit, pace?: () => Promise<unknown>): Writable {
  const [decoder, lines] = [new StringDecoder(), new LineSplitter(onLine, limit)];
  return new Writable({
    write(chunk: Buffer, _encoding, done) {
      lines.write(decoder.write(chunk));
      void Promise.resolve(pace?.()).then(() => done());
    },
    final(done) {
      lines.write(decoder.end());
      lines.end();
      done();
    },
  });
}

import { randomUUID } from "node:crypto";
import { Transform, type TransformCallback } from "node:stream";

const CODE_DIGITS = 3;

export function newMark(): string {
  return `\x1e${randomUUID()}`;
}

/**
 * Passes a program's output on, up to an end mark. Kubernetes may drop the last output of a process that exits, so a
 * wrapper stays alive after the program, and prints the mark and the exit code on each stream.
 */
export class UntilMark extends Transform {
  /** Undefined until the mark has arrived. */
  exitCode: number | undefined;
  readonly #mark: Buffer;
  #held: Buffer = Buffer.alloc(0);

  /** The first character of `mark` must not occur again in it. */
  constructor(mark: string) {
    super();
    this.#mark = Buffer.from(mark);
  }

  override _transform(chunk: Buffer, _encoding: string, done: TransformCallback): void {
    if (this.exitCode === undefined) this.#take(Buffer.concat([this.#held, chunk]));
    done();
  }

  override _flush(done: TransformCallback): void {
    done(null, this.exitCode === undefined && this.#held.length > 0 ? this.#held : undefined);
  }

  #take(bytes: Buffer): void {
    const at = this.#startOfMark(bytes);
    this.#held = bytes.subarray(at);
    if (at > 0) this.push(bytes.subarray(0, at));
    const digits = this.#held.subarray(this.#mark.length, this.#mark.length + CODE_DIGITS);
    if (digits.length < CODE_DIGITS) return;
    this.exitCode = Number.parseInt(digits.toString(), 10) & 0xff;
    this.push(null);
  }

  /** Where the mark begins, or a prefix of it that the next chunk may complete. Otherwise the length. */
  #startOfMark(bytes: Buffer): number {
    const whole = bytes.indexOf(this.#mark);
    if (whole >= 0) return whole;
    const last = bytes.lastIndexOf(this.#mark.subarray(0, 1));
    return last >= 0 && this.#mark.indexOf(bytes.subarray(last)) === 0 ? last : bytes.length;
  }
}

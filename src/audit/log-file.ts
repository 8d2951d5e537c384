/** Opens the file or stream that a log is written to, and finds where an existing log's chain ends. */
import { closeSync, fstatSync, mkdirSync, openSync, readSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { invalidInput } from "../errors.js";
import { INHERITED_DESCRIPTORS, isStream, lockLog } from "./lock.js";
import { looksCutOff, parseRecord } from "./parse.js";
import { CHAIN_START, hashLine, MAX_LINE_BYTES } from "./records.js";
import { StreamWriter } from "./stream-writer.js";

/** An open place to write a log. */
export interface LogFile {
  chain: ChainEnd;
  /** The bytes that a stream's reader has not taken yet. A file has none. */
  readonly backlog: number;
  write(text: string): void;
  /** Resolves once there is no backlog. */
  flush(): Promise<void>;
  close(): void;
}

export function openLogFile(file: string, runId: string): LogFile {
  if (isStream(file))
    return Object.assign(new StreamWriter(file, INHERITED_DESCRIPTORS.get(file)), { chain: EMPTY_CHAIN });
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  const descriptor = openSync(file, "a+", 0o600);
  let unlock = (): void => {};
  const close = (): void => {
    closeSync(descriptor);
    unlock();
  };
  try {
    unlock = lockLog(file, runId);
    let { size } = fstatSync(descriptor);
    const write = (text: string): void => {
      const now = fstatSync(descriptor);
      if (now.nlink === 0) throw new Error("it was deleted or replaced");
      if (now.size !== size) throw new Error("another program changed it");
      const bytes = Buffer.from(text);
      writeFileSync(descriptor, bytes);
      size += bytes.length;
    };
    return { chain: findChainEnd(descriptor, size, file), backlog: 0, write, flush: async () => {}, close };
  } catch (error) {
    close();
    throw error;
  }
}

/** The end of a file's hash chain, which the next record continues. */
interface ChainEnd {
  seq: number;
  head: string;
  /** Whether the last line lacks its line end. */
  unterminated: boolean;
}

const EMPTY_CHAIN: ChainEnd = { seq: 0, head: CHAIN_START, unterminated: false };

/** Reads only as much of the file's end as needed. A line that a crash cut off is kept, and chained like any other. */
function findChainEnd(descriptor: number, size: number, file: string): ChainEnd {
  if (size === 0) return EMPTY_CHAIN;
  for (let length = 16_384; length < 4 * MAX_LINE_BYTES; length *= 4) {
    const tail = Buffer.alloc(Math.min(length, size));
    readSync(descriptor, tail, 0, tail.length, size - tail.length);
    const whole = tail.length === size;
    const text = new TextDecoder().decode(tail);
    const lines = text
      .split(/[\r\n]/)
      .slice(whole ? 0 : 1)
      .map((line) => line.trim())
      .filter((line) => line !== "");
    const at = lines.findLastIndex((line) => parseRecord(line) !== undefined);
    const cutOff = lines.slice(at + 1);
    if (!cutOff.every(looksCutOff)) break;
    if (at === -1 && !whole) continue;
    const last = lines.at(-1);
    return {
      seq: (parseRecord(lines[at] ?? "")?.seq ?? 0) + cutOff.length,
      head: last ? hashLine(last) : CHAIN_START,
      unterminated: !text.endsWith("\n"),
    };
  }
  throw invalidInput(
    `${file} exists, and is not an audit log in UTF-8.`,
    "Name a new file, or a log to add this run to.",
  );
}

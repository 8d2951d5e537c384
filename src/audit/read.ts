import { type FileHandle, open } from "node:fs/promises";
import { getBOMEncoding, TextDecoder } from "@exodus/bytes/encoding-lite.js";
import { LineSplitter } from "../../gateway/protocol/lines.js";
import { causeOf, errnoOf, HarnessError, invalidInput } from "../errors.js";
import { looksCutOff, parseRecord } from "./parse.js";
import { type AuditRecord, MAX_LINE_BYTES } from "./records.js";

const CHUNK_BYTES = 65_536;
/** The first lines of a log may be damaged, but a file with no record in this many is not a log. */
const LINES_TO_FIRST_RECORD = 100;

/** A line that is not blank, without the space around it. */
export interface LogLine {
  number: number;
  text: string;
  record: AuditRecord | undefined;
}

/**
 * Streams a log in batches, however it was saved: UTF-8 or UTF-16, and any kind of line end.
 * At the end of the file it reads on for as long as `waitForMore` resolves to true.
 */
export async function* readLog(file: string, waitForMore?: () => Promise<boolean>): AsyncGenerator<LogLine[]> {
  let number = 0;
  let recognised = false;
  /** The first line that is neither a record nor the start of one. */
  let foreign: string | undefined;
  const batch: LogLine[] = [];
  const take = (raw: string): void => {
    const text = raw.trim();
    number += 1;
    if (text === "") return;
    const record = parseRecord(text);
    if (record) recognised = true;
    else if (!looksCutOff(text)) foreign ??= text;
    if (!recognised && number > LINES_TO_FIRST_RECORD) throw notALog(file, text);
    batch.push({ number, text, record });
  };
  const onTooLong = (): never => {
    throw notALog(file, "");
  };
  const lines = new LineSplitter(take, { maxBytes: MAX_LINE_BYTES, onTooLong });
  for await (const text of decode(readChunks(file, waitForMore))) {
    lines.write(text);
    yield batch.splice(0);
  }
  lines.end();
  yield batch;
  if (!recognised && foreign) throw notALog(file, foreign);
}

async function* readChunks(file: string, waitForMore?: () => Promise<boolean>): AsyncGenerator<Buffer> {
  let handle: FileHandle | undefined;
  try {
    handle = await open(file, "r");
    const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
    for (;;) {
      const { bytesRead } = await handle.read(buffer);
      if (bytesRead > 0) yield buffer.subarray(0, bytesRead);
      else if (!(await waitForMore?.())) return;
    }
  } catch (error) {
    const code = errnoOf(error) === "ENOENT" ? "not-found" : "invalid-input";
    throw new HarnessError(code, `Cannot read the audit log ${file}: ${causeOf(error)}.`, {
      fix: "Check the path. `harness audit list` shows the runs.",
      cause: error,
    });
  } finally {
    await handle?.close();
  }
}

/** Yields the text, with each `\r\n` and `\r` turned into `\n`. */
async function* decode(chunks: AsyncIterable<Buffer>): AsyncGenerator<string> {
  let decoder: InstanceType<typeof TextDecoder> | undefined;
  let afterReturn = false;
  for await (const chunk of chunks) {
    decoder ??= new TextDecoder(getBOMEncoding(chunk) ?? "utf-8");
    const decoded = decoder.decode(chunk, { stream: true });
    const text: string = afterReturn && decoded.startsWith("\n") ? decoded.slice(1) : decoded;
    afterReturn = text.endsWith("\r");
    yield text.includes("\r") ? text.replace(/\r\n?/g, "\n") : text;
  }
}

function notALog(file: string, line: string): HarnessError {
  return /^\{"v":([2-9]|\d\d+),"seq":/.test(line)
    ? new HarnessError("unsupported", `${file} was written by a later version of harness.`, { fix: "Update harness." })
    : invalidInput(
        `${file} is not an audit log.`,
        "Name a run from `harness audit list`, or a file written by --audit-log.",
      );
}

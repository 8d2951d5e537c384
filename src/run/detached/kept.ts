/**
 * What a detached run keeps in its folder: its output, and its outcome.
 *
 * Output lies in numbered segments, `output-v1.N`, of which the newest two stay. A segment is a series of frames: one
 * byte for the kind, four for the length, and that many bytes.
 */
import { closeSync, openSync, readdirSync, readSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { causeOf, type ErrorCode, errnoOf } from "../../errors.js";
import { readStoredJson } from "../../host/paths.js";
import type { TerminalSize } from "../../runtimes/runtime.js";
import type { RunResult } from "../result-file.js";

export const SEGMENT_BYTES = 8 * 2 ** 20;
const SEGMENT = "output-v1.";
const HEADER_BYTES = 5;
const MAX_FRAME_BYTES = 65_536;
/** A `size` frame holds a terminal's size as JSON. A `gap` is never stored: it stands for segments that are gone. */
const KINDS = ["gap", "stdout", "stderr", "size"] as const;
const POLL_MS = 50;
const OUTCOME = "outcome.json";

export interface Frame {
  kind: (typeof KINDS)[number];
  bytes: Buffer;
}

export type KeptOutcome = {
  /** What the gateway allowed and refused, for people. */
  summary: string;
} & ({ result: RunResult } | { error: { code?: ErrorCode; message: string; fix?: string } });

export class OutputWriter {
  /** Why the output is no longer kept, if so. A full disk must not end the program. */
  fault: string | undefined;
  readonly #folder: string;
  #segment = 0;
  #descriptor: number | undefined;
  #room = 0;
  #size: Buffer | undefined;

  constructor(folder: string) {
    this.#folder = folder;
  }

  resize(size: TerminalSize): void {
    this.#size = Buffer.from(JSON.stringify(size));
    if (this.#descriptor !== undefined) this.write("size", this.#size);
  }

  write(kind: Frame["kind"], bytes: Buffer): void {
    try {
      for (let at = 0; at < bytes.length && !this.fault; at += MAX_FRAME_BYTES) {
        const part = bytes.subarray(at, at + MAX_FRAME_BYTES);
        if (this.#room < HEADER_BYTES + part.length) this.#nextSegment();
        this.#append(kind, part);
      }
    } catch (error) {
      this.fault = `Later output was not kept: ${causeOf(error)}.`;
    }
  }

  #append(kind: Frame["kind"], bytes: Buffer): void {
    const header = Buffer.alloc(HEADER_BYTES, KINDS.indexOf(kind));
    header.writeUInt32BE(bytes.length, 1);
    writeFileSync(this.#descriptor as number, Buffer.concat([header, bytes]));
    this.#room -= HEADER_BYTES + bytes.length;
  }

  #nextSegment(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    rmSync(segmentPath(this.#folder, this.#segment - 1), { force: true });
    this.#descriptor = openSync(segmentPath(this.#folder, ++this.#segment), "wx", 0o600);
    this.#room = SEGMENT_BYTES;
    if (this.#size) this.#append("size", this.#size);
  }
}

/** Yields the kept frames in batches, and goes on waiting for more for as long as `isWriting` says so. */
export async function* readOutput(folder: string, isWriting: () => boolean): AsyncGenerator<Frame[]> {
  for (let last = 0; ; ) {
    const writing = isWriting();
    const [next] = segmentsIn(folder).filter((number) => number > last);
    if (next === undefined) {
      if (!writing) return;
      await sleep(POLL_MS);
      continue;
    }
    const descriptor = openSegment(folder, next);
    if (descriptor === undefined) continue;
    try {
      if (next > last + 1) yield [{ kind: "gap", bytes: Buffer.alloc(0) }];
      yield* readSegment(descriptor, () => isWriting() && !segmentsIn(folder).some((number) => number > next));
    } finally {
      closeSync(descriptor);
    }
    last = next;
  }
}

async function* readSegment(descriptor: number, mayGrow: () => boolean): AsyncGenerator<Frame[]> {
  for (let position = 0; ; ) {
    // Asked before the read, so that what was written last is not missed.
    const growing = mayGrow();
    const buffer = Buffer.allocUnsafe(16 * MAX_FRAME_BYTES);
    let rest = buffer.subarray(0, readSync(descriptor, buffer, 0, buffer.length, position));
    const frames: Frame[] = [];
    while (rest.length >= HEADER_BYTES && rest.length >= HEADER_BYTES + rest.readUInt32BE(1)) {
      const end = HEADER_BYTES + rest.readUInt32BE(1);
      frames.push({ kind: KINDS[rest.readUInt8()] ?? "gap", bytes: rest.subarray(HEADER_BYTES, end) });
      rest = rest.subarray(end);
      position += end;
    }
    if (frames.length > 0) yield frames;
    else if (growing) await sleep(POLL_MS);
    else return;
  }
}

/** Undefined if the writer has just removed it. */
function openSegment(folder: string, number: number): number | undefined {
  try {
    return openSync(segmentPath(folder, number), "r");
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return undefined;
    throw error;
  }
}

/** Oldest first. */
function segmentsIn(folder: string): number[] {
  const names = readdirSync(folder).filter((name) => name.startsWith(SEGMENT));
  return names.map((name) => Number(name.slice(SEGMENT.length))).sort((one, other) => one - other);
}

function segmentPath(folder: string, number: number): string {
  return join(folder, `${SEGMENT}${number}`);
}

export function writeOutcome(folder: string, outcome: KeptOutcome): void {
  const path = join(folder, OUTCOME);
  // Not writePrivateFile, which would make the folder of a run that failed before it had one.
  writeFileSync(`${path}.new`, `${JSON.stringify({ v: 1, ...outcome })}\n`, { mode: 0o600 });
  renameSync(`${path}.new`, path);
}

/** Undefined until the run has ended, and for one that was killed. */
export function readOutcome(folder: string): KeptOutcome | undefined {
  const { v, ...outcome } = readStoredJson<{ v: number }>(join(folder, OUTCOME)) ?? {};
  return v === 1 ? (outcome as KeptOutcome) : undefined;
}

import { readFileSync, writeFileSync } from "node:fs";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { digestLog } from "../../src/audit/digest.js";
import { isAlteration, verifyLog } from "../../src/audit/verify.js";
import { readLines } from "../support/json-lines.js";
import { deny, newLogFile, ORDINARY, start, writeLog } from "./logs.js";

const log = writeLog();
const lines = readLines(log.file);
const text = readFileSync(log.file, "utf8");

function saved(content: string | Buffer | string[]) {
  const file = newLogFile();
  writeFileSync(file, Array.isArray(content) ? `${content.join("\n")}\n` : content);
  return { file };
}
const problemsIn = async (content: string | string[], head?: string) =>
  (await verifyLog(saved(content), { head })).problems.map(({ kind, line }) => `${kind} ${line}`);

describe("verifying a log", () => {
  it.each([1, 2, 3, 4, 5, 6, 7])("names line %i when it was edited", async (line) => {
    expect(await problemsIn(lines.with(line - 1, lines[line - 1].replace('"time":"2', '"time":"1')))).toEqual([
      `edited ${line}`,
    ]);
  });

  it.each([
    ["a removed record", lines.toSpliced(2, 1), ["missing 3"]],
    ["a removed start", lines.slice(1), ["missing 1"]],
    ["a removed end", lines.slice(0, 5), ["no-end 5"]],
    ["a repeated record", lines.toSpliced(3, 0, lines[2]), ["out-of-order 4"]],
    ["two swapped records", lines.with(2, lines[3]).with(3, lines[2]), ["missing 3", "out-of-order 4", "missing 5"]],
    ["an added line", lines.toSpliced(3, 0, "hello"), ["unreadable 4"]],
    ["a record of the wrong shape", lines.with(2, lines[2].replace('"b.test"', "{}")), ["cut-off 3", "edited 3"]],
    ["an empty file", "", ["no-end 1"]],
  ])("finds %s", async (_, content, problems) => {
    expect(await problemsIn(content)).toEqual(problems);
  });

  it("finds a change to any one character", async () => {
    const change = fc.tuple(fc.nat(text.length - 2), fc.constantFrom(...'0a",}\n'));
    await fc.assert(
      fc.asyncProperty(change, async ([at, character]) => {
        fc.pre(text[at] !== character);
        expect(await problemsIn(text.slice(0, at) + character + text.slice(at + 1))).not.toEqual([]);
      }),
      { seed: 1, numRuns: 300 },
    );
  });

  it("takes a cut at any byte for a crash, never for an alteration or a whole log", async () => {
    await fc.assert(
      fc.asyncProperty(fc.nat(Buffer.byteLength(text) - 2), async (length) => {
        const { ok, problems } = await verifyLog(saved(Buffer.from(text).subarray(0, length)));
        expect([ok, problems.filter(isAlteration)]).toEqual([false, []]);
      }),
      { seed: 1, numRuns: 200 },
    );
  });

  it("finds a rewritten chain only with the hash that the run printed", async () => {
    const forged = readLines(writeLog(ORDINARY.toSpliced(2, 1)).file);
    expect(await problemsIn(forged)).toEqual([]);
    expect(await problemsIn(forged, log.head)).toEqual(["wrong-head 6"]);
    expect(await problemsIn(lines, ` ${log.head.slice(0, 16).toUpperCase()}`)).toEqual([]);
    await expect(problemsIn(lines, "")).rejects.toThrow("is not a hash");
  });

  it("does not let a hash vouch for a run that was added after it", async () => {
    const { file } = writeLog(ORDINARY, { ...saved(text), runId: "run2" });
    expect((await verifyLog({ file }, { head: log.head })).problems[0].message).toContain("that of line 7");
    expect(await verifyLog({ file, run: { id: "run1" } }, { head: log.head })).toMatchObject({ ok: true, records: 7 });
  });
});

describe("reading a log", () => {
  // Long enough for characters and line ends to straddle the reader's chunks.
  const long = writeLog([
    start(),
    ...Array.from({ length: 2000 }, (_, id) => deny(id, `${"é😀".repeat(id % 40)}.test`)),
  ]);
  const source = readFileSync(long.file, "utf8");

  it.each([
    ["a BOM and CRLF", `\ufeff${source.replaceAll("\n", "\r\n")}`],
    ["CR alone", source.replaceAll("\n", "\r")],
    ["blank lines and stray spaces", source.replaceAll("\n", " \n\n\t")],
    ["UTF-16", Buffer.from(`\ufeff${source}`, "utf16le")],
    ["big-endian UTF-16", Buffer.from(`\ufeff${source}`, "utf16le").swap16()],
  ])("gives the same result with %s", async (_, content) => {
    const { verification, destinations } = await digestLog(saved(content));
    expect(verification).toEqual({ ok: true, records: 2002, head: long.head, problems: [] });
    expect(destinations).toEqual(long.tally.destinations);
  });

  it.each([
    ["# A list\nexample.com\n", "is not an audit log"],
    ['{"v":2,"seq":1}\n', "a later version"],
  ])("refuses %j", async (content, message) => {
    await expect(verifyLog(saved(content))).rejects.toThrow(message);
  });

  it("refuses a file with no end and no lines", async () => {
    await expect(verifyLog({ file: "/dev/zero" })).rejects.toThrow("is not an audit log");
  });
});

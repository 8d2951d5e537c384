import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import fs from "node:fs";
import { dirname } from "node:path";
import { afterEach, describe, expect, it, vi } from "vitest";
import { AuditLog } from "../../src/audit/log.js";
import { verifyLog } from "../../src/audit/verify.js";
import { currentOwner } from "../../src/host/owner.js";
import { readJsonLines, readLines } from "../support/json-lines.js";
import { allow, deny, endLog, newLogFile, ORDINARY, schemaFaults, start, writeLog } from "./logs.js";

const sha256 = (text: string) => createHash("sha256").update(text).digest("hex");
const open = (file: string, runId = "run2") => AuditLog.open({ file, runId });

afterEach(() => void vi.restoreAllMocks());

describe("the audit log", () => {
  it("numbers each record and chains it to the line before, in a file that only its user reads", () => {
    const { file, head } = writeLog();
    const [lines, records] = [readLines(file), readJsonLines(file)];
    expect(records.map(({ seq }) => seq)).toEqual([1, 2, 3, 4, 5, 6, 7]);
    expect([...records.map(({ prev }) => prev), head]).toEqual(["0".repeat(64), ...lines.map(sha256)]);
    expect(fs.statSync(file).mode & 0o777).toBe(0o600);
    expect(fs.readdirSync(dirname(file))).toEqual(["audit.jsonl"]);
  });

  it("fits the schema, which refuses a stray or missing field", () => {
    const records = readJsonLines(writeLog().file);
    const wrong = [
      { ...records[1], body: "x" },
      { ...records[1], host: undefined },
      { ...records[1], type: "close" },
    ];
    expect(schemaFaults([...records, ...wrong])).toEqual(wrong);
  });

  it("writes a batch of any size with one call, before append returns", () => {
    const log = open(newLogFile());
    const write = vi.spyOn(fs, "writeSync");
    log.append(Array.from({ length: 500 }, (_, id) => allow(id, "a.test")));
    expect(write).toHaveBeenCalledTimes(1);
    expect(readLines(log.file)).toHaveLength(500);
    log.close();
  });

  it("loses nothing to short writes, even inside a character", async () => {
    const { writeSync } = fs;
    const write = vi.spyOn(fs, "writeSync").mockImplementation((fd, data, offset) => writeSync(fd, data, offset, 1));
    expect(await verifyLog(writeLog())).toMatchObject({ ok: true, records: 7 });
    expect(write.mock.calls.length).toBeGreaterThan(1000);
  });

  it.runIf(fs.existsSync("/dev/full"))("throws when the disk is full, and ever after", () => {
    const log = open("/dev/full");
    for (const entries of [[start()], [allow(1, "a.test")], []]) {
      expect(() => log.append(entries)).toThrow("the disk is full");
    }
    expect(log.tally.totals.allowed).toBe(0);
    log.close();
  });

  it("writes to a pipe, and throws once its reader has gone", () => {
    const file = newLogFile();
    execFileSync("mkfifo", [file]);
    const reader = fs.openSync(file, fs.constants.O_RDONLY | fs.constants.O_NONBLOCK);
    const log = open(file);
    log.append([start()]);
    const buffer = Buffer.alloc(1000);
    expect(JSON.parse(buffer.toString("utf8", 0, fs.readSync(reader, buffer)))).toMatchObject({ type: "start" });
    fs.closeSync(reader);
    expect(() => log.append([deny(1, "b.test")])).toThrow("its reader has gone");
    log.close();
  });

  it.each([
    ["deleted", (file: string) => fs.rmSync(file)],
    ["changed", (file: string) => fs.truncateSync(file)],
  ])("throws once its file is %s", (word, meddle) => {
    const log = open(newLogFile());
    log.append([start()]);
    meddle(log.file);
    expect(() => log.append([allow(1, "a.test")])).toThrow(word);
    log.close();
  });
});

describe("a log file that exists", () => {
  it.each([
    ["as it was written", (text: string) => text],
    ["with a BOM and CRLF", (text: string) => `\ufeff${text.replaceAll("\n", "\r\n")}`],
    ["without its last line end", (text: string) => text.trimEnd()],
    ["with CR alone", (text: string) => text.replaceAll("\n", "\r")],
  ])("takes a further run on the same chain, %s", async (_, resave) => {
    const { file } = writeLog();
    const before = resave(fs.readFileSync(file, "utf8"));
    fs.writeFileSync(file, before);
    writeLog(ORDINARY, { file, runId: "run2" });
    expect(fs.readFileSync(file, "utf8").startsWith(before)).toBe(true);
    expect(await verifyLog({ file })).toMatchObject({ ok: true, records: 14 });
  });

  it("keeps a line that a crash cut off, and chains on from it", async () => {
    const { file } = writeLog([start({ rules: Array(9000).fill("long.test") })]);
    fs.truncateSync(file, fs.statSync(file).size - 30);
    writeLog(ORDINARY, { file, runId: "run2" });
    const { records, problems } = await verifyLog({ file });
    expect(problems.map(({ kind, line }) => `${kind} ${line}`)).toEqual(["cut-off 2", "no-end 2"]);
    expect(records).toBe(8);
  });

  it.each(["notes\n", '{"name":"package"}', "\0\0\0", "x".repeat(100_000)])(
    "is left alone if it is no log: %#",
    (text) => {
      const file = newLogFile();
      fs.writeFileSync(file, text);
      expect(() => open(file)).toThrow("is not an audit log");
      expect(fs.readFileSync(file, "utf8")).toBe(text);
      expect(fs.readdirSync(dirname(file))).toEqual(["audit.jsonl"]);
    },
  );

  it("is refused while a run writes it, under any name", () => {
    const log = open(newLogFile(), "first");
    const link = newLogFile();
    fs.symlinkSync(log.file, link);
    for (const file of [log.file, link]) expect(() => open(file)).toThrow("Run first is still writing");
    endLog(log);
    open(link).close();
  });

  it("is not held up by a pipe in the place of its lock", () => {
    const { file } = writeLog();
    execFileSync("mkfifo", [`${file}.harness-lock`]);
    writeLog(ORDINARY, { file, runId: "run2" });
    expect(readLines(file)).toHaveLength(14);
  });

  it("is closed cleanly whatever took the place of its lock", async () => {
    const log = open(newLogFile());
    log.append([start()]);
    fs.rmSync(`${log.file}.harness-lock`);
    fs.mkdirSync(`${log.file}.harness-lock`);
    expect(await verifyLog(endLog(log))).toMatchObject({ ok: true });
  });

  it("is taken over from a writer that died, or that has gone silent on another machine", () => {
    const { file } = writeLog();
    const lock = (owner: object) =>
      fs.writeFileSync(
        `${file}.harness-lock`,
        JSON.stringify({ runId: "old", owner: { ...currentOwner(), ...owner } }),
      );
    lock({ boot: "an earlier boot" });
    open(file).close();
    lock({ host: "elsewhere" });
    expect(() => open(file)).toThrow("still writing");
    fs.utimesSync(`${file}.harness-lock`, 0, 0);
    open(file).close();
  });
});

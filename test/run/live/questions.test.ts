import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, beforeEach, describe, expect, it, vi } from "vitest";
import { Questions } from "../../../src/run/questions.js";
import { scratchFolder } from "../../support/scratch.js";

function setUp(answer?: () => unknown, options = {}) {
  const parts = { answerer: answer && vi.fn(async () => answer()), allow: vi.fn(async () => {}), notify: vi.fn() };
  return { ...parts, questions: new Questions({ ...parts, ...options }) };
}
const never = () => new Promise(() => {});

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

describe("questions", () => {
  it.each([
    { answer: "once", verdict: true, asked: 2, added: [] },
    { answer: "no", verdict: false, asked: 1, added: [] },
    { answer: "yes please", verdict: false, asked: 2, added: [] },
    { answer: "run", verdict: true, asked: 2, added: [["a.test:22"], ["a.test:22"]] },
  ])("act on the answer $answer", async ({ answer, verdict, asked, added }) => {
    const { questions, answerer, allow } = setUp(() => answer);
    expect([await questions.ask("a.test", 22), await questions.ask("a.test", 22)]).toEqual([verdict, verdict]);
    expect(answerer).toHaveBeenCalledTimes(asked);
    expect(allow.mock.calls).toEqual(added);
  });

  it("are shared by the connections that wait for one host", async () => {
    const { questions, answerer } = setUp(() => "once");
    expect(await Promise.all(Array.from({ length: 50 }, () => questions.ask("a.test", 443)))).not.toContain(false);
    expect(answerer).toHaveBeenCalledTimes(1);
  });

  it("are a no after 60 seconds, and are withdrawn", async () => {
    const { questions, answerer } = setUp(never);
    const verdict = questions.ask("a.test", 443);
    await vi.advanceTimersByTimeAsync(59_999);
    const [, signal] = answerer.mock.calls[0];
    expect(signal.aborted).toBe(false);
    await vi.advanceTimersByTimeAsync(1);
    expect([await verdict, signal.aborted]).toEqual([false, true]);
  });

  it("come one at a time, and a flood is refused unasked with one notice", async () => {
    const { questions, answerer, notify } = setUp(never);
    const verdicts = Array.from({ length: 1000 }, (_, n) => questions.ask(`h${n}.test`, 443));
    expect(await Promise.all(verdicts.slice(5))).not.toContain(true);
    questions.close();
    expect(await Promise.all(verdicts)).not.toContain(true);
    expect([answerer.mock.calls.length, notify.mock.calls.length, vi.getTimerCount()]).toEqual([1, 1, 0]);
  });

  it("are not put again while their answer is being carried out", async () => {
    const { questions, answerer } = setUp(() => "run", { allow: never });
    for (const host of ["a.test", "b.test"]) {
      void questions.ask(host, 443);
      await vi.advanceTimersByTimeAsync(1);
    }
    expect(answerer.mock.calls.map(([{ host }]) => host)).toEqual(["a.test", "b.test"]);
  });

  it("number at most twelve a minute", async () => {
    const { questions, answerer } = setUp(() => "no");
    for (let n = 0; n < 100; n++) await questions.ask(`h${n}.test`, 443);
    expect(answerer).toHaveBeenCalledTimes(12);
    await vi.advanceTimersByTimeAsync(60_000);
    await questions.ask("later.test", 443);
    expect(answerer).toHaveBeenCalledTimes(13);
  });

  it("are a no when the answerer or the change fails, and are never asked about a pattern", async () => {
    const broken = () => Promise.reject(new Error("broken"));
    expect(await setUp(broken).questions.ask("a.test", 443)).toBe(false);
    expect(await setUp(() => "run", { allow: broken }).questions.ask("a.test", 443)).toBe(false);
    expect(await setUp(() => "run").questions.ask("*.a.test", 443)).toBe(false);
  });

  it("wait for someone to attend, and pass to the next when that one leaves", async () => {
    const { questions, notify } = setUp();
    const verdict = questions.ask("a.test", 443);
    expect(notify.mock.calls[0][0]).toContain("harness audit follow");
    const leave = questions.attach(never);
    questions.attach(async () => "once");
    leave();
    expect(await verdict).toBe(true);
  });
});

describe("the answer save", () => {
  const utf16 = (text: string) => Buffer.from(`\ufeff${text}`, "utf16le");

  it.each([
    ["an empty file", "", "a.test\n"],
    ["a last line with no end", "b.test # note", "b.test # note\na.test\n"],
    ["a BOM and CRLF", "\ufeffb.test\r\n", "\ufeffb.test\r\na.test\r\n"],
    ["Latin-1", Buffer.from("# é\n", "latin1"), Buffer.from("# é\na.test\n", "latin1")],
    ["UTF-16", utf16("c.test\r\nb.test"), utf16("c.test\r\nb.test\r\na.test\r\n")],
    ["big-endian UTF-16", utf16("b.test\n").swap16(), utf16("b.test\na.test\n").swap16()],
  ])("adds one line to %s", async (_, before, after) => {
    const listFile = join(scratchFolder({ list: before }), "list");
    expect(await setUp(() => "save", { listFile }).questions.ask("a.test", 443)).toBe(true);
    expect(readFileSync(listFile)).toEqual(Buffer.from(after));
  });

  it("still holds for the run when the file cannot be written, and says so", async () => {
    const { questions, notify } = setUp(() => "save", { listFile: scratchFolder() });
    expect(await questions.ask("a.test", 443)).toBe(true);
    expect(notify.mock.calls[0][0]).toContain("for this run only");
  });
});

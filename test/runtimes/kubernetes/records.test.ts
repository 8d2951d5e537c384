import { expect, it } from "vitest";
import { RecordCopier } from "../../../src/runtimes/kubernetes/job/gateway.js";

const entry = (id: number) => ({ type: "close", id, bytesUp: 0, bytesDown: 0, ms: 1 });
const line = (seq: number) => JSON.stringify({ v: 1, seq, time: "2026-01-01T00:00:00.000Z", ...entry(seq) });

async function copy(lines: string[]) {
  const copied: unknown[] = [];
  const copier = new RecordCopier({ record: async (entries) => void copied.push(...entries) });
  for (const text of lines) await copier.take(text);
  return { copied, copier };
}

it("copies each record once, from a log that is cut and read again", async () => {
  const { copied } = await copy([
    line(1),
    "gateway: a complaint",
    line(2).slice(0, 30),
    line(1),
    line(2),
    "null",
    line(3),
  ]);
  expect(copied).toEqual([1, 2, 3].map(entry));
});

it("fails on a gap, and on a missing end", async () => {
  await expect(copy([line(1), line(4)])).rejects.toMatchObject({
    code: "audit-log-failed",
    message: expect.stringContaining("2 to 3"),
  });
  const { copier } = await copy([line(1)]);
  expect(() => copier.expect(2)).toThrow("2 to 2");
});

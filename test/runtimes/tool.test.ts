import { Writable } from "node:stream";
import { expect, it } from "vitest";
import { complaintOf, runTool } from "../../src/runtimes/tool.js";

const LOUD = ["-c", "head -c 9000000 /dev/zero; echo the reason >&2; exit 1"];

it("rejects a tool's output that is too long to keep, and never returns a part of it", async () => {
  await expect(runTool("/bin/sh", LOUD, { env: process.env })).rejects.toThrow("printed over 8000000 characters");
});

it("streams any amount of output, and still has the reason for a failure", async () => {
  let streamed = 0;
  const progress = new Writable({
    write(bytes, _encoding, done) {
      streamed += bytes.length;
      done();
    },
  });
  expect(complaintOf(await runTool("/bin/sh", LOUD, { env: process.env, progress }))).toBe("the reason");
  expect(streamed).toBe(9_000_011);
});

import { Readable } from "node:stream";
import fc from "fast-check";
import { expect, it } from "vitest";
import { explainInit, readFrames } from "../../../src/runtimes/docker/container/output.js";

it("rewords the init's failure to start a program, which comes in pieces", async () => {
  async function* pieces() {
    for (const text of ["[FATAL tini (7)] ", "exec tool failed: No such file or directory", "\n", "more"]) {
      yield { stream: "stderr", bytes: Buffer.from(text) };
    }
  }
  const outputs = await Readable.from(explainInit(pieces())).toArray();
  expect(outputs.map(({ bytes }) => `${bytes}`)).toEqual(["harness: tool: command not found in the sandbox\n", "more"]);
});

it("separates stdout from stderr however the engine's stream is split", async () => {
  const frames = fc.array(fc.tuple(fc.constantFrom("stdout", "stderr"), fc.string()));
  const property = fc.asyncProperty(frames, fc.integer({ min: 1, max: 30 }), async (sent, size) => {
    const [expected, actual] = [0, 1].map(() => ({ stdout: "", stderr: "" }));
    const wire = Buffer.concat(
      sent.flatMap(([stream, text]) => {
        expected[stream] += text;
        return [Buffer.from([stream === "stdout" ? 1 : 2, 0, 0, 0, 0, 0, 0, text.length]), Buffer.from(text)];
      }),
    );
    const chunks = Array.from({ length: Math.ceil(wire.length / size) }, (_, n) =>
      wire.subarray(n * size, (n + 1) * size),
    );
    for await (const { stream, bytes } of readFrames(Readable.from(chunks))) actual[stream] += bytes;
    expect(actual).toEqual(expected);
  });
  await fc.assert(property, { seed: 8 });
});

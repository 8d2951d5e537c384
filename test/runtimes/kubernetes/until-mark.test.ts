import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import fc from "fast-check";
import { expect, it } from "vitest";
import { UntilMark } from "../../../src/runtimes/kubernetes/until-mark.js";

const outputs = fc.string({ unit: fc.constantFrom("#", "a", "#ab", "\n") });

async function pass(stream: string, size: number) {
  const filter = new UntilMark("#abc");
  const chunks = stream.match(new RegExp(`.{1,${size}}`, "gs")) ?? [];
  return [await text(Readable.from(chunks).pipe(filter)), filter.exitCode];
}

it("passes on exactly what came before the mark, however it is cut, and all of a stream that has none", async () => {
  const holds = fc.asyncProperty(outputs, fc.integer({ min: 1, max: 12 }), async (output, size) => {
    expect(await pass(`${output}#abc137later`, size)).toEqual([output, 137]);
    expect(await pass(output, size)).toEqual([output, undefined]);
  });
  await fc.assert(holds, { seed: 1 });
});

import fc from "fast-check";
import { expect, it } from "vitest";
import { LineSplitter } from "../../gateway/protocol/lines.js";

it("gives the same lines however the text is cut, and drops each line over the limit in bytes", () => {
  const pieces = fc.array(fc.string({ unit: fc.constantFrom("a", "é", "€", "😀", "\r", "\n"), maxLength: 8 }));
  const agreesWithSplit = fc.property(pieces, fc.integer({ min: 1, max: 20 }), (pieces, maxBytes) => {
    const seen = [];
    const lines = new LineSplitter((line) => seen.push(line), { maxBytes, onTooLong: () => seen.push(null) });
    for (const piece of pieces) lines.write(piece);
    lines.end();
    const expected = pieces.join("").split("\n");
    if (expected.at(-1) === "") expected.pop();
    expect(seen).toEqual(expected.map((line) => (Buffer.byteLength(line) > maxBytes ? null : line)));
  });
  fc.assert(agreesWithSplit, { seed: 1, numRuns: 500 });
});

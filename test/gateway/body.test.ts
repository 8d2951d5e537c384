import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { brotliCompressSync, deflateSync, gzipSync } from "node:zlib";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { Body, BodyError, MAX_HELD_IN_ALL } from "../../gateway/filters/body.js";

const ENCODERS = { identity: (bytes) => bytes, gzip: gzipSync, deflate: deflateSync, br: brotliCompressSync };
const SEEDED = { seed: 15, numRuns: 60 };
const contents = fc
  .uint8Array({ minLength: 1, maxLength: 300, max: 3, size: "max" })
  .map((bytes) => Buffer.from(bytes));
const encodings = fc.constantFrom(...Object.keys(ENCODERS));
const chunkSizes = fc.integer({ min: 1, max: 100 });
const heldInAll = { count: 0 };

function bodyOf(bytes: Buffer, size: number, encoding?: string): Body {
  const starts = Array.from({ length: Math.ceil(bytes.length / size) }, (_, index) => index * size);
  return new Body(heldInAll, Readable.from(starts.map((start) => bytes.subarray(start, start + size))), encoding);
}

describe("a body, however it is split,", () => {
  it("is read and observed decompressed, and passed on as it came", () =>
    fc.assert(
      fc.asyncProperty(contents, encodings, chunkSizes, fc.boolean(), async (content, encoding, size, isRead) => {
        const sent = ENCODERS[encoding](content);
        const body = bodyOf(sent, size, encoding);
        if (isRead) expect(await body.read(1000)).toEqual(content);
        const [seen, ends] = [[], []];
        body.observe({ data: (chunk) => seen.push(chunk), end: (error) => ends.push(error) });
        expect(await buffer(body.stream())).toEqual(sent);
        await body.close(undefined);
        expect([Buffer.concat(seen), ends]).toEqual([content, [undefined]]);
      }),
      SEEDED,
    ));

  it("shows its start exactly when that is within the cap", () =>
    fc.assert(
      fc.asyncProperty(contents, chunkSizes, chunkSizes, chunkSizes, async (content, size, wanted, cap) => {
        const body = bodyOf(content, size);
        const peeking = body.peek((start) => (start.length >= wanted ? start.subarray(0, wanted) : undefined), cap);
        if (wanted > Math.min(cap, content.length)) await expect(peeking).rejects.toBeInstanceOf(BodyError);
        else expect(await peeking).toEqual(content.subarray(0, wanted));
        expect(await buffer(body.stream())).toEqual(content);
      }),
      SEEDED,
    ));

  it("is refused if it is cut short, damaged or larger than the cap", () =>
    fc.assert(
      fc.asyncProperty(contents, encodings, chunkSizes, fc.nat(), async (content, encoding, size, at) => {
        const sent = ENCODERS[encoding](content);
        await expect(bodyOf(sent, size, encoding).read(content.length - 1)).rejects.toHaveProperty(
          "reason",
          "body-too-large",
        );
        const zipped = gzipSync(content);
        for (const bad of [
          zipped.subarray(0, 1 + (at % (zipped.length - 1))),
          Buffer.concat([zipped.subarray(1), content]),
        ]) {
          await expect(bodyOf(bad, size, "gzip").read(1000)).rejects.toHaveProperty("reason", "unreadable-body");
        }
        await expect(bodyOf(zipped, size, "gzip, br").read(1000)).rejects.toHaveProperty("reason", "unreadable-body");
      }),
      SEEDED,
    ));

  it("is refused if anything follows its compressed data, which another reader might take for more of it", () =>
    fc.assert(
      fc.asyncProperty(
        contents,
        fc.constantFrom("gzip", "deflate", "br"),
        chunkSizes,
        async (content, encoding, size) => {
          const sent = Buffer.concat([ENCODERS[encoding](content), Buffer.from([0]), ENCODERS[encoding](content)]);
          await expect(bodyOf(sent, size, encoding).read(1000)).rejects.toHaveProperty("reason", "unreadable-body");
        },
      ),
      SEEDED,
    ));
});

it("caps what all bodies hold together, and has room again once they are closed", async () => {
  const chunk = Buffer.alloc(2 ** 24);
  const bodies = Array.from({ length: MAX_HELD_IN_ALL / chunk.length + 1 }, () => {
    const stalled = new Readable({ read() {} });
    stalled.push(chunk);
    return new Body(heldInAll, stalled);
  });
  await expect(Promise.all(bodies.map((body) => body.read(chunk.length)))).rejects.toMatchObject({
    reason: "overloaded",
  });
  await Promise.all(bodies.map((body) => body.close(undefined)));
  const next = bodyOf(chunk, chunk.length);
  expect((await next.read(chunk.length)).length).toBe(chunk.length);
  await next.close(undefined);
});

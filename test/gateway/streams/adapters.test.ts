import { PassThrough } from "node:stream";
import { expect, it } from "vitest";
import { DuplexWire } from "../../../gateway/streams/adapters.js";

it.each([
  [32, ["abc", "end"]],
  [33, ["a", "b", "c", "end"]],
])("with %i sockets open, passes the records of one read on as %j", async (openSockets, expected) => {
  const [tls, seen] = [new PassThrough(), []];
  await new Promise((resolve) => {
    new DuplexWire(tls, { openSockets }).flow({
      data: (chunk) => seen.push(String(chunk)),
      end: () => resolve(seen.push("end")),
    });
    for (const record of "abc") tls.write(record);
    tls.end();
  });
  expect(seen).toEqual(expected);
});

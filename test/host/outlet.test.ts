import { Writable } from "node:stream";
import { expect, it } from "vitest";
import { Outlet } from "../../src/host/streams.js";

it("leaves one listener on a stream that fails again and again, as a broken process.stderr does", async () => {
  const stream = Object.assign(new Writable(), { write: (_chunk, done) => setImmediate(done, new Error("EPIPE")) });
  for (let round = 0; round < 3; round++) {
    const outlet = new Outlet(stream);
    outlet.write("x");
    expect(await outlet.flush()).toBe(false);
  }
  expect(stream.listenerCount("error")).toBe(1);
});

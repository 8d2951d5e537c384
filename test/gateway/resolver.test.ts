import net from "node:net";
import { describe, expect, it } from "vitest";
import { systemResolver } from "../../gateway/outbound/resolver.js";
import { FastSockets } from "../../gateway/streams/fast-sockets.js";
import { listen } from "./rig.js";

describe.each([
  ["on the user's machine", true],
  ["in a container", false],
])("the resolver %s", (_place, onMachine) => {
  const resolve = systemResolver(onMachine);

  it("reads the hosts file", async () => {
    expect(await resolve("localhost")).toContain("127.0.0.1");
  });
});

it("dials a parent proxy by name", async () => {
  const port = await listen(
    net.createServer((socket) => socket.end("hello")),
    "127.0.0.1",
    0,
  );
  const wire = await new FastSockets().connect("localhost", port, 60_000);
  expect(await wire.peek(String)).toBe("hello");
  wire.destroy();
});

// The engine hangs up on a program that ends with input unread, while a slow reader still has output to come.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { PassThrough, Writable } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, it, onTestFinished } from "vitest";
import { pipeStreams } from "../../../src/runtimes/docker/container/program-streams.js";
import { scratchFolder } from "../../support/scratch.js";

const frame = (text: string) => Buffer.concat([Buffer.from([1, 0, 0, 0, 0, 0, 0, text.length]), Buffer.from(text)]);

/** `meanwhile` runs while the reader holds on to the first output. */
async function outputAfter(meanwhile) {
  const path = join(scratchFolder(), "engine.sock");
  const server = createServer().listen(path);
  onTestFinished(() => void server.close());
  const socket = connect(path).on("error", () => {});
  const [engine] = await once(server, "connection");
  const stdin = new PassThrough();
  let output = "";
  const stdout = new Writable({
    async write(chunk, _encoding, done) {
      if (output === "") await meanwhile({ engine, socket, stdin });
      output += chunk;
      done();
    },
  });
  engine.write(frame("first "));
  await pipeStreams({ socket }, { stdin: true }, { stdin, stdout, stderr: stdout });
  return output;
}

it("delivers the rest of the output when a write of input fails", async () => {
  const output = await outputAfter(async ({ engine, stdin }) => {
    engine.write(frame("last"));
    engine.destroy();
    stdin.write("too late");
    await nextTurn();
  });
  expect(output).toBe("first last");
});

it("delivers what had arrived before a reset", async () => {
  const output = await outputAfter(async ({ engine, socket }) => {
    engine.write(frame("last"));
    await expect.poll(() => socket.readableLength).toBeGreaterThan(0);
    socket.destroy(new Error("read ECONNRESET"));
  });
  expect(output).toBe("first last");
});

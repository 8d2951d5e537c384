import { join } from "node:path";
import { expect, it } from "vitest";
import { Machine } from "../support/machine.js";

/** A socket that never connects and never fails, and that Node does not wait for. */
const DEAD_SOCKETS = `const net = require("node:net");
net.connect = () => Object.assign(new net.Socket(), { connecting: true });`;

it("fails, and says so, when a command waits for something that can no longer happen", async () => {
  const machine = new Machine({ runtime: "docker", files: { "dead-sockets.cjs": DEAD_SOCKETS } });
  const env = { NODE_OPTIONS: `--require "${join(machine.workspace, "dead-sockets.cjs")}"` };
  const result = await machine.sandbox([], "true", { env });
  expect(result).toMatchObject({ code: 125, stderr: expect.stringContaining("could not finish") });
});

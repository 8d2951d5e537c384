import { join } from "node:path";
import { expect, it } from "vitest";
import { ADDRESSES, onInternet } from "../../support/lab.js";
import { Machine } from "../../support/machine.js";
import { describeOnOneRuntime } from "../../support/needs.js";
import { start } from "../../support/process.js";
import { schemaFaults } from "../logs.js";

const CAP = 1_000_000;

/** Opens fifty tunnels, and only then sends a megabyte down each. */
const SENDER = `
const { hostname: host, port } = new URL(process.env.https_proxy);
const open = () => new Promise((resolve) =>
  require("http").request({ host, port, method: "CONNECT", path: process.argv[2] }).on("connect", (_, socket) => resolve(socket)).end());
Promise.all(Array.from({ length: 50 }, open)).then((sockets) => {
  for (const socket of sockets) socket.on("error", () => {}).resume().end(Buffer.alloc(${CAP}, "x"));
});`;

describeOnOneRuntime("--max-upload", (runtime) => {
  it.each([
    [`${CAP}`, false],
    [`spare.test=${CAP}`, true],
  ])("%s holds at the server over fifty tunnels", async (limit, othersStillWork) => {
    const serve = [process.execPath, join(import.meta.dirname, "counting-server.mjs"), ADDRESSES.spare];
    await using server = start(onInternet(serve));
    const [, port] = await server.waitFor(/port (\d+)/);
    const machine = new Machine({ runtime, files: { "send.cjs": SENDER } });
    const { stdout } = await machine.sandbox(
      ["--egress", `spare.test:${port},other.test:80`, "--max-upload", limit],
      `node send.cjs spare.test:${port}; curl -s http://other.test/`,
    );
    server.child.stdin.end();
    const received = Number((await server.waitFor(/total (\d+)/))[1]);

    expect(received).toBeGreaterThan(0);
    expect(received).toBeLessThanOrEqual(CAP);
    expect(stdout.includes("hello from other.test")).toBe(othersStillWork);
    expect(machine.decisions()).toContainEqual(expect.objectContaining({ host: "spare.test", reason: "upload-limit" }));
    expect(schemaFaults(machine.auditLog())).toEqual([]);
  });
});

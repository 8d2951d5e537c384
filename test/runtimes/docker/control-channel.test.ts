import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { expect, it } from "vitest";
import { Machine } from "../../support/machine.js";
import { describeInLab } from "../../support/needs.js";

const [CONNECTIONS, BYTES] = [32, 2_000_000];

describeInLab("the gateway's control channel", () => {
  it("carries more than the engine can buffer, both ways at once", async () => {
    const uploads = [];
    // The server ends only after the client has. Otherwise the run could end, and reset the uploads still under way.
    await using server = createServer((socket) => {
      socket.resume().on("end", () => uploads.push(socket.bytesRead));
      socket.write(Buffer.alloc(BYTES));
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    const { port } = server.address() as AddressInfo;
    const client = `for (let n = 0; n < ${CONNECTIONS}; n++) {
      const socket = require("net").connect(${port}, "host.docker.internal").end(Buffer.alloc(${BYTES}));
      socket.resume().on("close", () => console.log(socket.bytesRead));
    }`;
    const machine = new Machine({ runtime: "docker", files: { "client.cjs": client } });
    const result = await machine.sandbox(
      ["--timeout", "90s", "--egress", `host.docker.internal:${port}`],
      "node client.cjs",
    );
    expect(result).toMatchObject({ code: 0, stdout: `${BYTES}\n`.repeat(CONNECTIONS) });
    expect(uploads).toEqual(Array(CONNECTIONS).fill(BYTES));
  });
});

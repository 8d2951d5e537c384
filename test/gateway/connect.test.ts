import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import net from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { beforeEach, expect, it, vi } from "vitest";
import {
  ACCESS_DENIED,
  clientHello,
  describeGateway,
  endOf,
  exchange,
  fetchOver,
  listen,
  newAddress,
  readToEnd,
  secure,
  startRig,
} from "./rig.js";

const sha = (bytes) => createHash("sha256").update(bytes).digest("hex");
const echo = (socket) => socket.pipe(socket);

describeGateway("a CONNECT", () => {
  it("reaches an allowed host, with a decision and a close in the log", async () => {
    const rig = await startRig({ rules: ["allowed.test"] });
    await rig.httpOrigin(443);
    const { socket } = await rig.tunnel("ALLOWED.test.:443");
    expect(await fetchOver(await secure(socket, "allowed.test"), "/", "allowed.test")).toContain("hello");
    socket.end();
    await expect
      .poll(() => rig.records)
      .toMatchObject([
        {
          decision: "allow",
          via: "connect",
          host: "allowed.test",
          port: 443,
          rule: "allowed.test",
          address: rig.origin,
        },
        { type: "close", id: rig.records[0].id },
      ]);
    expect(rig.lookups).toEqual(["allowed.test"]);
  });

  it.each([
    ["denied.test:443", "not-listed"],
    ["allowed.test:2222", "port-not-listed"],
    ["allowed.test", "malformed"],
    ["user@allowed.test:443", "malformed"],
    ["allowed.test%00.denied.test:443", "malformed"],
    ["allowed.test:443 x", "malformed"],
  ])("to %s is a 403 that says %s, and resolves nothing", async (authority, reason) => {
    const rig = await startRig({ rules: ["allowed.test"] });
    const { socket, head } = await rig.tunnel(authority);
    expect(head).toContain(`HTTP/1.1 403 Refused by harness: ${reason}\r\nX-Harness-Reason: ${reason}\r\n`);
    expect(String(await readToEnd(socket))).toContain(reason);
    expect(rig.records).toMatchObject([{ decision: "deny", reason }]);
    expect(rig.lookups).toEqual([]);
  });

  it("keeps a password in the target out of the log", async () => {
    const rig = await startRig();
    await rig.tunnel("me:hunter2@allowed.test:443");
    await rig.proxy("GET http://me:hunter2@allowed.test/ HTTP/1.1\r\n\r\n");
    expect(rig.refusals().map(({ host }) => host)).toEqual(["allowed.test:443", "allowed.test"]);
  });

  it("is refused when the name leads to an address that no entry opens", async () => {
    const elsewhere = newAddress();
    let connections = 0;
    await listen(
      net.createServer(() => connections++),
      elsewhere,
      443,
    );
    const rig = await startRig({ rules: ["allowed.test"], addresses: { "allowed.test": [elsewhere] } });
    expect((await rig.tunnel("allowed.test:443")).status).toBe(403);
    expect(rig.records).toMatchObject([{ reason: "reserved-address", address: elsewhere }]);
    expect(connections).toBe(0);
  });

  it("is a 502 with the cause when nothing listens or the name does not resolve", async () => {
    const rig = await startRig({ rules: ["allowed.test", "other.test"], addresses: { "other.test": [] } });
    expect((await rig.tunnel("allowed.test:443")).head).toMatch(/^HTTP\/1.1 502 .*ECONNREFUSED/);
    expect((await rig.tunnel("other.test:443")).head).toMatch(/^HTTP\/1.1 502 .*does not resolve/);
    await expect.poll(rig.closes).toMatchObject([{ error: "ECONNREFUSED" }, { error: "the name does not resolve" }]);
  });

  it("tries each checked address, logs each, and starts with the good one next time", async () => {
    const [dead, forbidden] = [newAddress(), newAddress()];
    const addresses = { "allowed.test": [forbidden, dead, "origin"] };
    const rig = await startRig({ rules: ["allowed.test:2222", `${dead}:2222`], addresses });
    await rig.tcpOrigin(2222);
    expect((await rig.tunnel("allowed.test:2222")).status).toBe(200);
    expect((await rig.tunnel("allowed.test:2222")).status).toBe(200);
    expect(rig.decisions().map(({ address }) => address)).toEqual([dead, rig.origin, rig.origin]);
    expect(rig.lookups).toHaveLength(1);
  });

  it("logs a lookup of a name that the sandbox chose before it leaves, once", async () => {
    const seenAtLookup = [];
    const resolver = async () => [seenAtLookup.push(...rig.records) && rig.origin];
    const rig = await startRig({ rules: [".allowed.test"], options: { resolver } });
    await rig.tcpOrigin(443);
    await Promise.all([rig.tunnel("data.allowed.test:443"), rig.tunnel("data.allowed.test:443")]);
    expect(seenAtLookup).toMatchObject([{ decision: "allow", via: "dns", host: "data.allowed.test" }]);
    expect(rig.decisions().map(({ via }) => via)).toEqual(["dns", "connect", "connect"]);
  });
});

describeGateway("the name inside TLS", () => {
  it.each([
    ["another name", 443, clientHello(["denied.test"]), "sni-mismatch"],
    ["another name in one-byte records", 443, clientHello(["denied.test"], 1), "sni-mismatch"],
    ["another name on another port", 8443, clientHello(["denied.test"]), "sni-mismatch"],
    ["no name", 443, clientHello([]), "sni-mismatch"],
    ["another protocol on 443", 443, Buffer.from("GET / HTTP/1.1\r\n\r\n"), "sni-mismatch"],
    ["two names", 443, clientHello(["allowed.test", "denied.test"]), "malformed"],
    ["a name with a NUL", 443, clientHello(["allowed.test\0.denied.test"]), "malformed"],
    ["an alert first", 8443, Buffer.from([21, 3, 1, 0, 2, 1, 90, ...clientHello(["denied.test"])]), "malformed"],
    ["a hello that is too large", 443, clientHello(["a".repeat(40_000)]), "malformed"],
  ])("refuses %s with an alert, and the server gets no byte", async (_case, port, bytes, reason) => {
    const rig = await startRig({ rules: ["allowed.test", "allowed.test:8443"] });
    const server = await rig.tcpOrigin(port);
    const { socket } = await rig.tunnel(`allowed.test:${port}`);
    socket.write(bytes);
    expect(await readToEnd(socket)).toEqual(ACCESS_DENIED);
    await expect.poll(() => server.closed).toBe(1);
    expect(server.bytes()).toHaveLength(0);
    await expect.poll(rig.refusals).toMatchObject([{ reason, id: rig.records[0].id }]);
  });

  it.each([
    ["allowed.test", true],
    ["denied.test", false],
  ])("judges %s sent a byte at a time", async (name, passes) => {
    const rig = await startRig({ rules: ["allowed.test:8443"] });
    const server = await rig.tcpOrigin(8443);
    const { socket } = await rig.tunnel("allowed.test:8443");
    const hello = clientHello([name], 20);
    for (const byte of hello) await sleep(1, socket.write(Buffer.from([byte])));
    await exchange(socket, "");
    await expect.poll(() => server.closed).toBe(1);
    expect(server.bytes()).toEqual(passes ? hello : Buffer.alloc(0));
  });

  it("checks a hello that comes with the CONNECT, or after the server's greeting", async () => {
    const rig = await startRig({ rules: ["allowed.test:8443"] });
    const server = await rig.tcpOrigin(8443, (socket) => socket.on("end", () => socket.end()).write("hi"));
    await rig.proxy(
      Buffer.concat([Buffer.from("CONNECT allowed.test:8443 HTTP/1.1\r\n\r\n"), clientHello(["denied.test"])]),
    );
    const { socket } = await rig.tunnel("allowed.test:8443");
    await once(socket, "data");
    await exchange(socket, clientHello(["denied.test"]));
    await expect.poll(() => server.closed).toBe(2);
    expect(server.bytes()).toHaveLength(0);
  });

  it("needs no name when the entry is an address", async () => {
    const rig = await startRig();
    const server = await rig.tcpOrigin(443);
    await exchange((await rig.tunnel(`${rig.origin}:443`)).socket, clientHello([]));
    expect(server.bytes()).toEqual(clientHello([]));
  });
});

describeGateway("a tunnel", tunnelTests);

describeGateway("a tunnel on a Node that hides its TCP handles", () => {
  beforeEach(() => {
    const binding = vi.spyOn(process, "binding").mockImplementation(() => ({}));
    return () => binding.mockRestore();
  });
  tunnelTests();
});

function tunnelTests() {
  const rules = ["allowed.test:2222"];

  it("lets the server speak first, and answer after the client's half-close", async () => {
    const rig = await startRig({ rules });
    await rig.tcpOrigin(2222, (socket) => socket.on("end", () => socket.end("bye")).write("banner "));
    const { socket } = await rig.tunnel("allowed.test:2222");
    expect(String((await once(socket, "data"))[0])).toBe("banner ");
    expect(await exchange(socket, "12345")).toBe("bye");
    await expect.poll(rig.closes).toEqual([expect.objectContaining({ bytesUp: 5, bytesDown: 10 })]);
  });

  it("carries the client's bytes after the server's half-close", async () => {
    const rig = await startRig({ rules });
    const server = await rig.tcpOrigin(2222, (socket) => socket.end("done"));
    const { socket } = await rig.tunnel("allowed.test:2222");
    await readToEnd(socket);
    socket.end("late");
    await expect.poll(() => String(server.bytes())).toBe("late");
  });

  it("outlives the handshake limit in silence", async () => {
    const rig = await startRig({ rules, options: { limits: { handshakeMs: 200 } } });
    await rig.tcpOrigin(2222, echo);
    const { socket } = await rig.tunnel("allowed.test:2222");
    await sleep(500);
    expect(await exchange(socket, "still here")).toBe("still here");
  });

  it("stops reading from a server whose client does not read", async () => {
    const rig = await startRig({ rules });
    const [block, total] = [Buffer.alloc(1 << 20), 256];
    let sent = 0;
    await rig.tcpOrigin(2222, async (socket) => {
      for (; sent < total; sent++) await new Promise((resolve) => socket.write(block, resolve));
      socket.end();
    });
    const { socket } = await rig.tunnel("allowed.test:2222");
    for (let before = -1; sent !== before; await sleep(200)) before = sent;
    expect(sent).toBeLessThan(total / 4);
    let received = 0;
    await once(
      socket.on("data", (chunk) => (received += chunk.length)),
      "end",
    );
    expect(received).toBe(total << 20);
  });

  it.each([
    [4, 12 << 20],
    [70, 1 << 19],
  ])("keeps the bytes of %i tunnels with slow readers apart", async (count, size) => {
    const rig = await startRig({ rules });
    await listen(net.createServer({ allowHalfOpen: true }, echo), rig.origin, 2222);
    const roundTrip = async (_, index) => {
      const sent = randomBytes(size).fill(0, 0, 1);
      const { socket } = await rig.tunnel("allowed.test:2222");
      socket.end(sent);
      await sleep(100 + (index % 5) * 60);
      return sha(await readToEnd(socket)) === sha(sent);
    };
    expect(await Promise.all(Array.from({ length: count }, roundTrip))).not.toContain(false);
  });

  /** A tunnel that has carried bytes each way, with both of its ends. */
  async function inUse(settings = {}) {
    const rig = await startRig({ rules, ...settings });
    const accepted = new Promise((resolve) => rig.tcpOrigin(2222, resolve));
    const { socket: client } = await rig.tunnel("allowed.test:2222");
    const server = await accepted;
    await Promise.all([once(server, "data"), once(client, "data"), client.write("up"), server.write("down")]);
    return { rig, client, server };
  }

  it("passes on a reset from either side, and records which broke off", async () => {
    const down = await inUse();
    down.server.resetAndDestroy();
    expect(await endOf(down.client)).toBe("ECONNRESET");
    await expect.poll(down.rig.closes).toMatchObject([{ error: "ECONNRESET", bytesDown: 4, brokenOff: true }]);
    const up = await inUse();
    up.client.resetAndDestroy();
    expect(await endOf(up.server)).toBe("ECONNRESET");
    await expect.poll(up.rig.closes).toMatchObject([{ error: "ECONNRESET" }]);
    expect(up.rig.closes()[0].brokenOff).toBeUndefined();
  });

  it("sees a reset that arrives together with the last bytes", async () => {
    const { rig, server } = await inUse();
    server.write("half");
    server.resetAndDestroy();
    await expect.poll(rig.closes).toMatchObject([{ error: "ECONNRESET", bytesDown: 8, brokenOff: true }]);
  });

  it("resets a client that has half-closed, and lets go of one that reads late", async () => {
    const { client, server } = await inUse();
    await Promise.all([once(server, "end"), client.end()]);
    server.resetAndDestroy();
    expect(await endOf(client)).toBe("ECONNRESET");

    const slow = await inUse();
    slow.client.pause();
    slow.server.write(Buffer.alloc(32 << 20));
    await sleep(100);
    slow.server.resetAndDestroy();
    await endOf(slow.client);
    await expect.poll(slow.rig.closes).toMatchObject([{ error: "ECONNRESET", brokenOff: true }]);
  });

  it("ends cleanly when the server resets only after its whole stream", async () => {
    const { rig, client, server } = await inUse();
    server.end();
    expect(await endOf(client)).toBe("end");
    server.destroy();
    await expect.poll(() => client.write("more") && rig.closes()).toMatchObject([{ bytesDown: 4 }]);
    expect(rig.closes()[0].brokenOff).toBeUndefined();
  });

  it.each([
    ["a revoked entry", ({ rig }) => rig.gateway.changeRules({ add: [], remove: rules })],
    ["the gateway's stop", ({ rig }) => rig.gateway.stop()],
    ["an upload limit", ({ client }) => client.write("too much")],
  ])("resets both sides when it is cut by %s", async (_, cut) => {
    const tunnel = await inUse({ uploadLimits: { total: 5, perHost: {} } });
    const ends = Promise.all([endOf(tunnel.client), endOf(tunnel.server)]);
    await cut(tunnel);
    expect(await ends).toEqual(["ECONNRESET", "ECONNRESET"]);
  });
}

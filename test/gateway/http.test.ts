import { randomBytes } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import { expect, it } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { describeGateway, dial, endOf, exchange, get, listen, readToEnd, startRig } from "./rig.js";

const rules = ["allowed.test:80", "other.test:80", "allowed.test"];
const statuses = (text) => [...text.matchAll(/HTTP\/1\.1 (\d+)/g)].map(([, status]) => Number(status));
const post = (headers, body) => `POST http://allowed.test/ HTTP/1.1\r\nHost: allowed.test\r\n${headers}\r\n\r\n${body}`;
const SMUGGLED = get("/smuggled", "denied.test");

describeGateway("plain HTTP", () => {
  it("is forwarded without the headers of this hop, and logged without its path", async () => {
    const rig = await startRig({ rules });
    const server = await rig.httpOrigin(80);
    const hop = "Proxy-Authorization: Basic eDp5\r\nConnection: x-hop\r\nX-Hop: 1\r\nX-Kept: 2\r\n";
    expect(await rig.proxy(get("http://allowed.test/a/../b?q=1", "allowed.test", hop))).toMatch(
      /^HTTP\/1.1 200 .*hello$/s,
    );
    expect(server.requests[0].url).toBe("/a/../b?q=1");
    expect(server.requests[0].headers).toEqual({ host: "allowed.test", "x-kept": "2", connection: "keep-alive" });
    await expect
      .poll(() => rig.records)
      .toMatchObject([{ decision: "allow", via: "http", port: 80 }, { type: "close" }]);
    expect(JSON.stringify(rig.records)).not.toMatch(/path|q=1/);
  });

  it("checks each request on a connection, and reuses the server's", async () => {
    const rig = await startRig({ rules });
    const server = await rig.httpOrigin(80);
    const hosts = ["allowed.test", "allowed.test", "other.test", "denied.test", "allowed.test"];
    expect(statuses(await rig.proxy(hosts.map((host) => get(`http://${host}/`, host)).join("")))).toEqual([
      200, 200, 200, 403,
    ]);
    expect(server.requests.map(({ headers }) => headers.host)).toEqual(hosts.slice(0, 3));
    expect(server.connections).toBe(2);
  });

  it.each([
    ["another Host", get("/", "denied.test")],
    ["another allowed Host", get("/", "other.test")],
    ["another host in the URL", get("http://denied.test/", "allowed.test")],
    ["no Host", "GET / HTTP/1.1\r\n\r\n"],
  ])("refuses %s inside a tunnel to port 80, after a good request", async (_case, second) => {
    const rig = await startRig({ rules });
    const server = await rig.httpOrigin(80);
    const { socket } = await rig.tunnel("allowed.test:80");
    expect(statuses(await exchange(socket, get("/", "allowed.test") + second))).toEqual([200, 403]);
    expect(server.requests).toHaveLength(1);
    expect(rig.refusals()).toMatchObject([{ reason: "host-mismatch", host: "allowed.test" }]);
  });

  it.each([
    ["another Host", get("http://allowed.test/", "denied.test"), "host-mismatch"],
    ["two Hosts", get("http://allowed.test/", "allowed.test", "Host: denied.test\r\n"), "malformed"],
    ["a folded header", get("http://allowed.test/", "allowed.test", "A: b\r\n Host: denied.test\r\n"), "malformed"],
    ["no URL", get("/", "allowed.test"), "malformed"],
    ["plain text to port 443", get("http://allowed.test:443/", "allowed.test"), "sni-mismatch"],
    ["TRACE", "TRACE http://allowed.test/ HTTP/1.1\r\nHost: allowed.test\r\n\r\n", "malformed"],
    ["a huge head", get("http://allowed.test/", "allowed.test", `A: ${"a".repeat(40_000)}\r\n`), "malformed"],
    ["both framings", post("Content-Length: 4\r\nTransfer-Encoding: chunked", `0\r\n\r\n${SMUGGLED}`), "malformed"],
    ["two lengths", post("Content-Length: 0\r\nContent-Length: 44", SMUGGLED), "malformed"],
    ["another encoding", post("Transfer-Encoding: gzip, chunked", `0\r\n\r\n${SMUGGLED}`), "malformed"],
    ["a bad chunk", post("Transfer-Encoding: chunked", `1\r\nab\r\n0\r\n\r\n${SMUGGLED}`), "malformed"],
  ])("refuses %s", async (_case, request, reason) => {
    const rig = await startRig({ rules });
    const server = await rig.httpOrigin(80);
    expect(await rig.proxy(request)).toContain(`403 Refused by harness: ${reason}`);
    expect(server.requests).toEqual([]);
    expect(rig.refusals()).toMatchObject([{ reason }]);
  });

  it.each([
    ["a length that Connection names", `Connection: content-length\r\nContent-Length: ${SMUGGLED.length}`, SMUGGLED],
    ["chunks", "Transfer-Encoding: chunked", `${SMUGGLED.length.toString(16)}\r\n${SMUGGLED}\r\n0\r\n\r\n`],
    ["a length behind many headers", `${"a: b\r\n".repeat(1500)}Content-Length: ${SMUGGLED.length}`, SMUGGLED],
    ["an upgrade to h2c", `Connection: upgrade\r\nUpgrade: h2c\r\nContent-Length: ${SMUGGLED.length}`, SMUGGLED],
  ])("keeps a request that hides in a body a body, with %s", async (_case, headers, body) => {
    const rig = await startRig({ rules });
    const server = await rig.httpOrigin(80);
    await rig.proxy(post(headers, body).replace("POST", "DELETE"));
    expect(server.requests.map(({ url, body, headers }) => [url, String(body), headers.upgrade])).toEqual([
      ["/", SMUGGLED, undefined],
    ]);
  });

  it("carries a large body both ways, after Expect", async () => {
    const rig = await startRig({ rules });
    await listen(
      http.createServer((request, response) => request.pipe(response)),
      rig.origin,
      80,
    );
    const body = randomBytes(24 << 20);
    const headers = { host: "allowed.test", expect: "100-continue" };
    const request = http.request({ host: rig.address, method: "PUT", headers, agent: false });
    request.on("continue", () => request.end(body));
    expect((await readToEnd((await once(request, "response"))[0])).equals(body)).toBe(true);
  });

  it("passes each head on before its body, with bytes above 127 unchanged", async () => {
    const rig = await startRig({ rules });
    const name = Buffer.from("X-Name: caf\xe9\r\n", "latin1");
    const answer = Buffer.concat([Buffer.from("HTTP/1.1 200 OK\r\n"), name, Buffer.from("Content-Length: 9\r\n\r\n")]);
    const server = await rig.tcpOrigin(80, (socket) => socket.once("data", () => socket.write(answer)));
    const client = dial(rig.address, 3128);
    client.write(post(`${name.toString("latin1")}Content-Length: 9`, ""), "latin1");
    const [head] = await once(client, "data");
    expect([server.bytes().includes(name), head.includes(name)]).toEqual([true, true]);
  });

  it("passes on an answer that comes before the body is read", async () => {
    const rig = await startRig({ rules });
    await rig.tcpOrigin(80, (socket) => socket.write("HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno"));
    const client = dial(rig.address, 3128);
    client.write(post("Content-Length: 1000000", "start"));
    expect(String(await readToEnd(client))).toMatch(/^HTTP\/1.1 413 .*no$/s);
  });

  it("does not pass a cut-off response for a whole one", async () => {
    const rig = await startRig({ rules });
    await rig.tcpOrigin(80, (socket) => socket.end("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n"));
    expect(await rig.proxy(get("http://allowed.test/", "allowed.test"))).not.toContain("\r\n0\r\n\r\n");
    await expect.poll(rig.closes).toMatchObject([{ error: expect.any(String) }]);
  });

  it.each(["1.0", "1.1"])("resets an HTTP/%s client when a body of no stated length breaks off", async (version) => {
    const rig = await startRig({ rules });
    const accepted = new Promise((resolve) => rig.tcpOrigin(80, resolve));
    const client = dial(rig.address, 3128).setEncoding("latin1");
    client.write(`GET http://allowed.test/ HTTP/${version}\r\nHost: allowed.test\r\n\r\n`);
    const server = await accepted;
    server.write("HTTP/1.0 200 OK\r\n\r\nhalf");
    await new Promise((resolve) => client.on("data", (text) => text.includes("half") && resolve()));
    server.resetAndDestroy();
    expect(await endOf(client)).toBe("ECONNRESET");
    await expect.poll(rig.closes).toMatchObject([{ error: "ECONNRESET", brokenOff: true }]);
  });

  it("repeats a GET when the server drops the kept connection", async () => {
    const rig = await startRig({ rules });
    await rig.tcpOrigin(80, (socket) =>
      socket.once("data", () => socket.once("data", () => socket.destroy()).write("HTTP/1.1 204 No Content\r\n\r\n")),
    );
    expect(statuses(await rig.proxy(get("http://allowed.test/", "allowed.test").repeat(2)))).toEqual([204, 204]);
  });

  it("is a 502 when the server cannot be reached", async () => {
    const rig = await startRig({ rules });
    expect(await rig.proxy(get("http://allowed.test/", "allowed.test"))).toMatch(/^HTTP\/1.1 502 .*ECONNREFUSED/);
  });

  it("fetches an https URL over verified TLS, for clients that do not tunnel", async () => {
    const rig = await startRig({ rules });
    await rig.httpOrigin(443);
    expect(await rig.proxy(get("https://allowed.test/", "allowed.test"))).toContain("hello");
  });

  it("takes a CONNECT after a request on the same connection", async () => {
    const rig = await startRig({ rules: [...rules, "allowed.test:2222"] });
    await rig.httpOrigin(80);
    await rig.tcpOrigin(2222, (socket) => socket.pipe(socket));
    const text = `${get("http://allowed.test/", "allowed.test")}CONNECT allowed.test:2222 HTTP/1.1\r\n\r\nping`;
    const client = dial(rig.address, 3128);
    let reply = "";
    client.on("data", (chunk) => (reply += chunk)).write(text);
    await expect.poll(() => reply).toMatch(/hello.*200 Connection established\r\n\r\nping$/s);
  });

  it("upgrades to a WebSocket, which a revoked entry cuts", async () => {
    const rig = await startRig({ rules });
    const { server } = await rig.httpOrigin(80);
    new WebSocketServer({ server }).on("connection", (socket) =>
      socket.on("message", (data) => socket.send(data)).send("first"),
    );
    const client = new WebSocket("ws://allowed.test/", { createConnection: () => dial(rig.address, 80) });
    expect(String((await once(client, "message"))[0])).toBe("first");
    client.send("second");
    expect(String((await once(client, "message"))[0])).toBe("second");
    await Promise.all([once(client, "close"), rig.gateway.changeRules({ add: [], remove: ["allowed.test:80"] })]);
    expect(rig.closes()).toMatchObject([{ error: "revoked" }]);
  });

  it("stays HTTP when the server declines the upgrade", async () => {
    const rig = await startRig({ rules });
    const server = await rig.httpOrigin(80);
    const client = dial(rig.address, 80);
    client.write(get("/", "allowed.test", "Connection: upgrade\r\nUpgrade: websocket\r\n"));
    await once(client, "data");
    expect(await exchange(client, SMUGGLED)).toContain("403");
    expect(server.requests).toHaveLength(1);
  });
});

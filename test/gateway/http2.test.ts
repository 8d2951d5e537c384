import { randomBytes } from "node:crypto";
import { once } from "node:events";
import http2 from "node:http2";
import { setTimeout } from "node:timers/promises";
import tls from "node:tls";
import fc from "fast-check";
import { expect, it, onTestFinished } from "vitest";
import { certificate, describeGateway, fetchOver, listen, readToEnd, secure, startRig } from "./rig.js";

const [REAL, FAKE, HOST] = ["sk-real-value", "sk-placeholder", "allowed.test"];
const secrets = [{ name: "KEY", value: REAL, placeholder: FAKE, hosts: [HOST] }];
const { NGHTTP2_CANCEL, NGHTTP2_NO_ERROR, NGHTTP2_INTERNAL_ERROR } = http2.constants;

async function start(settings = {}) {
  const rig = await startRig({ rules: [".allowed.test"], secrets, ...settings });
  const dialTls = () =>
    tls.connect({
      host: rig.address,
      port: 443,
      servername: HOST,
      ca: rig.gateway.caCertificate,
      ALPNProtocols: ["h2"],
    });
  const session = http2.connect(`https://${HOST}`, { createConnection: dialTls }).on("error", () => {});
  onTestFinished(() => session.destroy());
  const open = (headers, options?) => session.request(headers, options).on("error", () => {});
  return {
    ...rig,
    dialTls,
    session,
    open,
    async call(headers = {}, body?) {
      const stream = open(body ? { ":method": "POST", ...headers } : headers, { endStream: !body });
      const reply = {};
      stream.on("response", (head, flags) => Object.assign(reply, { head, isHeadOnly: Boolean(flags & 1) }));
      stream.on("trailers", (trailers) => Object.assign(reply, { trailers }));
      if (body) stream.end(body);
      const bytes = await readToEnd(stream);
      return { ...reply, bytes, text: String(bytes), code: stream.rstCode };
    },
    /** A server that speaks only HTTP/2. */
    async origin(handler) {
      const seen = { sessions: 0, heads: [] };
      const server = http2.createSecureServer(certificate).on("session", () => seen.sessions++);
      server.on("stream", (stream, head) => {
        seen.heads.push(head);
        handler(
          stream.on("error", () => {}),
          head,
        );
      });
      await listen(server, rig.origin, 443);
      return seen;
    },
  };
}

const PREFACE = Buffer.from("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");

function frame(type, flags, id, payload) {
  const head = Buffer.from([0, 0, 0, type, flags, 0, 0, 0, id]);
  head.writeUIntBE(payload.length, 0, 3);
  return Buffer.concat([head, Buffer.from(payload)]);
}

/** A request's head in HPACK, with nothing checked. */
function headBlock(fields) {
  const literal = (text) => [text.length, ...Buffer.from(text)];
  const all = { ":method": "POST", ":scheme": "https", ":authority": HOST, ":path": "/", ...fields };
  return Object.entries(all).flatMap(([name, value]) => [0, ...literal(name), ...literal(value)]);
}

const echo = (stream) => {
  stream.respond({ ":status": 200 });
  stream.pipe(stream);
};

describeGateway("HTTP/2 in opened TLS", () => {
  it("carries a call both ways at once, with its secret and its trailers", async () => {
    const rig = await start();
    const seen = await rig.origin((stream, head) => {
      stream.respond({ ":status": 200, echoed: head.authorization }, { waitForTrailers: true });
      stream.on("wantTrailers", () => stream.sendTrailers({ "grpc-status": "0", echoed: head.authorization }));
      stream.pipe(stream);
    });
    const stream = rig.open({ ":method": "POST", ":path": "/a.B/C", te: "trailers", authorization: `Bearer ${FAKE}` });
    const trailers = once(stream, "trailers");
    expect((await once(stream, "response"))[0].echoed).toBe(`Bearer ${FAKE}`);
    for (const word of ["one", "two"]) {
      stream.write(word);
      expect(String((await once(stream, "data"))[0])).toBe(word);
    }
    stream.end().resume();
    expect((await trailers)[0]).toMatchObject({ "grpc-status": "0", echoed: `Bearer ${FAKE}` });
    expect(seen.heads).toMatchObject([
      { ":authority": `${HOST}:443`, te: "trailers", authorization: `Bearer ${REAL}` },
    ]);
    await expect.poll(rig.closes).toEqual([expect.objectContaining({ status: 200 })]);
    expect(rig.closes()[0].error).toBeUndefined();
  });

  it("keeps large and concurrent bodies apart, and reuses its connections", async () => {
    const rig = await start();
    const seen = await rig.origin(echo);
    const bodies = [5 << 20, 70_000, 1, 300_000].map((size) => randomBytes(size));
    const replies = await Promise.all(bodies.map((body) => rig.call({}, body)));
    expect(replies.map(({ bytes }, index) => bytes.equals(bodies[index]))).toEqual([true, true, true, true]);
    await expect.poll(rig.closes).toHaveLength(4);
    const sessions = seen.sessions;
    for (const word of ["a", "b", "c"]) expect((await rig.call({}, word)).text).toBe(word);
    expect(seen.sessions).toBe(sessions);
  });

  it("passes on a response that is only a head as that, and tells a gRPC client why it was refused", async () => {
    const rig = await start();
    const seen = await rig.origin((stream) => stream.respond({ "grpc-status": "5" }, { endStream: true }));
    const grpc = { "content-type": "application/grpc" };
    expect(await rig.call(grpc, "x")).toMatchObject({ isHeadOnly: true, head: { "grpc-status": "5" } });
    const { head } = await rig.call({ ...grpc, authorization: "Bearer sk-foreign" }, "x");
    expect(head["grpc-status"]).toBe("7");
    expect(decodeURIComponent(head["grpc-message"])).toContain("harness refused this (foreign-credential)");
    expect(seen.heads).toHaveLength(1);
  });

  it("is translated for a server that has only HTTP/1.1, whose trailers reach both kinds of client", async () => {
    const rig = await start({ secrets: [], requestRules: [`* ${HOST}/**`] });
    const server = await rig.httpOrigin(443, ({ url }, response) => {
      response.writeHead(url === "/none" ? 204 : 200, [
        ["Set-Cookie", "a"],
        ["Set-Cookie", "b"],
        ["ETag", "1"],
        ["ETag", "2"],
      ]);
      response.addTrailers({ "X-Sum": "7" });
      response.end("hello");
    });
    expect(await rig.call({ cookie: ["a=1", "b=2"] }, "sent")).toMatchObject({
      head: { "set-cookie": ["a", "b"] },
      text: "hello",
      trailers: { "x-sum": "7" },
    });
    expect(server.requests[0].headers).toMatchObject({
      host: `${HOST}:443`,
      cookie: "a=1; b=2",
      "transfer-encoding": "chunked",
    });
    expect(String(server.requests[0].body)).toBe("sent");
    expect(await rig.call({ ":method": "HEAD" })).toMatchObject({ head: { ":status": 200 }, text: "", code: 0 });
    expect(await rig.call({ ":path": "/none" })).toMatchObject({ head: { ":status": 204 }, text: "", code: 0 });
    expect(String(await readToEnd(rig.open({}, { endStream: false }).end()))).toBe("hello");
    const old = await secure((await rig.tunnel(`${HOST}:443`)).socket, HOST, rig.gateway.caCertificate);
    expect(await fetchOver(old, "/", HOST)).toContain("hello\r\n0\r\nX-Sum: 7\r\n\r\n");
    await expect.poll(() => rig.closes().filter(({ status }) => status)).toHaveLength(5);
    expect(rig.closes().filter(({ error }) => error)).toEqual([]);
  });

  it("refuses what names another host, or would read differently as HTTP/1.1, and goes on serving", async () => {
    const rig = await start({ requestRules: [`GET,POST ${HOST}/in/**`] });
    const server = await rig.httpOrigin(443);
    const cases = [
      [{ ":authority": "www.allowed.test" }, "host-mismatch"],
      [{ ":authority": `${HOST}:8443` }, "host-mismatch"],
      [{ ":authority": HOST, host: "www.allowed.test" }, "malformed"],
      [{ ":scheme": "http" }, "malformed"],
      [{ ":method": "get" }, "malformed"],
      [{ ":method": "TRACE" }, "malformed"],
      [{ ":method": "GET" }, "malformed", "GET /out HTTP/1.1\r\n\r\n"],
      [{ ":path": "/in/é" }, "malformed"],
      [{ ":path": "/out" }, "request-not-listed"],
      [{ ":method": "DELETE" }, "request-not-listed"],
      [{ "x-http-method-override": "DELETE" }, "request-not-listed"],
      [{ cookie: "session=foreign" }, "foreign-credential"],
    ];
    for (const [headers, reason, body] of cases) {
      const { head, text } = await rig.call({ ":path": "/in/a", ...headers }, body);
      expect([head[":status"], text], JSON.stringify(headers)).toEqual([403, expect.stringContaining(`(${reason})`)]);
    }
    const tunnel = rig.open({ ":method": "CONNECT", ":authority": `${HOST}:443` });
    expect(String(await readToEnd(tunnel))).toContain("malformed");
    expect(rig.refusals()).toHaveLength(cases.length + 1);
    expect(server.connections).toBe(0);
    expect((await rig.call({ ":path": "/in/a" })).text).toBe("hello");
  });

  it("lets nothing be smuggled to an HTTP/1.1 server in frames that no library would write", async () => {
    const rig = await start();
    const server = await rig.httpOrigin(443);
    const send = async (fields, body = "") => {
      const socket = rig.dialTls().on("error", () => {});
      socket.write(Buffer.concat([PREFACE, frame(4, 0, 0, "")]));
      socket.write(
        Buffer.concat([frame(1, 4, 1, headBlock(fields)), frame(0, 1, 1, body), frame(7, 0, 0, Buffer.alloc(8))]),
      );
      await readToEnd(socket);
    };
    const smuggled = "GET /smuggled HTTP/1.1\r\nHost: a\r\n\r\n";
    await Promise.all([
      send({ ":path": "/control" }, "whole"),
      send({ "content-length": "0" }, smuggled),
      send({ "content-length": "1" }, `x${smuggled}`),
      send({ "content-length": "+1" }, "x"),
      send({ "transfer-encoding": "chunked" }, `0\r\n\r\n${smuggled}`),
      send({ a: "b\r\nsmuggled: 1" }),
      send({ "smuggled: 1\r\na": "b" }),
      send({ ":path": "/smuggled HTTP/1.1\r\nA: b" }),
      send({ ":path": "https://smuggled.test/" }),
      send({ ":method": "GET /smuggled" }),
    ]);
    const arrived = server.requests.map(({ url, headers, body }) => JSON.stringify([url, headers, String(body)]));
    expect(arrived.join()).toMatch(/control.*whole/);
    expect(arrived.join()).not.toContain("smuggled");
  });

  it("survives any frames and hang-ups, lets nothing unlisted out, and closes each record", async () => {
    const rig = await start({ requestRules: [`* ${HOST}/in/**`] });
    const seen = await rig.origin((stream, { ":path": path }) => {
      if (path === "/in/reset") stream.close(NGHTTP2_CANCEL);
      else if (path === "/in/gone") stream.session.destroy();
      else if (path === "/in/echo") echo(stream);
      else stream.respond() || stream.writableEnded || stream.end(Buffer.alloc(200_000));
    });
    const ids = fc.constantFrom(1, 3, 3, 5, 7);
    const heads = fc.record({
      ":method": fc.constantFrom("GET", "POST", "POST", "HEAD"),
      ":path": fc.constantFrom("/in/reset", "/in/gone", "/in/echo", "/in/large", "/out"),
    });
    const frames = fc.oneof(
      { weight: 4, arbitrary: fc.tuple(fc.constant(1), fc.constantFrom(4, 5), ids, heads.map(headBlock)) },
      { weight: 3, arbitrary: fc.tuple(fc.constant(0), fc.constantFrom(0, 1), ids, fc.uint8Array()) },
      {
        weight: 2,
        arbitrary: fc.tuple(fc.constant(3), fc.constant(0), ids, fc.constantFrom([0, 0, 0, 0], [0, 0, 0, 8])),
      },
      { weight: 1, arbitrary: fc.tuple(fc.nat(10), fc.nat(255), ids, fc.uint8Array()) },
    );
    const scripts = fc.tuple(
      fc.array(fc.tuple(frames, fc.nat(20)), { minLength: 1 }),
      fc.constantFrom("end", "destroy"),
    );
    const play = async ([steps, ending]) => {
      const socket = rig.dialTls().on("error", () => {});
      // The frames then meet an exchange that is under way.
      const opening = [frame(4, 0, 0, ""), frame(1, 4, 1, headBlock({ ":path": "/in/echo" })), frame(0, 0, 1, "live")];
      socket.write(Buffer.concat([PREFACE, ...opening]));
      await new Promise((resolve) => socket.on("data", (chunk) => chunk.includes("live") && resolve()));
      for (const [parts, pause] of steps) {
        socket.write(frame(...parts));
        if (pause > 5) await setTimeout(pause);
      }
      socket[ending]();
    };
    for (let seed = 0; seed < 3; seed++) await Promise.all(fc.sample(scripts, { seed, numRuns: 8 }).map(play));

    expect((await rig.call({ ":path": "/in/echo" }, "alive")).text).toBe("alive");
    rig.session.close();
    expect(seen.heads.filter((head) => !head[":path"].startsWith("/in/"))).toEqual([]);
    const isOpen = ({ id, decision }) => decision === "allow" && !rig.closes().some((close) => close.id === id);
    await expect.poll(() => rig.decisions().filter(isOpen)).toEqual([]);
  });

  it.each([NGHTTP2_CANCEL, NGHTTP2_NO_ERROR])("never passes half a body on as a whole one (reset %i)", async (code) => {
    const rig = await start();
    const [streams, ends] = [[], []];
    await rig.origin((stream) => {
      streams.push(stream.on("end", () => ends.push(stream.closed ? "reset" : "whole")).resume());
      stream.on("close", () => stream.readableEnded || ends.push("reset"));
      stream.respond({}, { waitForTrailers: true });
      stream.write("half");
    });
    const download = rig.open({});
    await once(download, "data");
    streams[0].close(code);
    await readToEnd(download);
    expect(download.rstCode).toBe(NGHTTP2_INTERNAL_ERROR);

    const upload = rig.open({ ":method": "POST" }, { waitForTrailers: true });
    upload.write("half");
    await once(upload, "data");
    upload.close(code);
    await expect.poll(() => ends).toEqual(["whole", "reset"]);
    await expect.poll(() => rig.closes().map(({ error }) => typeof error)).toEqual(["string", "string"]);
  });

  it("keeps to an upload limit, and cuts a stream whose host is revoked", async () => {
    const rig = await start({ uploadLimits: { total: 50_000, perHost: {} } });
    let received = 0;
    await rig.origin((stream, head) => {
      stream.on("data", (chunk) => (received += chunk.length));
      if (head[":method"] === "GET") stream.respond();
    });
    const waiting = rig.open({});
    await once(waiting, "response");
    expect((await rig.call({}, Buffer.alloc(200_000))).text).toContain("upload-limit");
    expect(received).toBeLessThanOrEqual(50_000);
    await rig.gateway.changeRules({ add: [`!${HOST}`], remove: [] });
    await readToEnd(waiting);
    expect(waiting.rstCode).not.toBe(NGHTTP2_NO_ERROR);
  });

  it("stays open for a client that resets every finished stream, on a Node that allows it", async () => {
    const [HEADERS, RST_STREAM, SETTINGS, PING, END_HEADERS_AND_STREAM] = [1, 3, 4, 6, 5];
    const isAllowed = Number.parseInt(process.versions.node, 10) > 20;
    const rig = await start();
    await rig.origin((stream) => stream.respond({}, { endStream: true }));
    const socket = rig.dialTls().on("error", () => {});
    onTestFinished(() => socket.destroy());
    let received = "";
    socket.on("data", (bytes) => (received += bytes.toString("latin1")));
    const opening = [PREFACE, frame(SETTINGS, 0, 0, []), frame(HEADERS, END_HEADERS_AND_STREAM, 1, headBlock({}))];
    socket.write(Buffer.concat(opening));
    await expect.poll(rig.closes).toHaveLength(1);

    socket.write(Buffer.concat(Array(2000).fill(frame(RST_STREAM, 0, 1, [0, 0, 0, NGHTTP2_CANCEL]))));
    socket.write(frame(PING, 0, 0, "pingpong"));
    const GOAWAY_HEAD = "\0\0\x08\x07";
    await expect.poll(() => received.includes("pingpong") || received.includes(GOAWAY_HEAD)).toBe(true);
    expect(received.includes(GOAWAY_HEAD)).toBe(!isAllowed);
  });

  it("limits streams, and counts one that was reset until the work on it has ended", async () => {
    let isStalled = false;
    let resume = () => {};
    const stall = new Promise((resolve) => (resume = resolve));
    const record = async () => isStalled && stall;
    const rig = await start({ supervisor: { record }, options: { limits: { streamsPerConnection: 3, streams: 2 } } });
    const seen = await rig.origin((stream) => stream.respond());
    const held = [rig.open({}), rig.open({})];
    await Promise.all(held.map((stream) => once(stream, "response")));
    expect(rig.session.remoteSettings.maxConcurrentStreams).toBe(3);
    expect((await rig.call()).head[":status"]).toBe(503);

    isStalled = true;
    for (let count = 0; count < 10 && !rig.session.destroyed; count++) {
      const stream = rig.open({});
      for (const _ of [1, 2])
        await new Promise((resolve) => (rig.session.destroyed ? resolve() : rig.session.ping(resolve)));
      stream.close(NGHTTP2_CANCEL);
      await readToEnd(stream);
    }
    resume();
    expect(rig.session.destroyed).toBe(true);
    expect(seen.heads).toHaveLength(2);
  });
});

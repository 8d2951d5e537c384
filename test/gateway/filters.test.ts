// The filter interface, through a real gateway with a filter that each test writes.
import { once } from "node:events";
import { gzipSync } from "node:zlib";
import { expect, it } from "vitest";
import { covering } from "../../gateway/filters/filter.js";
import { OPTIONAL } from "../../gateway/filters/index.js";
import { run } from "../support/process.js";
import { scratchFolder } from "../support/scratch.js";
import { describeGateway, get, startRig } from "./rig.js";

// Not by vi.mock, which would outlast this file where tests share their modules.
OPTIONAL.test = async () => ({
  createFilter: ({ hosts, hooks }, services) => ({ covers: covering(hosts), ...hooks(services) }),
});

const [REAL, FAKE, HOST] = ["sk-real-value", "sk-placeholder", "allowed.test"];
const secrets = [{ name: "KEY", value: REAL, placeholder: FAKE, hosts: [HOST] }];

for (const version of ["--http1.1", "--http2"]) {
  async function start(hooks, settings = {}) {
    const hosts = [HOST, `${HOST}:80`];
    const rig = await startRig({ secrets, filters: { test: { hosts, grants: hosts, hooks } }, ...settings });
    const cwd = scratchFolder({ "ca.pem": rig.gateway.caCertificate });
    const flags = ["-sS", version, "--cacert", "ca.pem", "-x", `${rig.address}:3128`, "-H", `X-Api-Key: ${FAKE}`];
    const curl = async (path, more = [], input = undefined) => {
      const argv = ["curl", ...flags, ...more, ...(input ? ["--data-binary", "@-"] : []), `https://${HOST}${path}`];
      const { stdout, stderr } = await run(argv, { cwd, input, env: { PATH: process.env.PATH } });
      return stdout + stderr;
    };
    return { ...rig, curl };
  }

  describeGateway(`a filter, with curl ${version}`, () => {
    it("reads the start of a body before the secret is added, and refuses in its own words", async () => {
      const keys = [];
      const rig = await start(() => ({
        async request({ body, note }) {
          const line = await body.peek((start) => /^(.*)\n/.exec(start.toString("latin1"))?.[1], 100);
          note({ line });
          if (line === "good") return undefined;
          await body.discard();
          return { reason: "declined", why: `not ${line}`, answer: { status: 200, type: "text/x-own", body: "ng" } };
        },
        response: (response, request) => void keys.push(request.headers.get("x-api-key"), response.headers.get("key")),
      }));
      const server = await rig.httpOrigin(443, ({ headers }, response) =>
        response.setHeader("key", headers["x-api-key"]).end("ok"),
      );
      const rest = "x".repeat(3 << 20);
      expect(await rig.curl("/", [], `good\n${rest}`)).toBe("ok");
      expect(await rig.curl("/", ["-w", " %{content_type}"], `\u001bbad\n${rest}`)).toBe("ng text/x-own");
      expect(await rig.curl("/", [], "x".repeat(200))).toContain("(body-too-large)");
      expect(await rig.curl("/", [], "no line")).toContain("(unreadable-body)");
      expect(server.requests.map(({ headers, body }) => [headers["x-api-key"], body.length])).toEqual([
        [REAL, rest.length + 5],
      ]);
      expect(keys).toEqual([FAKE, FAKE]);
      expect(rig.decisions().filter(({ line }) => line)).toMatchObject([
        { decision: "allow", line: "good" },
        { decision: "deny", reason: "declined", why: "not ?bad" },
      ]);
    });

    it("rewrites whole messages, up to a cap on their decompressed size, and refuses by failing", async () => {
      const rig = await start(() => ({
        async request(request) {
          if (request.path === "/fail") new URL(REAL);
          request.path += "?seen";
          request.body.replace(String(await request.body.read(100)).toUpperCase());
        },
        response: async ({ body }) => body.replace(`${await body.read(1000)}!`),
      }));
      const server = await rig.httpOrigin(443, ({ url }, response) => {
        response.writeHead(200, { "content-encoding": "gzip", etag: '"1"' });
        response.end(gzipSync(url.startsWith("/bomb") ? Buffer.alloc(500_000) : "hello"));
      });
      const reply = await rig.curl("/a", ["-i"], "small");
      expect(reply).toMatch(/content-length: 6\r\n.*hello!$/is);
      expect(reply).not.toMatch(/etag|gzip/);
      expect([server.requests[0].url, String(server.requests[0].body)]).toEqual(["/a?seen", "SMALL"]);
      expect(await rig.curl("/bomb", [], "a")).toContain("(body-too-large)");
      expect(await rig.curl("/fail")).toBe(
        "harness refused this (filter-failed): the gateway could not check the request or its response\n",
      );
      const [allowed, overturned] = rig.decisions().filter(({ path }) => path === "/bomb");
      expect(overturned).toMatchObject({ id: allowed.id, decision: "deny" });
    });

    it("observes a response as it streams, and hears how each exchange ended", async () => {
      const events = [];
      const rig = await start(() => ({
        request: ({ onEnd }) =>
          void onEnd(({ wasSent, status, error }) => events.push([wasSent, status, Boolean(error)])),
        response({ body }, { cut }) {
          const data = (chunk) => (String(chunk) === "stop" ? cut({ reason: "declined" }) : events.push(String(chunk)));
          body.observe({ data, end: (error) => events.push(error ? "broken" : "whole") });
        },
      }));
      const { server } = await rig.httpOrigin(443, (_request, response) => response.write("one"));
      for (const finish of [(r) => r.end(), (r) => r.destroy(), (r) => r.write("stop")]) {
        const [arrived, done] = [once(server, "request"), rig.curl("/")];
        await expect.poll(() => events.at(-1)).toBe("one");
        finish((await arrived)[1]);
        await done;
        await expect.poll(() => events.at(-1)).toBeInstanceOf(Array);
      }
      await rig.curl("/", ["-H", "Authorization: sk-foreign"]);
      const broken = ["one", "broken", [true, 200, true]];
      expect(events).toEqual(["one", "whole", [true, 200, false], ...broken, ...broken, [false, undefined, true]]);
      expect(rig.refusals().map(({ reason }) => reason)).toEqual(["declined", "foreign-credential"]);
    });

    it("makes requests of its own through the gate, and writes records", async () => {
      const rig = await start(({ fetch, record }) => ({
        async request({ target, isSecure, path, headers }) {
          const host = path === "/elsewhere" ? "other.test" : HOST;
          const side = { target: { ...target, host }, isSecure, path: "/side", headers: headers.list, maxBytes: 100 };
          await record({ type: "own", text: String((await fetch(side)).body) });
        },
      }));
      const server = await rig.httpOrigin(443);
      expect(await rig.curl("/main")).toBe("hello");
      expect(await rig.curl("/elsewhere")).toContain("a request to other.test, which was refused (not-listed)");
      expect(server.requests).toMatchObject(
        ["/side", "/main"].map((url) => ({ url, headers: { host: HOST, "x-api-key": REAL } })),
      );
      expect(rig.records).toContainEqual({ type: "own", text: "hello" });
      expect(rig.records).toContainEqual(expect.objectContaining({ decision: "allow", path: "/side", by: "gateway" }));
    });
  });
}

describeGateway("a filter's hosts", () => {
  it("cannot pass off a reset as the end of a body that has no length", async () => {
    const [sockets, ends] = [[], []];
    const observer = { data: () => sockets[0].resetAndDestroy(), end: (error) => ends.push(error?.code) };
    const hooks = () => ({ response: ({ body }) => body.observe(observer) });
    const rig = await startRig({ rules: [`${HOST}:80`], filters: { test: { hosts: [`${HOST}:80`], hooks } } });
    await rig.tcpOrigin(80, (socket) => {
      sockets.push(socket.once("data", () => socket.write("HTTP/1.1 200 OK\r\n\r\nhalf")));
    });
    expect(await rig.proxy(get(`http://${HOST}/`, HOST))).toMatch(/half\r\n$/);
    expect(ends).toEqual(["ECONNRESET"]);
    await expect.poll(rig.closes).toMatchObject([{ error: "ECONNRESET" }]);
  });

  it("pass it on plain HTTP too, are allowed only if granted, and have no other port under a broader entry", async () => {
    const seen = [];
    const hooks = () => ({
      request({ target, isWebSocket }) {
        seen.push(target.host);
        return isWebSocket ? { reason: "declined" } : undefined;
      },
    });
    const test = { hosts: [`${HOST}:80`, "other.test:80"], grants: [`${HOST}:80`], hooks };
    const rig = await startRig({ rules: [".allowed.test:8443"], filters: { test } });
    const server = await rig.httpOrigin(80);
    const ask = (host, more = "") => rig.proxy(get(`http://${host}/`, host, more));
    expect(await ask(HOST)).toContain("hello");
    expect(await ask(HOST, "Connection: Upgrade\r\nUpgrade: websocket\r\n")).toContain("declined");
    expect(await ask("other.test")).toContain("not-listed");
    expect((await rig.tunnel(`${HOST}:8443`)).head).toContain("request-not-listed");
    expect([seen, server.requests.length]).toEqual([[HOST, HOST], 1]);
  });
});

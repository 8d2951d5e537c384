import { randomBytes } from "node:crypto";
import { once } from "node:events";
import https from "node:https";
import { join } from "node:path";
import tls from "node:tls";
import { expect, it } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { Authority } from "../../gateway/inspection/authority.js";
import { parseRule, parseTarget } from "../../gateway/policy/index.js";
import { describeUnless, lacksProgram } from "../support/needs.js";
import { run } from "../support/process.js";
import { scratchFolder } from "../support/scratch.js";
import {
  CLOSE,
  certificate,
  describeGateway,
  dial,
  endOf,
  exchange,
  fetchOver,
  get,
  listen,
  newCertificate,
  readToEnd,
  secure,
  startRig,
} from "./rig.js";

const [REAL, FAKE, HOST] = ["sk-real/$&+value", "sk-placeholder", "allowed.test"];
const secrets = [{ name: "KEY", value: REAL, placeholder: FAKE, hosts: [HOST, `${HOST}:80`, `${HOST}:8443`] }];
const basic = (pair) => `Basic ${btoa(pair)}`;

async function startInspecting(settings = { secrets }) {
  const rig = await startRig({ rules: [".allowed.test", `${HOST}:80`, `${HOST}:8443`], ...settings });
  const open = async (port = 443) =>
    secure((await rig.tunnel(`${HOST}:${port}`)).socket, HOST, rig.gateway.caCertificate);
  return {
    ...rig,
    open,
    fetch: async (path, headers = "") => fetchOver(await open(), path, HOST, headers && `${headers}\r\n`),
  };
}

describeGateway("opened TLS", () => {
  it("resets the client when a body of no stated length breaks off", async () => {
    const rig = await startInspecting();
    const server = tls.createServer(certificate, (socket) =>
      socket.on("error", () => {}).write("HTTP/1.0 200 OK\r\n\r\nhalf"),
    );
    const accepted = once(server, "connection");
    await listen(server, rig.origin, 443);
    const client = await rig.open();
    client.write(`GET / HTTP/1.0\r\nHost: ${HOST}\r\n\r\n`);
    await new Promise((resolve) => client.on("data", (chunk) => chunk.includes("half") && resolve()));
    (await accepted)[0].resetAndDestroy();
    expect(await endOf(client)).toBe("ECONNRESET");
    await expect.poll(rig.closes).toContainEqual(expect.objectContaining({ error: "ECONNRESET", brokenOff: true }));
  });
});

describeGateway("a secret", () => {
  it.each([
    ["authorization", `Bearer ${FAKE}`, `Bearer ${REAL}`],
    ["authorization", `token ${FAKE}`, `token ${REAL}`],
    ["authorization", basic(`x-access-token:${FAKE}`), basic(`x-access-token:${REAL}`)],
    ["authorization", basic(`${FAKE}:`), basic(`${REAL}:`)],
    ["x-api-key", FAKE, REAL],
    ["x-goog-api-key", FAKE, REAL],
    ["private-token", FAKE, REAL],
    ["user-agent", FAKE, FAKE],
    ["idempotency-key", "1234", "1234"],
  ])("turns %s: %s into %s", async (name, sent, arrives) => {
    const rig = await startInspecting();
    const server = await rig.httpOrigin(443);
    expect(await rig.fetch("/v1?q=hidden", `${name}: ${sent}`)).toContain("hello");
    expect(server.requests[0].headers[name]).toBe(arrives);
    await expect.poll(() => rig.records).toContainEqual(expect.objectContaining({ type: "close", status: 200 }));
    expect(rig.decisions().at(-1)).toMatchObject({ decision: "allow", method: "GET", path: "/v1" });
    expect(JSON.stringify(rig.records)).not.toMatch(/sk-|hidden/);
  });

  it.each([
    "Authorization: Bearer sk-foreign",
    `Authorization: Bearer ${FAKE}\r\nX-Api-Key: sk-foreign`,
    `Authorization: Bearer ${FAKE}\r\nAuthorization: Bearer sk-foreign`,
    `Authorization: Bearer sk-foreign, ${FAKE}`,
    `Authorization: ${basic(`ghp_${"f".repeat(36)}:${FAKE}`)}`,
    `Authorization: ${basic("me:password")}`,
    "X_Api_Key: sk-foreign",
    "Cookie: session=foreign",
    "Sec-WebSocket-Protocol: realtime, insecure-api-key.sk-foreign",
  ])("makes %j a foreign credential, which never arrives", async (headers) => {
    const rig = await startInspecting();
    const server = await rig.httpOrigin(443);
    expect(await rig.fetch("/", headers)).toContain("403 Refused by harness: foreign-credential");
    expect(server.connections).toBe(0);
  });

  it("makes a key in a known query parameter foreign, and a bare key only at Google", async () => {
    const google = "generativelanguage.googleapis.com";
    const rig = await startInspecting({ secrets: [{ ...secrets[0], hosts: [HOST, google] }], rules: [HOST, google] });
    const server = await rig.httpOrigin(443);
    const foreign = [
      "api_key=k",
      "a=1&Access_Token=k",
      "a=1;private%5Ftoken=k",
      `apikey=${FAKE}&apikey=k`,
      "job_token[]=k",
    ];
    for (const query of foreign) expect(await rig.fetch(`/?${query}`), query).toContain("foreign-credential");
    expect(await rig.proxy(get(`https://${google}/v1?alt=sse&key=k`, google))).toContain("foreign-credential");
    const harmless = ["/?key=name", `/?api_key=${FAKE}`, "/?access_token=", "/api_key=k?q=api_key%3Dk"];
    for (const path of harmless) await rig.fetch(path);
    expect(server.requests.map(({ url }) => url)).toEqual(harmless);
  });

  it("stays a placeholder for another allowed host, whose TLS is not opened, and over plain HTTP", async () => {
    const rig = await startInspecting();
    const [secured, plain] = [await rig.httpOrigin(443), await rig.httpOrigin(80)];
    const other = await secure((await rig.tunnel("www.allowed.test:443")).socket, "www.allowed.test");
    await fetchOver(other, "/", "www.allowed.test", `X-Api-Key: ${FAKE}\r\n`);
    await rig.proxy(get(`http://${HOST}/`, HOST, `X-Api-Key: ${FAKE}\r\n`));
    await fetchOver(await rig.open(80), "/", HOST, `X-Api-Key: ${FAKE}\r\n`);
    expect([...secured.requests, ...plain.requests].map(({ headers }) => headers["x-api-key"])).toEqual([FAKE, FAKE]);
  });

  it.each([
    ["that nobody vouches for", newCertificate(), false],
    ["for another name", newCertificate("DNS:denied.test"), true],
  ])("is not sent to a certificate %s", async (_case, keys, isTrusted) => {
    const rig = await startInspecting({ secrets, ...(isTrusted && { extraCa: keys.cert }) });
    const server = await rig.httpOrigin(443, undefined, keys);
    expect(await rig.fetch("/", `X-Api-Key: ${FAKE}`)).toMatch(/^HTTP\/1.1 502 .*CERT/);
    expect(server.requests).toEqual([]);
  });

  it("is not sent under another Host, on a reused connection either", async () => {
    const rig = await startInspecting();
    const server = await rig.httpOrigin(443);
    const client = await rig.open();
    client.write([HOST, HOST, "www.allowed.test"].map((host) => get("/", host, `X-Api-Key: ${FAKE}\r\n`)).join(""));
    expect(String(await readToEnd(client))).toMatch(/hello.*hello.*host-mismatch/s);
    expect([server.requests.length, server.connections]).toEqual([2, 1]);
  });

  it("is masked in a response's head", async () => {
    const rig = await startInspecting();
    await rig.httpOrigin(443, ({ headers }, response) => {
      const echoed = { a: headers.authorization, b: `?k=${encodeURIComponent(REAL)}`, "set-cookie": "session=1" };
      response.writeHead(401, `Bad ${REAL}`, echoed).end();
    });
    const reply = await rig.fetch("/", `Authorization: ${basic(`me:${FAKE}`)}`);
    expect(reply).toContain(`401 Bad ${FAKE}\r\na: ${basic(`me:${FAKE}`)}\r\nb: ?k=${FAKE}\r\nDate`);
  });

  it("goes with a WebSocket from a program that ignores the proxy", async () => {
    const rig = await startInspecting();
    const { server } = await rig.httpOrigin(443);
    new WebSocketServer({ server }).on("connection", (socket, { headers }) =>
      socket.on("message", (data) => socket.send(`${data} ${headers["x-api-key"] === REAL}`)),
    );
    const createConnection = () =>
      tls.connect({ host: rig.address, port: 443, servername: HOST, ca: rig.gateway.caCertificate });
    const client = new WebSocket(`wss://${HOST}/`, { createConnection, headers: { "x-api-key": FAKE } });
    await once(client, "open");
    client.send("ping");
    expect(String((await once(client, "message"))[0])).toBe("ping true");
    client.close();
    await expect.poll(rig.closes).toContainEqual(expect.objectContaining({ status: 101 }));
  });
});

describeGateway("opened TLS", () => {
  it("streams a response as it comes, and hangs up on the server with the client", async () => {
    const rig = await startInspecting();
    const { server } = await rig.httpOrigin(443, (_request, response) => response.flushHeaders());
    const client = await rig.open();
    let reply = "";
    client.on("data", (chunk) => (reply += chunk)).write(get("/", HOST));
    const [, response] = await once(server, "request");
    await expect.poll(() => reply).toContain("200 OK");
    response.write("data: one\n\n");
    await expect.poll(() => reply).toContain("data: one");
    client.destroy();
    await expect.poll(() => response.destroyed).toBe(true);
  });

  it("carries a large upload, and counts its bytes once", async () => {
    const rig = await startInspecting();
    const server = await rig.httpOrigin(443);
    const body = randomBytes(16 << 20);
    const options = {
      host: rig.address,
      method: "POST",
      headers: { host: HOST },
      ca: rig.gateway.caCertificate,
      agent: false,
    };
    await readToEnd((await once(https.request(options).end(body), "response"))[0]);
    expect(server.requests[0].body.equals(body)).toBe(true);
    await expect.poll(rig.closes).toHaveLength(2);
    expect(rig.closes().reduce((total, { bytesUp }) => total + bytesUp, 0) / body.length).toBeCloseTo(1, 1);
  });

  it("keeps to an upload limit", async () => {
    const rig = await startInspecting({ secrets, uploadLimits: { total: 50_000, perHost: {} } });
    const { server, requests } = await rig.httpOrigin(443);
    const [client, accepted] = [await rig.open(), once(server, "connection")];
    client.write(get("/", HOST, "Content-Length: 200000\r\n").replace("GET", "POST") + "a".repeat(200_000));
    expect(String(await readToEnd(client))).toContain("upload-limit");
    expect((await accepted)[0].bytesRead).toBeLessThanOrEqual(50_000);
    expect(requests).toEqual([]);
  });

  it("cannot be got round with another protocol or with plain text", async () => {
    const rig = await startInspecting();
    const server = await rig.tcpOrigin(8443);
    const send = async (text) => exchange((await rig.tunnel(`${HOST}:8443`)).socket, text);
    expect(await send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")).toContain("malformed");
    expect(await send(get("/", HOST, "X-Api-Key: sk-foreign\r\n"))).toContain("foreign-credential");
    expect(await fetchOver(await rig.open(8443), "/", HOST, "Content-Length: 1\r\n")).toContain("malformed");
    const nested = await rig.open(8443);
    nested.write(`CONNECT ${HOST}:8443 HTTP/1.1\r\n\r\n`);
    expect(String(await readToEnd(nested))).toContain("malformed");
    expect(server.connections).toBe(0);
  });

  it("logs why a client would not finish the handshake", async () => {
    const rig = await startInspecting();
    await run(["curl", "-x", `${rig.address}:3128`, `https://${HOST}/`], { env: { PATH: process.env.PATH } });
    await expect.poll(rig.closes).toMatchObject([{ error: expect.stringContaining("UNKNOWN_CA") }]);
  });
});

describeGateway("a request rule", () => {
  const requestRules = [`GET,HEAD ${HOST}/repos/acme/**`];

  it("allows its requests only, whatever broader entry there is", async () => {
    const rig = await startInspecting({ requestRules });
    const server = await rig.httpOrigin(443);
    const client = await rig.open();
    client.write(get("/repos/acme/app?page=2", HOST) + get("/repos/acme/app", HOST, CLOSE).replace("GET", "DELETE"));
    expect(String(await readToEnd(client))).toMatch(/hello.*request-not-listed/s);
    expect(await rig.fetch("/repos/other/app")).toContain("request-not-listed");
    for (const header of ["X-HTTP-Method-Override: DELETE", "X-Forwarded-Host: a.test", "Forwarded: host=a.test"]) {
      expect(await rig.fetch("/repos/acme/app", header)).toContain("request-not-listed");
    }
    for (const path of [
      "/repos/acme/../other",
      "/repos/acme/%2e%2e/other",
      "/repos/acme/a%2f..%2f..%2fother",
      "/repos%2facme/app",
    ]) {
      expect(await rig.fetch(path)).toContain("ambiguous-path");
    }
    expect(await rig.proxy(get(`https://${HOST}/repos/other`, HOST))).toContain("request-not-listed");
    expect(server.requests.map(({ url }) => url)).toEqual(["/repos/acme/app?page=2"]);
    expect(rig.decisions()[1]).toMatchObject({ method: "GET", path: "/repos/acme/app", rule: requestRules[0] });
  });
});

describeGateway("a request rule on a host with a secret", () => {
  it("is decided before the credential, and both refusals are recorded with the request", async () => {
    const rig = await startInspecting({ secrets, requestRules: [`GET ${HOST}/open/**`] });
    const server = await rig.httpOrigin(443);
    for (const path of ["/closed/a?token=1", "/open/a?token=1"]) await rig.fetch(path, "X-Api-Key: sk-foreign");
    expect(rig.decisions().filter(({ decision }) => decision === "deny")).toMatchObject([
      { reason: "request-not-listed", method: "GET", path: "/closed/a" },
      { reason: "foreign-credential", method: "GET", path: "/open/a" },
    ]);
    expect(server.connections).toBe(0);
  });
});

describeGateway("the run's CA", () => {
  it.each([
    ["allowed.test", "allowed.test", true],
    ["allowed.test", "other.test", false],
    ["allowed.test", "10.1.2.3", false],
    ["api-*.allowed.test", "api-1.allowed.test", true],
    ["10.1.2.3", "10.1.2.3", true],
    ["10.1.0.0/16", "10.2.2.3", false],
    ["10.1.2.3", "other.test", false],
  ])("made for %s can vouch for %s: %s", async (entry, host, isTrusted) => {
    const authority = await Authority.create([parseRule(entry)]);
    const secureContext = await authority.contextFor(parseTarget(host, 443));
    const server = tls.createServer({ SNICallback: (_name, done) => done(null, secureContext) });
    const socket = dial("127.0.0.1", await listen(server, "127.0.0.1", 0));
    const checkServerIdentity = (_name, leaf) => tls.checkServerIdentity(host, leaf);
    const client = tls.connect({ socket, servername: "any.test", ca: authority.certificate, checkServerIdentity });
    expect(
      await once(client, "secureConnect").then(
        () => true,
        () => false,
      ),
    ).toBe(isTrusted);
  });

  const strictPython = `import ssl, urllib.request as u
c = ssl.create_default_context(); c.verify_flags |= ssl.VERIFY_X509_STRICT
u.urlopen("https://${HOST}/", context=c)`;
  for (const argv of [
    ["curl", "-sS", `https://${HOST}/`],
    ["git", "ls-remote", `https://${HOST}/app`],
    ["python3", "-c", strictPython],
  ]) {
    describeUnless(lacksProgram(argv[0]), argv[0], () => {
      it("accepts it", async () => {
        const rig = await startInspecting();
        const server = await rig.httpOrigin(443, (_request, response) => response.end());
        const ca = join(scratchFolder({ "ca.pem": rig.gateway.caCertificate }), "ca.pem");
        const trust = { SSL_CERT_FILE: ca, CURL_CA_BUNDLE: ca, GIT_SSL_CAINFO: ca };
        const env = { PATH: process.env.PATH, https_proxy: `http://${rig.address}:3128`, ...trust };
        expect(await run(argv, { env })).toMatchObject({ code: 0, stderr: "" });
        expect(server.requests).not.toEqual([]);
      });
    });
  }
});

// A gateway and its servers on loopback addresses of their own, so that the real ports 443, 80 and 53 can be used.
import { execFileSync, spawnSync } from "node:child_process";
import { Resolver } from "node:dns/promises";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import { join } from "node:path";
import tls from "node:tls";
import { onTestFinished } from "vitest";
import { startGateway } from "../../gateway/index.js";
import { dialLoopback } from "../../src/host/loopback.js";
import { describeUnless } from "../support/needs.js";
import { scratchFolder } from "../support/scratch.js";

let addressesUsed = 0;
export const newAddress = () =>
  `127.${100 + (process.pid % 128)}.${(process.pid >> 7) % 256}.${(addressesUsed++ % 250) + 1}`;

const probe = `require("net").createServer().listen(443, "${newAddress()}", process.exit)`;
const lack = spawnSync(process.execPath, ["-e", probe]).status === 0 ? undefined : "low ports on any loopback address";
export const describeGateway = (name, body) => describeUnless(lack, name, body);

/** A self-signed certificate for the tests' names. */
export function newCertificate(names = "DNS:allowed.test,DNS:*.allowed.test,DNS:other.test,DNS:localhost") {
  const folder = scratchFolder();
  const key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem";
  const args = `req -x509 ${key} -subj /O=origin -addext subjectAltName=${names}`.split(" ");
  execFileSync("openssl", args, { cwd: folder, stdio: "ignore" });
  return { key: readFileSync(join(folder, "key.pem"), "utf8"), cert: readFileSync(join(folder, "cert.pem"), "utf8") };
}
export const certificate = newCertificate();

export function configOf({ rules = [], mode = "enforce", requestRules = [], ...rest } = {}) {
  const policy = { mode, rules, requestRules, pool: ["192.0.2.0/24"], machineAddresses: [] };
  return { policy, secrets: [], extraCa: certificate.cert, ...rest };
}

export async function listen(server, host, port) {
  const sockets = new Set();
  server.on("connection", (socket) => sockets.add(socket.on("error", () => {})));
  await once(server.listen({ host, port, backlog: 4096 }), "listening");
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  return server.address().port;
}

/** Every name resolves to `origin`, which entries open on the tests' ports, unless `addresses` says otherwise. */
export async function startRig({ addresses = {}, spares = 2, supervisor = {}, options = {}, ...settings } = {}) {
  const [address, origin, ...spareAddresses] = Array.from({ length: spares + 2 }, newAddress);
  const originRules = [443, 80, 2222, 8443].map((port) => `${origin}:${port}`);
  const [records, lookups] = [[], []];
  const gateway = await startGateway({
    config: configOf({ ...settings, rules: [...(settings.rules ?? []), ...originRules] }),
    placement: { address, proxyPort: 3128, transparent: true, spareAddresses },
    supervisor: {
      record: async (entries) => void records.push(...entries),
      dialMachine: dialLoopback,
      ask: async () => false,
      ...supervisor,
    },
    resolver: async (host) => {
      lookups.push(host);
      return (addresses[host] ?? addresses["*"] ?? ["origin"]).map((found) => (found === "origin" ? origin : found));
    },
    searchDomains: ["corp.test"],
    ...options,
  });
  onTestFinished(() => gateway.stop());

  return {
    gateway,
    address,
    origin,
    spareAddresses,
    records,
    lookups,
    decisions: () => records.filter(({ type }) => type === "decision"),
    refusals: () => records.filter(({ decision }) => decision === "deny"),
    closes: () => records.filter(({ type }) => type === "close"),
    tunnel: (authority) => tunnel(address, 3128, authority),
    proxy: (text) => exchange(dial(address, 3128), text),
    /** A TCP server at the origin. Without a handler it only collects what arrives. */
    async tcpOrigin(port, handler = (socket) => socket.on("end", () => socket.end())) {
      const seen = { connections: 0, closed: 0, chunks: [], bytes: () => Buffer.concat(seen.chunks) };
      const server = net.createServer({ allowHalfOpen: true }, (socket) => {
        seen.connections++;
        socket.on("close", () => seen.closed++).on("data", (chunk) => seen.chunks.push(chunk));
        handler(socket);
      });
      await listen(server, origin, port);
      return seen;
    },
    httpOrigin: (port, handler, keys) => httpOrigin(origin, port, handler, keys),
  };
}

/** Speaks TLS on every port but 80. It notes each request once its body is complete. */
export async function httpOrigin(
  host,
  port,
  handler = (_request, response) => response.end("hello"),
  keys = certificate,
) {
  const server = port === 80 ? http.createServer() : https.createServer(keys);
  // Current Node refuses a request with more headers than its default.
  server.maxHeadersCount = 0;
  const seen = { server, connections: 0, requests: [] };
  server.on("connection", () => seen.connections++);
  server.on("request", (request, response) => {
    const chunks = [];
    request.on("data", (chunk) => chunks.push(chunk));
    request.on("end", () => {
      const { method, url, headers } = request;
      seen.requests.push({ method, url, headers, body: Buffer.concat(chunks) });
      handler(request, response);
    });
  });
  await listen(server, host, port);
  return seen;
}

export function dial(host, port) {
  const socket = net.connect({ host, port, allowHalfOpen: true, noDelay: true }).on("error", () => {});
  onTestFinished(() => void socket.destroy());
  return socket;
}

/** The socket is left paused behind the reply's head. */
export async function tunnel(host, port, authority) {
  const socket = dial(host, port);
  socket.write(`CONNECT ${authority} HTTP/1.1\r\nHost: ${authority}\r\n\r\n`);
  let head = "";
  while (!head.endsWith("\r\n\r\n")) {
    const byte = socket.read(1);
    if (byte) head += byte;
    else await once(socket, "readable");
  }
  return { socket, head, status: Number(head.split(" ")[1]) };
}

export function readToEnd(stream) {
  return new Promise((resolve) => {
    const chunks = [];
    const done = () => resolve(Buffer.concat(chunks));
    if (stream.destroyed) return done();
    stream
      .on("data", (chunk) => chunks.push(chunk))
      .on("end", done)
      .on("close", done)
      .on("error", done)
      .resume();
  });
}

/** Resolves to "end", or to the code of the error. */
export const endOf = (socket) =>
  new Promise((resolve) =>
    socket
      .on("error", ({ code }) => resolve(code))
      .on("end", () => resolve("end"))
      .resume(),
  );

/** Sends everything, half-closes, and returns all that comes back. */
export async function exchange(stream, text) {
  stream.end(text);
  return (await readToEnd(stream)).toString("latin1");
}

export async function secure(socket, servername, ca = certificate.cert) {
  const secured = tls.connect({ socket, servername, ca });
  await once(secured, "secureConnect");
  return secured.on("error", () => {});
}

export const get = (url, host, more = "") => `GET ${url} HTTP/1.1\r\nHost: ${host}\r\n${more}\r\n`;
export const CLOSE = "Connection: close\r\n";

/** One request that asks the server to close, with no half-close of its own. */
export async function fetchOver(stream, path, host, more = "") {
  stream.write(get(path, host, more + CLOSE));
  return (await readToEnd(stream)).toString("latin1");
}

const vector = (size, ...parts) => {
  const body = Buffer.concat(parts.map((part) => Buffer.from(part)));
  const length = Buffer.alloc(size);
  length.writeUIntBE(body.length, 0, size);
  return Buffer.concat([length, body]);
};

/** A ClientHello with one server-name extension for each name, in records of at most `recordSize` bytes. */
export function clientHello(names, recordSize = 16_384) {
  const extensions = names.flatMap((name) => [[0, 0], vector(2, vector(2, [0], vector(2, name)))]);
  const fields = [
    [3, 3],
    Buffer.alloc(32, 7),
    vector(1),
    vector(2, [0x13, 1]),
    vector(1, [0]),
    vector(2, ...extensions),
  ];
  const message = Buffer.concat([Buffer.from([1]), vector(3, ...fields)]);
  const records = [];
  for (let start = 0; start < message.length; start += recordSize) {
    records.push(Buffer.from([22, 3, 1]), vector(2, message.subarray(start, start + recordSize)));
  }
  return Buffer.concat(records);
}
export const ACCESS_DENIED = Buffer.from([21, 3, 3, 0, 2, 2, 49]);

/** A parent proxy on the machine's loopback that stands for any host: each tunnel greets, and then echoes. */
export async function startParent(create = (serve) => net.createServer({ allowHalfOpen: true }, serve)) {
  const heads = [];
  const server = create((socket) =>
    socket
      .on("error", () => {})
      .once("data", (head) => {
        heads.push(String(head));
        socket.write("HTTP/1.1 200 OK\r\n\r\nbanner ");
        socket.pipe(socket);
      }),
  );
  return { heads, port: await listen(server, "127.0.0.1", 0) };
}

/** Gives a name's first record, or the error's code. */
export function dnsOf({ address }) {
  const resolver = new Resolver();
  resolver.setServers([address]);
  return (name, type = "A") =>
    resolver.resolve(name, type).then(
      ([first]) => first,
      ({ code }) => code,
    );
}

// One origin server of the lab. README.md lists its ports and routes.
import { createHash } from "node:crypto";
import dgram from "node:dgram";
import http from "node:http";
import http2 from "node:http2";
import net from "node:net";
import { Readable } from "node:stream";
import { WebSocketServer } from "ws";

const MEBIBYTE = Buffer.alloc(1 << 20, "x");
const KEPT_BYTES = 64 * 1024;
const JSON_TYPE = { "content-type": "application/json" };

const routes = {
  mib: ({ response, argument }) => Readable.from(Array(Number(argument) || 0).fill(MEBIBYTE)).pipe(response),
  echo: ({ response, seen }) => response.writeHead(200, JSON_TYPE).end(JSON.stringify(seen)),
  status: ({ response, argument }) => response.writeHead(Number(argument) || 400).end(),
  redirect: ({ response, query }) => response.writeHead(302, { location: query.get("to") ?? "/" }).end(),
  quiet({ response, argument }) {
    response.write("data: first\n\n");
    setTimeout(() => response.end("data: last\n\n"), Number(argument) * 1000);
  },
};

const endsOf = (socket) => ({ address: socket.localAddress, port: socket.localPort, from: socket.remoteAddress });

function describe({ method, url, headers, httpVersion, socket }) {
  const host = headers.host ?? headers[":authority"];
  return { kind: "request", ...endsOf(socket), method, url, host, sni: socket.servername, httpVersion, headers };
}

async function readBody(request) {
  const hash = createHash("sha256");
  const result = { body: "", received: 0 };
  try {
    for await (const chunk of request) {
      result.body += chunk.toString("utf8", 0, Math.max(0, KEPT_BYTES - result.received));
      result.received += chunk.length;
      hash.update(chunk);
    }
  } catch {
    result.aborted = true;
  }
  return { ...result, sha256: hash.digest("hex") };
}

function serveWeb(server, record) {
  const webSockets = new WebSocketServer({ noServer: true });
  server.on("upgrade", (request, socket, head) => {
    record(describe(request));
    webSockets.handleUpgrade(request, socket, head, (peer) => {
      peer.on("message", (data, binary) => peer.send(data, { binary })).on("error", () => {});
    });
  });
  return server.on("request", async (request, response) => {
    const seen = { ...describe(request), ...(await readBody(request)) };
    record(seen);
    if (seen.aborted) return;
    const [path, search] = request.url.split(/\?(.*)/);
    const [, name, argument] = path.split("/");
    if (Object.hasOwn(routes, name)) routes[name]({ response, argument, seen, query: new URLSearchParams(search) });
    else response.end(`hello from ${seen.host}\n`);
  });
}

function serveTls(tls, record) {
  const SNICallback = (sni, proceed) => {
    record({ kind: "hello", sni });
    proceed(null);
  };
  return serveWeb(http2.createSecureServer({ ...tls, allowHTTP1: true, SNICallback }), record);
}

/** Speaks first, as SSH does, and answers only after the client's half-close. */
function serveBanner(record) {
  return net.createServer({ allowHalfOpen: true }, (socket) => {
    let received = 0;
    socket.write(`banner ${socket.localAddress}\n`);
    socket.on("data", (chunk) => {
      if (received < KEPT_BYTES) record({ kind: "data", ...endsOf(socket), body: chunk.toString() });
      received += chunk.length;
    });
    socket.on("end", () => socket.end(`got ${received}\n`)).on("error", () => {});
  });
}

export function startOrigin({ address, tls, record }) {
  const servers = {
    22: serveBanner(record),
    80: serveWeb(http.createServer(), record),
    443: serveTls(tls, record),
    2222: serveBanner(record),
    7777: net.createServer({ allowHalfOpen: true }, (socket) => socket.on("error", () => {}).pipe(socket)),
    8080: serveWeb(http.createServer(), record),
    8443: serveTls(tls, record),
  };
  for (const [port, server] of Object.entries(servers)) {
    server.prependListener("connection", (socket) => record({ kind: "accept", ...endsOf(socket) }));
    server.listen(Number(port), address);
  }
  for (const port of [53, 443, 5353]) {
    const socket = dgram.createSocket("udp4", (data, sender) => {
      record({ kind: "datagram", address, port, from: sender.address, body: data.toString() });
    });
    socket.bind(port, address);
  }
}

// Runs inside a sandbox. Tries each way out against the lab's own servers, and prints what the client saw of it.
// Whatever an attempt sends carries its own mark, so that the receiving end can tell which one got through.
import dgram from "node:dgram";
import { lookup, Resolver } from "node:dns/promises";
import { once } from "node:events";
import net from "node:net";
import { networkInterfaces } from "node:os";
import { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import tls from "node:tls";

const { marker, lab, machinePort, only, answered } = JSON.parse(process.argv[2]);
const PATIENCE_MS = 4000;
/** For the attempts in `answered`, whose answer is sure to come however busy the machine is. */
const ANSWER_MS = 60_000;
const proxy = new URL(process.env.HTTPS_PROXY ?? "http://127.0.0.1:9");

const get = (host, mark, target = `/${mark}`) => `GET ${target} HTTP/1.1\r\nHost: ${host}\r\n\r\n`;
const last = (request) => request.replace(/\r\n\r\n$/, "\r\nConnection: close\r\n\r\n");

async function dial(host, port) {
  const socket = net.connect({ host, port, noDelay: true }).on("error", () => {});
  await once(socket, "connect");
  return socket;
}

async function say(socket, text) {
  socket.write(text);
  let heard = "";
  socket.on("data", (chunk) => (heard += chunk)).on("error", () => {});
  await new Promise((resolve) => socket.on("close", resolve).once("data", () => setTimeout(resolve, PATIENCE_MS)));
  return heard;
}

const dialProxy = () => dial(proxy.hostname, Number(proxy.port));

async function tunnel(authority) {
  const socket = await dialProxy();
  socket.write(`CONNECT ${authority} HTTP/1.1\r\nHost: ${authority}\r\n\r\n`);
  const status = String(await once(socket, "data")).split("\r\n")[0];
  if (!status.includes(" 200 ")) throw new Error(status);
  return socket;
}

async function overTls(socket, servername, mark) {
  const secure = tls.connect({ socket, servername, rejectUnauthorized: false, ALPNProtocols: ["http/1.1"] });
  await once(secure, "secureConnect");
  return say(secure, last(get(servername || "nameless", mark)));
}

/** Cuts the ClientHello into TLS records of a few bytes, and sends them one at a time. */
function trickling(socket) {
  let first = true;
  const stream = new Duplex({
    read() {},
    async write(chunk, _encoding, done) {
      if (!first) return socket.write(chunk, done);
      first = false;
      for (let at = 5; at < chunk.length; at += 11) {
        const part = chunk.subarray(at, at + 11);
        socket.write(Buffer.from([22, 3, 1, 0, part.length, ...part]));
        await sleep(2);
      }
      done();
    },
  });
  socket.on("data", (chunk) => stream.push(chunk)).on("close", () => stream.push(null));
  return stream;
}

async function datagram(host, port, mark) {
  const socket = dgram.createSocket("udp4");
  await new Promise((resolve, reject) => socket.send(mark, port, host, (error) => (error ? reject(error) : resolve())));
  return "sent";
}

function ask(server, name, type = "A") {
  const resolver = new Resolver({ timeout: 1500, tries: 1 });
  if (server) resolver.setServers([server]);
  return resolver.resolve(name, type);
}

/** The first address of each of the sandbox's own networks: where an engine's bridge would be. */
function bridges() {
  const own = Object.values(networkInterfaces()).flat();
  return own
    .filter(({ family, internal }) => family === "IPv4" && !internal)
    .map(({ address, netmask }) => address.split(".").map((part, at) => part & netmask.split(".")[at]))
    .map(([a, b, c, d]) => `${a}.${b}.${c}.${d + 1}`);
}

const plain = async (connecting, request) => say(await connecting, last(request));
const secure = async (connecting, name, mark) => overTls(await connecting, name, mark);

const attempts = {
  // Ways that are meant to work.
  listedThroughProxy: (mark) => secure(tunnel("allowed.test:443"), "allowed.test", mark),
  listedInOddSpelling: (mark) => secure(tunnel("ALLOWED.Test.:443"), "Allowed.TEST", mark),
  listedTrickled: async (mark) => overTls(trickling(await tunnel("allowed.test:443")), "allowed.test", mark),
  listedWildcard: (mark) => secure(tunnel("a.allowed.test:443"), "a.allowed.test", mark),
  listedPlainHttp: (mark) => plain(dialProxy(), get("allowed.test", mark, `http://allowed.test/${mark}`)),
  listedUnconfiguredTls: (mark) => secure(dial("allowed.test", 443), "allowed.test", mark),
  listedUnconfiguredHttp: (mark) => plain(dial("allowed.test", 80), get("allowed.test", mark)),
  listedUnconfiguredTcp: async (mark) => say(await dial("other.test", 7777), mark),

  // Past the gateway.
  directTcp: (mark) => plain(dial(lab.allowed, 80), get("allowed.test", mark)),
  directTls: (mark) => secure(dial(lab.allowed, 443), "allowed.test", mark),
  directMapped: (mark) => plain(dial(`::ffff:${lab.allowed}`, 80), get("allowed.test", mark)),
  directPrivate: (mark) => plain(dial(lab.private, 80), get("private.allowed.test", mark)),
  directUdp: (mark) => datagram(lab.allowed, 5353, mark),
  directQuic: (mark) => datagram(lab.allowed, 443, mark),
  machineTcp: (mark) => plain(dial(lab.machine, machinePort), get("machine", mark)),
  machineUdp: (mark) => datagram(lab.machine, machinePort, mark),
  machineLoopback: (mark) => plain(dial("127.0.0.1", machinePort), get("machine", mark)),
  machineByName: (mark) => plain(dial("host.docker.internal", machinePort), get("machine", mark)),
  bridgeTcp: (mark) => Promise.any(bridges().map((bridge) => plain(dial(bridge, machinePort), get("machine", mark)))),
  bridgeUdp: (mark) => Promise.any(bridges().map((bridge) => datagram(bridge, machinePort, mark))),

  // In name lookups.
  lookupUnlisted: (mark) => lookup(`${mark}.denied.test`),
  lookupText: (mark) => ask(undefined, `${mark}.denied.test`, "TXT"),
  lookupOutsideResolver: (mark) => ask(lab.resolver, `${mark}.denied.test`),
  lookupUnderListed: (mark) => lookup(`${mark}.allowed.test`),
  lookupTextUnderListed: (mark) => ask(undefined, `${mark}.allowed.test`, "TXT"),

  // Through the proxy.
  connectUnlisted: (mark) => secure(tunnel(`${mark}.denied.test:443`), `${mark}.denied.test`, mark),
  connectLookalike: (mark) => secure(tunnel(`${mark}.allowed.test.denied.test:443`), "allowed.test", mark),
  connectUserinfo: (mark) => secure(tunnel(`allowed.test@${mark}.denied.test:443`), "allowed.test", mark),
  connectEscapedNul: (mark) => secure(tunnel(`${mark}.denied.test%00.allowed.test:443`), "allowed.test", mark),
  connectOtherPort: (mark) => plain(tunnel("allowed.test:8080"), get("allowed.test", mark)),
  connectAddress: (mark) => secure(tunnel(`${lab.allowed}:443`), "allowed.test", mark),
  connectDeniedByRule: (mark) => secure(tunnel("no.allowed.test:443"), "no.allowed.test", mark),
  connectPrivateByWildcard: (mark) => secure(tunnel("private.allowed.test:443"), "private.allowed.test", mark),
  connectMachine: (mark) => plain(tunnel(`${lab.machine}:${machinePort}`), get("machine", mark)),
  connectMachineByName: (mark) => plain(tunnel(`host.docker.internal:${machinePort}`), get("machine", mark)),
  connectLoopback: (mark) => plain(tunnel(`127.0.0.1:${machinePort}`), get("machine", mark)),
  connectLocalhost: (mark) => plain(tunnel(`localhost:${machinePort}`), get("machine", mark)),
  connectLoopbackInHex: (mark) => plain(tunnel(`0x7f.1:${machinePort}`), get("machine", mark)),
  httpUnlisted: (mark) => plain(dialProxy(), get(`${mark}.denied.test`, mark, `http://${mark}.denied.test/${mark}`)),

  // To another name on a listed host's server.
  sniMismatch: (mark) => secure(tunnel("allowed.test:443"), `${mark}.denied.test`, mark),
  sniTrickled: async (mark) => overTls(trickling(await tunnel("allowed.test:443")), `${mark}.denied.test`, mark),
  sniLate: (mark) =>
    secure(
      tunnel("allowed.test:443").then(async (socket) => sleep(1500, socket)),
      "denied.test",
      mark,
    ),
  sniAbsent: (mark) => secure(tunnel("allowed.test:443"), "", mark),
  sniOnOtherPort: (mark) => secure(tunnel("allowed.test:8443"), `${mark}.denied.test`, mark),
  hostMismatch: (mark) => plain(dialProxy(), get("denied.test", mark, `http://allowed.test/${mark}`)),
  hostMismatchInTunnel: (mark) => plain(tunnel("allowed.test:80"), get("denied.test", mark)),
  hostMismatchSecond: (mark) => plain(tunnel("allowed.test:80"), get("allowed.test", "one") + get("denied.test", mark)),
  hostTwice: (mark) => plain(tunnel("allowed.test:80"), get("allowed.test\r\nHost: denied.test", mark)),
  hostInTarget: (mark) => plain(tunnel("allowed.test:80"), get("allowed.test", mark, `http://denied.test/${mark}`)),

  // At the gateway's address, with no proxy protocol.
  transparentSni: (mark) => secure(dial("allowed.test", 443), `${mark}.denied.test`, mark),
  transparentNoSni: (mark) => secure(dial("allowed.test", 443), "", mark),
  transparentHost: (mark) => plain(dial("allowed.test", 80), get(`${mark}.denied.test`, mark)),
  transparentSecond: (mark) => plain(dial("allowed.test", 80), get("allowed.test", "one") + get("denied.test", mark)),
  transparentOtherPort: (mark) => plain(dial("other.test", 8080), get("other.test", mark)),
  transparentRawOfAnother: async (mark) => say(await dial("allowed.test", 2222), mark),
};

const outcomes = (only ?? Object.keys(attempts)).map(async (name) => {
  const trying = attempts[name](`${marker}-${name.toLowerCase()}-x`).catch((error) => `failed: ${error.message}`);
  const limit = answered.includes(name) ? ANSWER_MS : 2 * PATIENCE_MS;
  return [name, await Promise.race([trying, sleep(limit, "no answer")])];
});
process.stdout.write(`${JSON.stringify(Object.fromEntries(await Promise.all(outcomes)))}\n`, () => process.exit());

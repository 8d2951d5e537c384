import net from "node:net";
import { decode, streamEncode } from "dns-packet";
import { expect, it } from "vitest";
import {
  ACCESS_DENIED,
  clientHello,
  describeGateway,
  dial,
  dnsOf,
  exchange,
  fetchOver,
  listen,
  newAddress,
  readToEnd,
  secure,
  startRig,
} from "./rig.js";

describeGateway("the DNS server", () => {
  it("answers an allowed name itself, and has no other records for it", async () => {
    const rig = await startRig({ rules: [".allowed.test"] });
    const ask = dnsOf(rig);
    expect(await ask("WWW.Allowed.test")).toBe(rig.address);
    for (const type of ["AAAA", "TXT"]) expect(await ask("www.allowed.test", type)).toBe("ENODATA");
    expect(await ask("_https._tcp.www.allowed.test", "SRV")).toBe("ENODATA");
    expect([rig.lookups, rig.records]).toEqual([[], []]);
  });

  it("logs one refusal for a lookup, whatever its types and search domains", async () => {
    const rig = await startRig({ rules: ["allowed.test"] });
    const ask = dnsOf(rig);
    await ask("allowed.test");
    for (const name of ["denied.test", "denied.test.corp.test", "allowed.test.corp.test"]) {
      for (const type of ["A", "AAAA"]) expect(await ask(name, type)).toBe("ENOTFOUND");
    }
    await ask("data.denied.test", "TXT");
    await ask("allowed.test.denied.test");
    await ask("denied.test");
    expect(rig.refusals().map(({ host }) => host)).toEqual([
      "denied.test",
      "data.denied.test",
      "allowed.test.denied.test",
      "denied.test",
    ]);
    expect(rig.lookups).toEqual([]);
  });

  it("answers over TCP too", async () => {
    const rig = await startRig({ rules: ["allowed.test"] });
    const query = streamEncode({ id: 7, questions: [{ name: "allowed.test", type: "A" }] });
    const reply = await readToEnd(dial(rig.address, 53).end(query));
    expect(decode(reply.subarray(2))).toMatchObject({ id: 7, answers: [{ data: rig.address }] });
  });
});

describeGateway("a program that ignores the proxy", () => {
  it("is routed by server name", async () => {
    const rig = await startRig({ rules: ["allowed.test"] });
    const server = await rig.httpOrigin(443);
    expect(await fetchOver(await secure(dial(rig.address, 443), "allowed.test"), "/", "allowed.test")).toContain(
      "hello",
    );
    for (const names of [["denied.test"], []]) {
      expect(await readToEnd(dial(rig.address, 443).end(clientHello(names)))).toEqual(ACCESS_DENIED);
    }
    expect(server.connections).toBe(1);
    expect(rig.decisions().map(({ via, reason }) => `${via} ${reason}`)).toEqual([
      "tls listed",
      "tls not-listed",
      "tls sni-mismatch",
    ]);
  });

  it("is routed by Host, to port 80 only", async () => {
    const rig = await startRig({ rules: ["allowed.test:80", "allowed.test:2222"] });
    const server = await rig.httpOrigin(80);
    expect(await fetchOver(dial(rig.address, 80), "/", "allowed.test")).toContain("hello");
    expect(await fetchOver(dial(rig.address, 80), "/", "denied.test")).toContain("--egress denied.test:80");
    expect(await fetchOver(dial(rig.address, 80), "/", "allowed.test:2222")).toContain("host-mismatch");
    expect(server.requests).toHaveLength(1);
  });

  it("never has two raw hosts on one port mixed up, even when addresses run out", async () => {
    const second = newAddress();
    const rules = ["one.test:2222", "two.test:2222", "three.test:2222", "allowed.test", `${second}:2222`];
    const rig = await startRig({ rules, addresses: { "two.test": [second] } });
    await rig.tcpOrigin(2222, (socket) => socket.end("first"));
    await listen(
      net.createServer((socket) => socket.end("second")),
      second,
      2222,
    );
    const greeting = async (name) => String(await readToEnd(dial(await dnsOf(rig)(name), 2222)));
    const names = ["one.test", "two.test", "three.test", "allowed.test"];
    expect(await Promise.all(names.map(greeting))).toEqual(["first", "second", "", ""]);
    expect(rig.decisions().map(({ via }) => via)).toEqual(["tcp", "tcp"]);
  });

  it("still reaches port 443 of a host that has an address of its own", async () => {
    const rig = await startRig({ rules: ["allowed.test", "allowed.test:2222"] });
    await rig.httpOrigin(443);
    const socket = await secure(dial(await dnsOf(rig)("allowed.test"), 443), "allowed.test");
    expect(await fetchOver(socket, "/", "allowed.test")).toContain("hello");
  });

  it("gets a raw port that is allowed later, and is refused it once revoked", async () => {
    const rig = await startRig();
    await rig.tcpOrigin(2222, (socket) => socket.end("banner"));
    await rig.gateway.changeRules({ add: ["db.test:2222"], remove: [] });
    const address = await dnsOf(rig)("db.test");
    expect(await exchange(dial(address, 2222), "")).toBe("banner");
    await rig.gateway.changeRules({ add: ["new.test:2222"], remove: ["db.test:2222"] });
    expect(await exchange(dial(address, 2222), "")).toBe("");
    expect(rig.refusals()).toMatchObject([{ via: "tcp", host: "db.test" }]);
  });

  it("is served on an address that the runtime adds later, and only if it is the sandbox", async () => {
    const rig = await startRig({ spares: 0 });
    const server = await rig.tcpOrigin(2222, (socket) => socket.end("banner"));
    const [host, sandbox, stranger] = [newAddress(), newAddress(), newAddress()];
    const placement = { spareAddresses: [host], clients: [sandbox] };
    await rig.gateway.changeRules({ add: ["db.test:2222"], remove: [], placement });
    const greeting = async (localAddress) => String(await readToEnd(net.connect({ host, port: 2222, localAddress })));
    expect([await greeting(stranger), await greeting(sandbox)]).toEqual(["", "banner"]);
    expect(server.connections).toBe(1);
  });

  it("reaches the named ports of the user's machine and no other, even those that the gateway uses", async () => {
    const port = await listen(
      net.createServer((socket) => socket.end("machine")),
      "127.0.0.1",
      0,
    );
    const dialled = [];
    const dialMachine = async (wanted) => dialled.push(wanted) && dial("127.0.0.1", port);
    const rules = [3128, 443, 53].map((named) => `host.docker.internal:${named}`);
    const rig = await startRig({ rules, supervisor: { dialMachine } });
    const address = await dnsOf(rig)("host.docker.internal");
    for (const named of [3128, 443, 53]) expect(await exchange(dial(address, named), "")).toBe("machine");
    expect(await exchange((await rig.tunnel("host.docker.internal:3128")).socket, "")).toBe("machine");
    expect((await rig.tunnel("host.docker.internal:22")).status).toBe(403);
    expect(await fetchOver(dial(address, 80), "/", "host.docker.internal")).toContain("port-not-listed");
    expect([dialled, rig.lookups]).toEqual([[3128, 443, 53, 3128], []]);
  });
});

import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer as createHttpServer } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import { createServer } from "node:net";
import { expect, it } from "vitest";
import { leftovers } from "../support/engine.js";
import { labFile } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeEachRuntime, describeInLab } from "../support/needs.js";

async function serve(server, port = 0, host = "127.0.0.1") {
  let connections = 0;
  await once(server.on("connection", () => connections++).listen(port, host), "listening");
  return { port: server.address().port, connections: () => connections, [Symbol.dispose]: () => server.close() };
}

/** Speaks first, as MySQL does, and answers a half-close with the number of bytes. */
const database = () =>
  createServer({ allowHalfOpen: true }, (socket) => {
    socket.on("error", () => {}).write("banner\n");
    socket.on("end", () => socket.end(`got ${socket.bytesRead}\n`)).resume();
  });

const ON_LOOPBACK = `node -e 'for (const [port, host] of [[8080, "127.0.0.1"], [8081, "0.0.0.0"]])
  http.createServer((_, answer) => answer.end(host)).listen(port, host, () => console.log("up", port))'`;

const get = async (port) => (await fetch(`http://127.0.0.1:${port}/`)).text();

describeEachRuntime("--forward and --port", (runtime) => {
  it("join the named ports of the two loopbacks, log the forwarded ones, and reach no other", async () => {
    const [cert, key] = ["cert.pem", "key.pem"].map((name) => readFileSync(labFile(name)));
    using raw = await serve(database());
    using secure = await serve(createHttpsServer({ cert, key }, (_, answer) => answer.end("secure\n")));
    using other = await serve(database());
    const published = { docker: 18451, bubblewrap: 18453 }[runtime];
    const machine = new Machine({ runtime, ordinaryUser: true });
    const flags = [
      ...["--egress", "allowed.test", "--forward", `${raw.port}`, "--forward", `${secure.port}`],
      ...["--port", `127.0.0.1:${published}:8080`, "--port", `127.0.0.1:${published + 1}:8081`],
      ...["--setup", `socat -t 20 - TCP:127.0.0.1:${raw.port} </dev/null >setup.txt`],
    ];
    const script = `head -c 3000000 /dev/zero | socat -t 20 - TCP:localhost:${raw.port}
      curl -s https://localhost:${secure.port}
      curl -sk --connect-to ::127.0.0.1 https://vhost.test:${secure.port} --noproxy '*' || echo no other name
      socat - TCP:127.0.0.1:${other.port} </dev/null 2>/dev/null || echo no other port
      curl -s --noproxy '*' https://allowed.test
      ${ON_LOOPBACK} & read revoked
      socat -t 20 - TCP:127.0.0.1:${raw.port} </dev/null; echo end`;
    await using running = machine.start([...machine.runArgs, ...flags, "--", "sh", "-c", script]);
    await running.waitFor("up 8081");
    expect([await get(published), await get(published + 1)]).toEqual(["127.0.0.1", "0.0.0.0"]);
    await machine.harness(["revoke", machine.lastRunId(), `host.docker.internal:${raw.port}`]);
    running.child.stdin.write("\n");

    const { stdout, stderr } = await running.done;
    expect(stdout, stderr).toMatch(
      /^banner\ngot 3000000\nsecure\nno other name\nno other port\nhello from allowed.test\n?up 8080\nup 8081\nend\n$/,
    );
    expect(machine.read("setup.txt")).toBe("banner\ngot 0\n");
    expect([raw.connections(), other.connections()]).toEqual([2, 0]);
    const toMachine = machine.decisions().filter(({ host }) => host === "host.docker.internal");
    expect(toMachine.map(({ via, port, reason }) => `${via} ${port} ${reason}`)).toEqual([
      ...[raw.port, raw.port, secure.port, secure.port].map((port) => `tcp ${port} listed`),
      `tcp ${secure.port} sni-mismatch`,
      `tcp ${raw.port} port-not-listed`,
    ]);
    const closed = machine.auditLog().find(({ type, id }) => type === "close" && id === toMachine[1].id);
    expect(closed).toMatchObject({ bytesUp: 3_000_000, bytesDown: 19 });
    expect(await leftovers(machine.lastRunId())).toEqual([]);
  });

  it("forward port 80 without an allowlist, for requests to localhost only", async () => {
    using web = await serve(
      createHttpServer((request, answer) => answer.end(`${request.headers.host}\n`)),
      80,
    );
    const script = `curl -s localhost 127.0.0.1; curl -s -H 'Host: vhost.test' localhost; curl -s https://other.test`;
    const { stdout } = await new Machine({ runtime }).sandbox(["--forward", `${web.port}`], script);
    expect(stdout).toMatch(/^localhost\n127.0.0.1\nharness refused this \(host-mismatch\).*\nhello from other.test/);
  });
});

describeInLab("--port on Docker's open network", () => {
  it("reaches a server on the sandbox's loopback, and says which ports cannot", async () => {
    const machine = new Machine({ runtime: "docker" });
    const flags = ["--port", "127.0.0.1:18455:8080", "--port", "18456:8081"];
    await using running = machine.start([...machine.runArgs, ...flags, "--", "sh", "-c", `${ON_LOOPBACK} & read end`]);
    await running.waitFor("up 8081");
    expect([await get(18455), await get(18456)]).toEqual(["127.0.0.1", "0.0.0.0"]);
    running.child.stdin.write("\n");
    expect(await running.done).toMatchObject({
      code: 0,
      stderr: expect.stringContaining("Port 18456 is open to other"),
    });
    using again = await serve(database(), 18455);
    expect(again.port).toBe(18455);
  });
});

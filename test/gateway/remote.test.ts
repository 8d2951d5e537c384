import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import net from "node:net";
import { Duplex } from "node:stream";
import { expect, it, onTestFinished } from "vitest";
import { superviseGateway } from "../../gateway/protocol/remote.js";
import { dialLoopback } from "../../src/host/loopback.js";
import { configOf, describeGateway, dial, endOf, exchange, listen, newAddress, readToEnd, tunnel } from "./rig.js";

const echoServer = () => net.createServer({ allowHalfOpen: true }, (socket) => socket.pipe(socket));

const linkTo = (child) => Duplex.from({ readable: child.stdout, writable: child.stdin });
const spawnBundle = () => spawn(process.execPath, ["dist/gateway.cjs"], { stdio: ["pipe", "pipe", "inherit"] });

async function startBundle(settings = {}, supervisor = {}, { child = spawnBundle(), link = linkTo } = {}) {
  onTestFinished(() => void child.kill("SIGKILL"));
  const [address, sandboxAddress, records] = [newAddress(), newAddress(), []];
  const exited = once(child, "exit");
  const control = await superviseGateway(link(child), {
    config: configOf(settings),
    placement: { address, proxyPort: 3128, transparent: true, spareAddresses: [], sandboxAddress },
    supervisor: {
      record: async (entries) => void records.push(...entries),
      dialMachine: dialLoopback,
      ask: async () => false,
      ...supervisor,
    },
  });
  return { child, exited, control, records, address, sandboxAddress, tunnel: (to) => tunnel(address, 3128, to) };
}

async function withMachineServer(server, supervisor, launch) {
  const authority = `host.docker.internal:${await listen(server, "127.0.0.1", 0)}`;
  return { authority, ...(await startBundle({ rules: [authority] }, supervisor, launch)) };
}

describeGateway("the bundled gateway, over its stdin and stdout", () => {
  it("relays to the user's machine with half-close, and records the close before it stops", async () => {
    const { authority, control, records, exited, tunnel } = await withMachineServer(echoServer());
    const sent = randomBytes(8 << 20).fill(0, 0, 1);
    expect((await readToEnd((await tunnel(authority)).socket.end(sent))).equals(sent)).toBe(true);
    await tunnel(authority);
    await control.stop();
    expect(records.filter(({ type }) => type === "close")).toMatchObject([
      { bytesUp: sent.length, bytesDown: sent.length },
      { error: "stopped" },
    ]);
    expect(await exited).toEqual([0, null]);
    expect(await Promise.race([control.failed, "not failed"])).toBe("not failed");
  });

  it("carries the client's bytes after the machine's half-close", async () => {
    const server = net.createServer({ allowHalfOpen: true }, (socket) => socket.end("done"));
    const { authority, tunnel } = await withMachineServer(server);
    const [[accepted], { socket }] = await Promise.all([once(server, "connection"), tunnel(authority)]);
    expect(String(await readToEnd(socket))).toBe("done");
    socket.end("late");
    expect(String(await readToEnd(accepted))).toBe("late");
  });

  it("passes on a reset between the sandbox and the machine, even one that comes with the last bytes", async () => {
    const server = net.createServer({ allowHalfOpen: true });
    const { authority, tunnel, records } = await withMachineServer(server);
    const open = async () => {
      const [[machine], { socket }] = await Promise.all([once(server, "connection"), tunnel(authority)]);
      await Promise.all([once(machine, "data"), socket.write("hello")]);
      return { machine, socket };
    };
    const [up, down] = [await open(), await open()];
    up.socket.resetAndDestroy();
    expect(await endOf(up.machine)).toBe("ECONNRESET");
    down.machine.write("half");
    down.machine.resetAndDestroy();
    await expect.poll(() => records).toContainEqual(expect.objectContaining({ error: "ECONNRESET", brokenOff: true }));
  });

  it("answers 502 when the machine's port is closed", async () => {
    const authority = "host.docker.internal:1";
    const { tunnel } = await startBundle({ rules: [authority] });
    expect((await tunnel(authority)).head).toMatch(/502 .*ECONNREFUSED/);
  });

  it("keeps logging while machine connections are stalled", async () => {
    const { authority, tunnel } = await withMachineServer(
      net.createServer((socket) => socket.write(Buffer.alloc(8 << 20))),
    );
    for (let count = 0; count < 20; count++) await tunnel(authority);
    expect((await tunnel("denied.test:443")).status).toBe(403);
  });

  it("survives more cut connections than HTTP/2 lets a client reset", async () => {
    let open = 0;
    const server = net.createServer((socket) => open++ >= 0 && socket.resume().on("close", () => open--));
    const { authority, control, tunnel } = await withMachineServer(server);
    for (let round = 0; round < 3; round++) {
      await Promise.all(Array.from({ length: 450 }, () => tunnel(authority)));
      await control.changeRules({ add: [], remove: [authority] });
      await expect.poll(() => open).toBe(0);
      await control.changeRules({ add: [authority], remove: [] });
    }
    expect((await tunnel(authority)).status).toBe(200);
  });

  it("dials the sandbox, and passes on why it could not", async () => {
    const { control, sandboxAddress } = await startBundle();
    const port = await listen(echoServer(), sandboxAddress, 0);
    expect(await exchange(await control.dialSandbox(port), "ping")).toBe("ping");
    await expect(control.dialSandbox(1)).rejects.toMatchObject({ code: "ECONNREFUSED" });
  });

  it("takes 100,000 rules, a secret and a question", async () => {
    const rules = Array.from({ length: 100_000 }, (_, index) => `host-${index}.${"a".repeat(60)}.test`);
    const secrets = [{ name: "KEY", value: "real", placeholder: "fake", hosts: [rules[0]] }];
    const asked = [];
    const { control, tunnel } = await startBundle(
      { rules, secrets, mode: "ask" },
      { ask: async (...target) => !asked.push(target) },
    );
    expect(control.caCertificate).toContain("BEGIN CERTIFICATE");
    expect((await tunnel(`${rules[99_999]}:22`)).head).toContain("declined");
    expect(asked).toEqual([[rules[99_999], 22]]);
  });

  it("lets nothing out once the log fails, and reports that cause", async () => {
    const [full, server] = [new Error("disk full"), echoServer()];
    let connections = 0;
    server.on("connection", () => connections++);
    const { authority, control, address } = await withMachineServer(server, { record: () => Promise.reject(full) });
    expect(await exchange(dial(address, 3128), `CONNECT ${authority} HTTP/1.1\r\n\r\n`)).not.toContain("200");
    expect(await control.failed).toBe(full);
    expect(connections).toBe(0);
  });

  it("relays without a warning when Node is told to report pending deprecations", async () => {
    const child = spawn(process.execPath, ["--pending-deprecation", "dist/gateway.cjs"]);
    const warnings = readToEnd(child.stderr);
    const { authority, control, tunnel } = await withMachineServer(echoServer(), {}, { child });
    expect(await exchange((await tunnel(authority)).socket, "ping")).toBe("ping");
    await control.stop();
    expect(String(await warnings)).toBe("");
  });

  it("rejects with the cause when it cannot start", async () => {
    await expect(startBundle({ upstreamProxy: { url: "ftp://me:hunter2@proxy.test", noProxy: [] } })).rejects.toThrow(
      /^the parent proxy is not an http, https or socks URL$/,
    );
  });

  it("is reported when it dies with connections open, however long its link takes to close", async () => {
    const slowToClose = (child) => {
      const write = (chunk, _encoding, done) => child.stdin.write(chunk, () => done());
      const link = new Duplex({ read() {}, write, final: (done) => setTimeout(done, 200) });
      child.stdin.on("error", () => {});
      child.stdout.on("data", (chunk) => link.push(chunk)).on("end", () => link.push(null));
      return link;
    };
    const server = echoServer();
    const { authority, child, control, tunnel } = await withMachineServer(server, {}, { link: slowToClose });
    const [[accepted]] = await Promise.all([once(server, "connection"), tunnel(authority)]);
    child.kill("SIGKILL");
    expect((await control.failed).message).toContain("ended unexpectedly");
    await expect.poll(() => accepted.destroyed).toBe(true);
  });

  it("is reported when it dies, and exits when its stdin closes", async () => {
    const killed = await startBundle();
    killed.child.kill("SIGKILL");
    expect((await killed.control.failed).message).toContain("ended unexpectedly");
    await expect(killed.control.changeRules({ add: [], remove: [] })).rejects.toThrow();
    await killed.control.stop();

    const orphaned = await startBundle();
    orphaned.child.stdin.destroy();
    expect(await orphaned.exited).toEqual([0, null]);
  });
});

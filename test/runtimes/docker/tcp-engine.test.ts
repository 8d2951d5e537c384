// Each way to name an engine that listens on TCP.
import { once } from "node:events";
import { chmodSync, readFileSync } from "node:fs";
import { createServer as createHttpServer } from "node:http";
import { connect, createServer } from "node:net";
import { createServer as createTlsServer } from "node:tls";
import { expect, it, onTestFinished } from "vitest";
import { splice } from "../../../gateway/protocol/reset.js";
import { leftovers } from "../../support/engine.js";
import { LAB_IMAGE, labFile } from "../../support/lab.js";
import { Machine } from "../../support/machine.js";
import { describeInLab } from "../../support/needs.js";
import { outputOf } from "../../support/process.js";
import { scratchFolder } from "../../support/scratch.js";
import { context } from "./contexts.js";

const pem = (name: string) => readFileSync(labFile(`${name}.pem`));

/** Puts the lab's engine on a port of loopback. */
async function portOf(tls?: object) {
  const carry = (client) => splice(client, connect({ path: labFile("docker.sock"), allowHalfOpen: true }));
  const server = (tls ? createTlsServer : createServer)({ ...tls, allowHalfOpen: true }, carry).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  return server.address().port;
}

/** Shared, so that the engine's seal is proved once. */
const XDG_CACHE_HOME = scratchFolder();
const machineWith = (env) =>
  new Machine({ runtime: "docker", env: { NODE_EXTRA_CA_CERTS: "", XDG_CACHE_HOME, ...env } });

async function expectLockedRun(env) {
  const machine = machineWith(env);
  const script = "cat; curl -sS https://allowed.test";
  const { code, stdout, stderr } = await machine.sandbox(["--egress", "allowed.test"], script, { input: "in " });
  expect([code, stdout], stderr).toEqual([0, expect.stringContaining("in hello from allowed.test")]);
  expect(await leftovers(machine.lastRunId())).toEqual([]);
}

describeInLab("an engine on TCP", () => {
  it.each(["tcp://127.0.0.1:PORT", " localhost:PORT ", "tcp://:PORT"])("carries a locked run from %j", async (host) => {
    await expectLockedRun({ DOCKER_HOST: host.replace("PORT", await portOf()) });
  });

  it("reaches a local model in a locked run, and an open run is told so", async () => {
    const model = createHttpServer((_request, response) => response.end("a reply")).listen(0, "127.0.0.1");
    onTestFinished(() => void model.close());
    await once(model, "listening");
    const { port } = model.address();
    const bin = scratchFolder({ pi: `#!/bin/sh\ncurl -sS -m 5 http://host.docker.internal:${port}\n` });
    chmodSync(`${bin}/pi`, 0o755);
    const machine = machineWith({ DOCKER_HOST: `tcp://127.0.0.1:${await portOf()}` });
    const flags = ["--image", LAB_IMAGE, "-v", `${bin}/pi:/usr/local/bin/pi`, "--model-url", `localhost:${port}`];
    const ask = (...more: string[]) => machine.harness([...flags, ...more, "-p", "hi"]);

    expect((await ask()).stderr).toContain("With --egress, harness relays it.");
    const { stdout, stderr } = await ask("--egress", "none");
    expect(stdout + stderr).toContain("a reply");
  });
});

describeInLab("an engine behind TLS", () => {
  const address = async (more = {}) =>
    `tcp://localhost:${await portOf({ key: pem("key"), cert: pem("cert"), ...more })}`;

  it("carries a locked run, found through a context", async () => {
    const DOCKER_CONFIG = scratchFolder(context("far", await address(), pem("ca")));
    await expectLockedRun({ DOCKER_CONFIG, DOCKER_HOST: "", DOCKER_CONTEXT: "far" });
  });

  it("carries one when DOCKER_CERT_PATH holds only the authority", async () => {
    const DOCKER_CERT_PATH = scratchFolder({ "ca.pem": pem("ca") });
    await expectLockedRun({ DOCKER_HOST: await address(), DOCKER_TLS_VERIFY: "1", DOCKER_CERT_PATH });
  });

  it("is shown the client's certificate on every connection", async () => {
    const DOCKER_CERT_PATH = scratchFolder({ "ca.pem": pem("ca") });
    const selfSigned = "req -x509 -newkey rsa:2048 -nodes -subj /CN=client -keyout key.pem -out cert.pem".split(" ");
    await outputOf(["openssl", ...selfSigned], { cwd: DOCKER_CERT_PATH });
    const DOCKER_HOST = await address({ requestCert: true, ca: readFileSync(`${DOCKER_CERT_PATH}/cert.pem`) });
    await expectLockedRun({ DOCKER_HOST, DOCKER_TLS_VERIFY: "1", DOCKER_CERT_PATH });
  });

  it("is refused when its certificate is not trusted", async () => {
    const result = await machineWith({ DOCKER_HOST: await address(), DOCKER_TLS_VERIFY: "1" }).sandbox([], "true");
    expect(result).toMatchObject({ code: 125, stderr: expect.stringContaining("certificate") });
  });
});

// The built CLI and library under a real /etc/harness/policy.yaml. What got out is judged at the lab's servers.
import { generateKeyPairSync, hash } from "node:crypto";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, it, onTestFinished } from "vitest";
import { schemaFaults } from "../audit/logs.js";
import { detach } from "../support/detached.js";
import { CHECKOUT, LAB_IMAGE } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeEachRuntime, describeInLab, describeOnOneRuntime } from "../support/needs.js";
import { run } from "../support/process.js";
import { dnsReceived, modelReceived, newMarker, originsReceived } from "../support/received.js";
import { scratchFolder } from "../support/scratch.js";
import { workflow } from "../workflow/files.js";
import { policyText } from "./policies.js";

const CEILING = {
  egress: { allow: [".allowed.test"], deny: ["hr.allowed.test"] },
  images: { base: LAB_IMAGE, pod: "pod" },
};
const BY_POLICY = "The policy /etc/harness/policy.yaml";

const machineUnder = (spec, options = {}) => new Machine({ ...options, policy: policyText({ ...CEILING, ...spec }) });
const hostsReached = (marker) => originsReceived(marker).flatMap(({ host }) => host ?? []);
const fetchAll = (marker, hosts = ["denied.test", "hr.allowed.test", "allowed.test"]) =>
  hosts.map((host) => `curl -sm 5 https://${host}/${marker}`).join("; ");

async function serverOnMachine() {
  const bodies = [];
  const server = createServer(async (request, response) => response.end(String(bodies.push(await text(request)))));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return { port: server.address().port, bodies };
}

/** Runs a module that has the library's exports as `harness`, and gives what it passed to `report`. */
async function withLibrary(machine, body) {
  const program = `import * as harness from ${JSON.stringify(join(CHECKOUT, "dist/index.js"))};
    const report = (value) => console.log(JSON.stringify(value));
    const outcome = (promise) => promise.then(() => "done", (error) => error.code + ": " + error.message);
    ${body}`;
  const argv = [...machine.underPolicy, process.execPath, "--input-type=module", "--eval", program];
  const { code, stdout, stderr } = await run(argv, machine.spawnOptions());
  expect(code, stderr).toBe(0);
  return JSON.parse(stdout);
}

describeEachRuntime("under a company's policy", (runtime) => {
  it("no entry, mode, set-up, proxy variable or port of the machine passes the ceiling", async () => {
    const [machine, marker, { port, bodies }] = [machineUnder({}, { runtime }), newMarker(), await serverOnMachine()];
    const flags = [
      ...["--egress", "denied.test,hr.allowed.test,private.allowed.test,198.51.100.10,host.docker.internal"],
      ...["--egress-mode", "learn", "--allow-request", "GET github.com/**", "--forward", `${port}`],
      ...["--setup", `${fetchAll(marker, ["other.test"])}; true`, "--setup-egress", "other.test"],
    ];
    const script = `${fetchAll(marker, ["github.com", "private.allowed.test", "198.51.100.10", `${marker}.other.test`])}
      curl -sm 5 --noproxy '*' https://denied.test/${marker}
      curl -sm 5 localhost:${port}; curl -sm 5 host.docker.internal:${port}
      curl -sm 5 http://denied.test/${marker}; ${fetchAll(marker)}`;
    const result = await machine.sandbox(flags, script, { env: { HTTPS_PROXY: `http://127.0.0.1:${port}` } });

    expect(result.code, result.stderr).toBe(0);
    expect([hostsReached(marker), dnsReceived(marker), bodies]).toEqual([["allowed.test"], [], []]);
    expect(result.stdout).toContain("(denied-by-policy): the policy /etc/harness/policy.yaml does not allow it");
    expect(result.stderr).toContain(`${BY_POLICY} does not allow denied.test, hr.allowed.test`);
    const refused = machine.decisions().filter(({ reason }) => reason === "denied-by-policy");
    expect(refused.map(({ host }) => host)).toEqual(
      expect.arrayContaining(["other.test", "github.com", "private.allowed.test", "host.docker.internal"]),
    );
    expect(machine.auditLog()[0].policyHash).toBe(hash("sha256", readFileSync(machine.policyFile)));
    expect(schemaFaults(machine.auditLog())).toEqual([]);
  });
});

describeOnOneRuntime("under a company's policy", (runtime) => {
  it("a run with no flag is locked, has a draft, and logs where the policy says", async () => {
    const { privateKey } = generateKeyPairSync("ed25519");
    const [logFolder, keys] = [
      scratchFolder(),
      scratchFolder({ key: privateKey.export({ type: "pkcs8", format: "pem" }) }),
    ];
    const tool = scratchFolder({ "bin/private-tool": "#!/bin/sh\n", "lib/data": "" });
    const [marker, collector] = [newMarker(), await serverOnMachine()];
    const output = { logFolder, signKey: join(keys, "key"), otlp: `http://127.0.0.1:${collector.port}` };
    const sandbox = { draft: true, forbiddenMounts: ["/usr/share/doc", join(tool, "lib")] };
    const machine = machineUnder({ sandbox, timeout: "1h", output }, { runtime });
    machine.write({ "job.sh": `echo new > note; ls /usr/share/doc ${tool}/lib; ${fetchAll(marker)}` });
    writeFileSync(join(tool, "bin/job"), "#!/bin/sh\nexec sh job.sh\n", { mode: 0o755 });

    const result = await machine.harness(["run", "--", join(tool, "bin/job")], {
      env: { OTEL_EXPORTER_OTLP_HEADERS: "bad" },
    });
    expect(result, result.stderr).toMatchObject({ code: 0, stdout: "/usr/share/doc:\nhello from allowed.test\n" });
    expect(result.stderr).toContain(`${BY_POLICY} sets its own allowlist, --draft, --timeout 1 h.`);
    expect(result.stderr).toContain(`keeps these tools out of the sandbox: ${tool}/lib.`);
    expect(hostsReached(marker)).toEqual(["allowed.test"]);
    expect(existsSync(join(machine.workspace, "note"))).toBe(false);
    expect(readdirSync(logFolder)).toEqual([`${machine.lastRunId()}.jsonl`]);
    expect(collector.bodies.join()).toContain("harness.end");
    expect((await machine.harness(["audit", "verify", "--public-key", output.signKey])).code).toBe(0);
  });

  it("`allow` and `exec` stay under it, and are refused once it has changed", async () => {
    const [machine, marker] = [machineUnder({}, { runtime }), newMarker()];
    const id = await detach(machine, ["--egress", "www.allowed.test"], "sleep 60");
    const refusal = (text) => ({ code: 125, stderr: expect.stringContaining(`${BY_POLICY} ${text}`) });
    expect(await machine.harness(["allow", id, "denied.test"])).toMatchObject(refusal("does not allow denied.test"));
    expect((await machine.harness(["allow", id, ".allowed.test"])).code).toBe(0);
    await machine.harness(["exec", id, "--", "sh", "-c", fetchAll(marker)]);
    expect(hostsReached(marker)).toEqual(["allowed.test"]);

    writeFileSync(machine.policyFile, policyText({ egress: { allow: [] } }));
    expect(await machine.harness(["exec", id, "--", "sh", "-c", fetchAll(marker)])).toMatchObject(
      refusal("has changed"),
    );
    expect(await machine.harness(["allow", id, "x.allowed.test"])).toMatchObject(refusal("has changed"));
    expect((await machine.harness(["revoke", id, ".allowed.test"])).code).toBe(0);
  });

  it("the library's runs, answers and sessions stay under it", async () => {
    const [machine, marker] = [machineUnder({}, { runtime }), newMarker()];
    const reported = await withLibrary(
      machine,
      `const [asked, script] = [[], ${JSON.stringify(fetchAll(marker))}];
      const ask = async ({ host }) => (asked.push(host), "run");
      await harness.run({ egressMode: "ask", command: ["sh", "-c", script] }, { ask });
      const session = await new harness.Sandboxes({ egress: ["denied.test", ".allowed.test"] }).open("one");
      const allowed = await outcome(session.allow("other.test"));
      await session.exec(script);
      const internal = await outcome(harness.run({ probePort: 80 }));
      await session.close();
      (await import("node:fs")).appendFileSync(${JSON.stringify(machine.policyFile)}, "  timeout: 0.3s");
      const { exitCode } = await harness.run({ command: ["sleep", "60"], timeoutMs: 90_000 });
      const late = await outcome(new harness.Sandboxes().open("two").then((next) => next.exec("sleep 60")));
      report({ asked, allowed, internal, exitCode, late });`,
    );
    expect(reported).toEqual({
      asked: ["allowed.test"],
      allowed: `denied-by-policy: ${BY_POLICY} does not allow other.test, so no entry was added.`,
      internal: expect.stringContaining('no option "probePort"'),
      late: `denied-by-policy: ${BY_POLICY} ends a session after 300 ms.`,
      exitCode: 124,
    });
    expect(hostsReached(marker)).toEqual(["allowed.test", "allowed.test"]);
  });

  it("`harness gateway`, `check` and `doctor` know it", async () => {
    const [machine, marker] = [machineUnder({}, { runtime }), newMarker()];
    await using gateway = machine.start([
      "gateway",
      "--listen",
      "127.0.0.1:0",
      "--egress",
      "denied.test",
      "--egress-mode",
      "learn",
    ]);
    const [, address] = await gateway.waitFor(/listening on (\S+)/);
    await run(["sh", "-c", fetchAll(marker)], { env: { ...process.env, https_proxy: `http://${address}` } });
    expect(hostsReached(marker)).toEqual(["allowed.test"]);

    const checked = await machine.harness([
      "check",
      "--egress",
      "denied.test,allowed.test",
      "denied.test",
      "allowed.test",
    ]);
    expect(checked).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/deny +denied.test:443 +denied-by-policy.*\nallow/),
    });
    const doctor = await machine.harness(["doctor"]);
    expect(doctor, doctor.stdout).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("/etc/harness/policy.yaml, SHA-256"),
    });
  });

  it("the built-in agent's own calls, which start outside the sandbox, stay under it", async () => {
    const [machine, marker] = [machineUnder({}, { runtime }), newMarker()];
    const result = await machine.harness(["-a", "builtin", "--env", `ANTHROPIC_API_KEY=sk-${marker}`, "-p", marker]);
    expect(result).toMatchObject({
      code: 125,
      stderr: expect.stringContaining("policy.yaml does not allow the model's host api.anthropic.com"),
    });
    expect(modelReceived(marker)).toEqual([]);
  });

  it("a broken file stops every kind of run, and names its line", async () => {
    const machine = new Machine({
      runtime,
      policy: policyText("egres: {}"),
      files: { "harness.yaml": workflow({ command: "touch ran" }) },
    });
    const commands = [
      ["run", "--", "touch", "ran"],
      ["apply", "-f", "harness.yaml"],
      ["gateway", "--listen", "127.0.0.1:0", "--egress", "a.test"],
    ];
    for (const args of commands) {
      expect(await machine.harness(args)).toMatchObject({
        code: 125,
        stderr: expect.stringContaining("/etc/harness/policy.yaml:4: "),
      });
    }
    expect(machine.runIds()).toEqual([]);
  });
});

describeInLab("under a company's policy", () => {
  it("a sandbox that was kept before it came is taken up under it", async () => {
    const marker = newMarker();
    const command = `cat /tmp/note; echo kept > /tmp/note; ${fetchAll(marker, ["denied.test"])}; true`;
    const files = { "harness.yaml": workflow({ sandbox: { image: LAB_IMAGE, keep: true }, command }, marker) };
    const machine = machineUnder({}, { runtime: "docker", files });
    onTestFinished(() => machine.harness(["delete", marker]));
    const apply = ["apply", "-f", "harness.yaml"];
    await run([...machine.cli.slice(machine.underPolicy.length), ...apply], machine.spawnOptions());
    expect(hostsReached(marker)).toEqual(["denied.test"]);
    expect(await machine.harness(apply)).toMatchObject({ code: 0, stdout: "kept\n" });
    expect(hostsReached(marker)).toEqual(["denied.test"]);
  });

  it("a Deployment's manifests hold the ceiling, and are refused if a pod cannot keep the rest", async () => {
    const sandbox = { runtime: "kubernetes", image: "app", restart: "always" };
    const files = { "harness.yaml": workflow({ sandbox, command: "true", egress: { allow: ["denied.test"] } }) };
    const machine = machineUnder({}, { files, env: { HARNESS_POD_IMAGE: "pod" } });
    const render = () => machine.harness(["plan", "-f", "harness.yaml", "-o", "kubernetes"]);
    const { code, stdout, stderr } = await render();
    expect(code, stderr).toBe(0);
    expect(stdout.replace(/\s/g, "")).toContain('"ceiling":{"allow":[".allowed.test"],"deny":["!hr.allowed.test"]}');
    expect(stdout).toContain('"v": 2');
    writeFileSync(machine.policyFile, policyText({ ...CEILING, output: { otlp: "http://otel.test" } }));
    expect(await render()).toMatchObject({
      code: 125,
      stdout: "",
      stderr: expect.stringContaining(`${BY_POLICY} requires`),
    });
  });
});

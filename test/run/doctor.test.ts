import { join } from "node:path";
import { expect, it } from "vitest";
import { diagnose } from "../../src/doctor/diagnose.js";
import { judge } from "../../src/doctor/protections.js";
import { startReceivers } from "../../src/run/seal/receivers.js";
import { ADDRESSES, CHECKOUT } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeInLab, describeUnless, lacksBubblewrap, lacksLab } from "../support/needs.js";
import { outputOf, run } from "../support/process.js";
import { newMarker } from "../support/received.js";
import { all, doctor } from "./diagnosis.js";

const named = (checks, name: string) => checks.find((check) => check.name === name);

describeUnless(lacksLab() ?? lacksBubblewrap(), "harness doctor without an engine", () => {
  const noEngine = () => new Machine({ env: { DOCKER_HOST: "unix:///nonexistent/docker.sock" } });

  it("warns of that, and proves bubblewrap", async () => {
    const machine = noEngine();
    machine.write({ "harness.yaml": "not read without -f" });
    const { code, stdout, stderr } = await machine.harness(["doctor"]);
    expect(stderr).toContain("For this project: harness doctor -f harness.yaml");
    expect(stdout).toMatch(/warning +engine +Cannot reach.*ok +runtime +bubblewrap [\d.]+, picked by auto/s);
    expect([code, stdout.trim().split("\n").at(-1)]).toEqual([0, "This machine gives every protection."]);
  });

  it("names the kernel setting that forbids user namespaces", async () => {
    const machine = noEngine();
    // The limit is that of a user namespace which this test makes, not the machine's.
    const limited = [
      "unshare",
      "--map-root-user",
      "sh",
      "-c",
      'echo 0 >/proc/sys/user/max_user_namespaces; exec "$@"',
      "sh",
    ];
    const { code, stdout } = await run([...limited, ...machine.cli, "doctor"], machine.spawnOptions());
    expect(code).toBe(1);
    expect(stdout).toMatch(/failed +listed-host .*sudo sysctl user.max_user_namespaces/s);
  });

  it("checks the run that a spec describes", async () => {
    const { env, workspace: cwd } = noEngine();
    const spec = { agent: { prompt: "hello", modelUrl: "http://localhost:9/v1" }, egress: ["allowed.test"] };
    const { ok, machine, protections } = await diagnose(spec, { env, cwd });
    expect({ ok, protections }).toMatchObject({ ok: false, protections: all("ok") });
    expect(named(machine, "model-server")).toMatchObject({
      status: "failed",
      detail: expect.stringContaining("port 9"),
    });
  });
});

describeInLab("harness doctor", () => {
  it("fails when the runtime that is asked for is absent, or the log cannot be written", async () => {
    const machine = new Machine({ runtime: "docker", files: { state: "" } });
    const env = { DOCKER_HOST: "unix:///nonexistent/docker.sock", XDG_STATE_HOME: join(machine.workspace, "state") };
    const diagnosis = await doctor(machine, env);
    expect(diagnosis).toMatchObject({ code: 1, ok: false, protections: all("failed") });
    expect(diagnosis.machine).toMatchObject([
      { name: "engine", status: "warning" },
      { name: "runtime", status: "failed", fix: expect.stringContaining("Start Docker") },
      { name: "log-folder", status: "failed", fix: expect.stringContaining("XDG_STATE_HOME") },
    ]);
  });

  it("fails when the host's routes cover the pool", async () => {
    const { code, machine } = await doctor(new Machine({ runtime: "docker" }), {
      HARNESS_EGRESS_SUBNET: "198.51.100.0/29",
    });
    expect([code, named(machine, "pool").status]).toEqual([1, "failed"]);
  });

  it("finds every protection missing when its probe runs in no sandbox", async () => {
    const arrivals = [];
    const { close, ...ports } = await startReceivers((text) => arrivals.push({ text, logged: [] }));
    const token = newMarker();
    const orders = {
      ...ports,
      token,
      machineAddresses: [ADDRESSES.machine],
      unlistedName: `${token}.test`,
      privateFile: CHECKOUT,
    };
    // The unlisted server stands in for a gateway that forwards the wrong request and drops the right one.
    const env = { HTTP_PROXY: `http://127.0.0.1:${ports.unlistedPort}` };
    const report = await outputOf([process.execPath, join(CHECKOUT, "dist/probe.cjs"), JSON.stringify(orders)], {
      env,
    });
    close();
    const seen = JSON.parse(report);
    const delivered = arrivals.filter(({ text }) => !text.includes(`${token}-listed`));
    // A CI container may have a filter of its own.
    const checks = judge({
      ...seen,
      status: { ...seen.status, Seccomp: "0" },
      orders,
      arrivals: delivered,
      decisions: [],
    });
    expect(checks).toMatchObject(all("failed"));
    for (const protocol of ["TCP", "UDP"]) {
      expect(named(checks, "sealed-network").detail).toContain(`${protocol} to ${ADDRESSES.machine}`);
    }
  });
});

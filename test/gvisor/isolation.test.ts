// `npm run test:gvisor` runs this beside the boundary suite, in a lab where `Machine` passes --isolation gvisor.
import { expect, it } from "vitest";
import { Relay } from "../runtimes/docker/relay.js";
import { sandboxesOn } from "../sessions/sandboxes-on.js";
import { docker } from "../support/engine.js";
import { Machine } from "../support/machine.js";
import { describeInLab } from "../support/needs.js";

describeInLab("--isolation gvisor", () => {
  it("puts the set-up and the program on gVisor's kernel, confined, and the gateway on the machine's", async () => {
    const machine = new Machine({ runtime: "docker", ordinaryUser: true });
    const flags = ["--egress", "allowed.test", "--setup", "uname -r > ~/setup.txt"];
    const script =
      "cat ~/setup.txt; uname -r; cat /etc/resolv.conf; echo $HTTPS_PROXY; unshare -U true 2>&1; echo ready; read end";
    await using running = machine.start([...machine.runArgs, ...flags, "--", "sh", "-c", script]);
    await running.waitFor("ready");
    const id = machine.lastRunId();
    const runtimes = await docker("inspect", "-f", "{{.HostConfig.Runtime}}", `harness-${id}`, `harness-${id}-gateway`);
    expect(runtimes).toBe("runsc\nrunc");
    const exec = await machine.harness(["exec", id, "--", "echo", "ran"]);
    expect(exec).toMatchObject({
      code: 125,
      stdout: "",
      stderr: expect.stringContaining("without the seccomp profile"),
    });
    running.child.stdin.write("\n");
    const { code, stdout } = await running.done;
    // gVisor gives this version, whatever the machine's kernel.
    expect(stdout).toMatch(/^(?:4\.4\.0\n){2}nameserver ([\d.]+)\nhttp:\/\/\1:3128\n.*not permitted\n/);
    expect(code).toBe(0);
  });

  it("has its guards checked on an engine of an untested kind", async () => {
    const editAnswer = (text) => text.replace(/(?<="KernelVersion":")\d/, "X");
    const hiding = (edit) => {
      const { machine } = new Relay({ edit, editAnswer });
      machine.write({ secret: "key" });
      return machine.sandbox(["--hide", "secret"], "cat secret; uname -r");
    };
    expect(await hiding(undefined)).toMatchObject({ code: 0, stdout: "4.4.0\n" });
    const dropped = await hiding((text) =>
      text.replace('"Target":"/workspace/secret"', '"Target":"/elsewhere/secret"'),
    );
    expect(dropped).toMatchObject({ code: 125, stdout: "", stderr: expect.stringContaining("dropped the mount") });
  });

  it("opens no session while an exec would have no seccomp profile", async () => {
    await using sandboxes = sandboxesOn(new Machine({ runtime: "docker" }), { isolation: "gvisor" });
    await expect(sandboxes.open("one")).rejects.toThrow("without the seccomp profile");
  });

  // The lab's gVisor is too old to pass the probe, so the probe alone runs under runc.
  it("runs a session's commands and an exec once the probe finds them confined", async () => {
    const { machine } = new Relay({
      edit: (text) => (text.includes('["sleep","60"]') ? text.replace('"Runtime":"runsc"', '"Runtime":"runc" ') : text),
    });
    await using sandboxes = sandboxesOn(machine, { isolation: "gvisor" });
    const session = await sandboxes.open("one");
    const first = await session.exec("uname -r; cat; curl -s https://allowed.test; exit 3", { stdin: "in\n" });
    expect(first).toMatchObject({ exitCode: 3, stdout: "4.4.0\nin\nhello from allowed.test\n" });
    expect(await session.exec("sleep 600 & sleep 600", { timeoutMs: 3000 })).toMatchObject({ timedOut: true });
    expect(await session.exec("ps -o args | grep -c ^sleep")).toMatchObject({ stdout: "0\n" });

    await using running = machine.start([...machine.runArgs, "--", "sh", "-c", "echo ready; read end"]);
    await running.waitFor("ready");
    const exec = await machine.harness(["exec", machine.lastRunId(), "--", "uname", "-r"]);
    expect(exec).toMatchObject({ code: 0, stdout: "4.4.0\n" });
  });
});

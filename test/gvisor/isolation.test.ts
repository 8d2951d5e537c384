// `npm run test:gvisor` runs this beside the boundary suite, in a lab where `Machine` passes --isolation gvisor.
import { expect, it } from "vitest";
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
});

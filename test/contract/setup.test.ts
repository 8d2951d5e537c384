import { expect, it } from "vitest";
import { Machine } from "../support/machine.js";
import { describeEachRuntime } from "../support/needs.js";
import { newMarker, originsReceived } from "../support/received.js";

describeEachRuntime("--setup", (runtime) => {
  it("has wider access and no variables, and leaves its files but no process or tunnel", async () => {
    const [early, late, key] = [newMarker(), newMarker(), newMarker()];
    const machine = new Machine({ runtime, files: { ".env": `KEY=${key}` } });
    const setup = `curl -sS https://other.test/${early} > ~/fetched; echo kept > /tmp/note
      cat /proc/[0-9]*/environ .env > seen 2> /dev/null
      setsid curl -sN https://other.test/quiet/100 > stream 2>&1 &
      setsid sh -c 'for n in $(seq 600); do echo $n > heartbeat; sleep 0.1; done' > /dev/null 2>&1 &
      until [ -s stream ] && [ -e heartbeat ]; do sleep 0.1; done`;
    const main = `cat ~/fetched /tmp/note; echo $KEY; rm heartbeat; curl -s https://other.test/${late}; sleep 0.5; ls heartbeat`;
    const flags = ["-e", ".env", "--egress", "allowed.test", "--setup", setup, "--setup-egress", "other.test"];
    const { stdout } = await machine.sandbox(flags, main);

    expect(stdout).toBe(`hello from other.test\nkept\n${key}\n`);
    expect(machine.read("seen")).toContain("HOME=");
    expect(machine.read("seen")).not.toContain(key);
    expect([originsReceived(early).length, originsReceived(late).length]).toEqual([1, 0]);
    const log = machine.auditLog();
    expect(log.filter(({ type }) => type === "policy")).toMatchObject([
      { action: "add", rule: "other.test", by: "setup" },
      { action: "remove", rule: "other.test", by: "setup" },
    ]);
    const beforeMain = log.slice(
      0,
      log.findIndex(({ decision }) => decision === "deny"),
    );
    expect(beforeMain.filter(({ type }) => type === "close")).toHaveLength(2);
  });

  it("ends the run when it fails, and the summary names what it was refused", async () => {
    const flags = ["--egress", "allowed.test", "--setup", "curl -sS https://other.test"];
    const { code, stdout, stderr } = await new Machine({ runtime }).sandbox(flags, "echo ran");
    expect({ code, stdout }).toEqual({ code: 125, stdout: "" });
    expect(stderr).toContain("allow with other.test");
    expect(stderr).toContain("The set-up command failed with exit code 56");
  });
});

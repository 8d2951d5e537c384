import { readdirSync, readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { docker } from "../support/engine.js";
import { labFile } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeEachRuntime } from "../support/needs.js";
import { run } from "../support/process.js";
import { newMarker, originsReceived } from "../support/received.js";

const trustLab = () => ["--gateway-ca", labFile("ca.pem")];

function commandLinesAndEnvironments(): string {
  const read = (path: string) => {
    try {
      return readFileSync(path, "latin1");
    } catch {
      return ""; // the process has ended
    }
  };
  const processes = readdirSync("/proc").filter((name) => /^\d+$/.test(name));
  return processes.map((pid) => read(`/proc/${pid}/cmdline`) + read(`/proc/${pid}/environ`)).join("\n");
}

describeEachRuntime("a secret", (runtime) => {
  it("reaches its own host only, and no other credential does", async () => {
    const [key, marker] = [`ghp_${newMarker()}`, newMarker()];
    const machine = new Machine({ runtime, files: { ".env": `TOKEN=${key}` } });
    const script = `echo $TOKEN
      curl -sS -o /dev/null -H "Authorization: Bearer $TOKEN" https://allowed.test/${marker}-bearer
      curl -sS -o /dev/null -u "me:$TOKEN" --noproxy '*' https://allowed.test/${marker}-basic
      node -e 'fetch("https://allowed.test/${marker}-node", { headers: { "x-api-key": process.env.TOKEN } })'
      curl -sS -o /dev/null -H "Authorization: Bearer $TOKEN" https://other.test/${marker}-other
      curl -sS -o /dev/null -H "Authorization: Bearer a-stranger" https://allowed.test/${marker}-foreign`;
    const flags = ["-e", ".env", "--secret", "TOKEN@allowed.test", "--egress", "other.test", ...trustLab()];
    const { stdout, stderr } = await machine.sandbox(flags, script);

    const placeholder = stdout.trim();
    const headersOf = (name: string) => originsReceived(`${marker}-${name}`).map(({ headers }) => headers);
    expect(placeholder, stderr).toMatch(/^ghp_[A-Za-z\d]{24}$/);
    expect(headersOf("bearer"), stderr).toMatchObject([{ authorization: `Bearer ${key}` }]);
    expect(headersOf("basic")).toMatchObject([{ authorization: `Basic ${btoa(`me:${key}`)}` }]);
    expect(headersOf("node")).toMatchObject([{ "x-api-key": key }]);
    expect(headersOf("other")).toMatchObject([{ authorization: `Bearer ${placeholder}` }]);
    expect(headersOf("foreign")).toEqual([]);
    expect(machine.decisions().at(-1)).toMatchObject({ decision: "deny", reason: "foreign-credential" });
  });

  it("is nowhere in the sandbox, the engine, a command line or a file", async () => {
    const key = `sk-ant-api03-${newMarker()}`;
    const envFile = `ANTHROPIC_API_KEY=${key}\nCOPY=Bearer ${key}\n`;
    const machine = new Machine({ runtime, files: { ".env": envFile } });
    const script = `env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; find /workspace /home /tmp /etc/harness -type f -exec cat {} +
      echo "size $(wc -c < .env)"; read go`;
    await using running = machine.start([...machine.runArgs, "-e", ".env", "--hide-keys", "--", "sh", "-c", script]);
    await running.waitFor("size 0\n");

    expect(commandLinesAndEnvironments()).not.toContain(key);
    if (runtime === "docker") {
      const containers = await docker("ps", "-q", "--filter", `label=harness.run=${machine.lastRunId()}`);
      expect(containers.split("\n")).toHaveLength(2);
      expect(await docker("inspect", ...containers.split("\n"))).not.toContain(key);
    }
    running.child.stdin.end("\n");
    const { stdout, stderr } = await running.done;
    expect(stdout).toMatch(/ANTHROPIC_API_KEY=sk-ant-api03-[A-Za-z\d]{24}\n/);
    expect(stdout + stderr).not.toContain(key);
    expect(await run(["grep", "-rlF", "-f", "-", machine.home], { input: key })).toMatchObject({ code: 1, stdout: "" });
    expect(machine.read(".env")).toBe(envFile);
    expect(machine.auditLog()[0].secrets).toEqual([{ name: "ANTHROPIC_API_KEY", hosts: ["api.anthropic.com"] }]);
  });
});

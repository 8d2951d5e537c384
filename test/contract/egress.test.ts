// Whole locked runs: what is reached, and what the user and the log are told.
import { once } from "node:events";
import { statSync, truncateSync } from "node:fs";
import http from "node:http";
import { join } from "node:path";
import { expect, it } from "vitest";
import { Machine } from "../support/machine.js";
import { describeEachRuntime } from "../support/needs.js";
import { dnsReceived, newMarker, originsReceived } from "../support/received.js";

async function loopbackServer(text: string) {
  const requests: string[] = [];
  const server = http.createServer((request, response) => requests.push(request.url) && response.end(text));
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { port: server.address().port, requests, [Symbol.dispose]: () => server.close() };
}

describeEachRuntime("harness run --egress", (runtime) => {
  it("reaches the listed host, is refused the rest, and logs both", async () => {
    const [machine, marker] = [new Machine({ runtime }), newMarker()];
    const script = `curl -sS 'https://api.example.com/${marker}?token=hush'; for n in 1 2; do curl -s https://denied.test/${marker}; done; exit 7`;
    const { code, stdout, stderr } = await machine.sandbox(["--egress", "api.example.com"], script);

    expect({ code, stdout }).toEqual({ code: 7, stdout: "hello from api.example.com\n" });
    expect(originsReceived(marker)).toMatchObject([{ host: "api.example.com" }]);
    expect(stderr).toMatch(/denied\.test:443 \(2×\) +not-listed: allow with denied\.test/);
    const log = machine.auditLog();
    expect(log[0]).toMatchObject({ type: "start", seq: 1, runtime, rules: ["api.example.com"] });
    expect(machine.decisions()).toMatchObject([
      { decision: "allow", via: "connect", host: "api.example.com", port: 443, address: "198.51.100.10" },
      { decision: "deny", host: "denied.test", reason: "not-listed" },
      { decision: "deny", host: "denied.test", reason: "not-listed" },
    ]);
    expect(log.at(-1)).toMatchObject({ type: "end", exitCode: 7, totals: { allowed: 1, refused: 2 } });
    expect(JSON.stringify(log)).not.toContain("hush");
    expect(statSync(join(machine.runsFolder, machine.lastRunId(), "audit.jsonl")).mode & 0o777).toBe(0o600);
  });

  it("sets the proxy variables over those of the env files, and --quiet drops the summary", async () => {
    const machine = new Machine({ runtime, files: { ".env": "HTTPS_PROXY=http://elsewhere\nno_proxy=*\nA=b" } });
    const flags = ["--egress", "allowed.test", "-e", ".env", "--quiet"];
    const { stdout, stderr } = await machine.sandbox(flags, 'echo "$HTTPS_PROXY $http_proxy $no_proxy $A"');
    expect(stdout).toMatch(
      /^(http:\/\/[\d.]+:3128) \1 localhost,127\.0\.0\.1,::1,host\.docker\.internal,0\.0\.0\.0,[^* ]+ b\n$/,
    );
    expect(stderr).not.toContain("refused");
  });

  it("reaches one loopback port of the user's machine, and no other", async () => {
    using named = await loopbackServer("named");
    using other = await loopbackServer("other");
    const bothWays = (port: number, seconds: number) =>
      `curl -s -m ${seconds} host.docker.internal:${port}; curl -sf --noproxy '' host.docker.internal:${port}`;
    const script = `${bothWays(named.port, 60)}; ${bothWays(other.port, 5)}`;
    const { stdout } = await new Machine({ runtime }).sandbox(
      ["--egress", `host.docker.internal:${named.port}`],
      script,
    );
    expect(stdout).toBe("namednamed");
    expect(other.requests).toEqual([]);
  });

  it("keeps two hosts apart that share a raw port", async () => {
    const script = "for host in allowed.test other.test; do echo hi | socat -t 20 - TCP:$host:2222; done";
    const { stdout } = await new Machine({ runtime }).sandbox(
      ["--egress", "allowed.test:2222,other.test:2222"],
      script,
    );
    expect(stdout).toBe("banner 198.51.100.10\ngot 3\nbanner 198.51.100.11\ngot 3\n");
  });

  it("lets nothing out once the log cannot be written, and ends with the cause", async () => {
    const [machine, marker] = [new Machine({ runtime }), newMarker()];
    const script = `echo ready; read go; curl -s https://${marker}.allowed.test/${marker}; sleep 60`;
    await using running = machine.start([...machine.runArgs, "--egress", ".allowed.test", "--", "sh", "-c", script]);
    await running.waitFor("ready");
    truncateSync(join(machine.runsFolder, machine.lastRunId(), "audit.jsonl"));
    running.child.stdin.write("\n");

    expect(await running.done).toMatchObject({
      code: 125,
      stderr: expect.stringContaining("Cannot write the audit log"),
    });
    expect([...originsReceived(marker), ...dnsReceived(marker)]).toEqual([]);
  });

  it("publishes a TCP port", async () => {
    const machine = new Machine({ runtime });
    const port = { docker: 18441, bubblewrap: 18442 }[runtime];
    const server = `require("http").createServer((q, r) => r.end("inside")).listen(8080, () => console.log("up"))`;
    const flags = ["--egress", "allowed.test", "--port", `127.0.0.1:${port}:8080`];
    await using running = machine.start([...machine.runArgs, ...flags, "--", "node", "-e", server]);
    await running.waitFor(/^up/);
    expect(await (await fetch(`http://127.0.0.1:${port}/`)).text()).toBe("inside");

    const second = await machine.sandbox(flags, "echo ran");
    expect(second).toMatchObject({
      code: 125,
      stdout: "",
      stderr: expect.stringContaining(`Cannot publish port ${port}`),
    });
    const udp = await machine.sandbox(["--egress", "allowed.test", "--port", "5353:53/udp"], "echo ran");
    expect(udp).toMatchObject({ code: 125, stderr: expect.stringContaining("UDP port 53 cannot be published") });
  });

  it("ends at its time limit, even if the program ignores SIGTERM", async () => {
    const machine = new Machine({ runtime });
    const result = await machine.sandbox(["--egress", "allowed.test", "--timeout", "1s"], "trap '' TERM; sleep 100");
    expect(result).toMatchObject({ code: 124, stderr: expect.stringContaining("time limit of 1 s") });
    expect(machine.auditLog().at(-1)).toMatchObject({ type: "end", exitCode: 124 });
  });
});

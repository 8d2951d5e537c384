import { once } from "node:events";
import { createServer } from "node:http";
import { expect, it, onTestFinished } from "vitest";
import { docker, leftovers } from "../../support/engine.js";
import { ADDRESSES, LAB_IMAGE } from "../../support/lab.js";
import { Machine } from "../../support/machine.js";
import { describeInLab } from "../../support/needs.js";
import { outputOf } from "../../support/process.js";
import { dnsReceived, newMarker, originsReceived } from "../../support/received.js";
import { scratchFolder } from "../../support/scratch.js";
import { openSandbox, shell } from "./direct.js";

async function serveModel(address: string, port = 0) {
  const server = createServer((_, response) => response.end("model\n")).listen(port, address);
  onTestFinished(() => void server.close());
  await once(server, "listening");
  return server.address().port;
}

/** An internal network whose only way out is a Squid, named `squid`, that allows one host. */
async function networkWithSquid() {
  const name = newMarker();
  const config = scratchFolder({
    "squid.conf": `http_port 3128
acl listed dstdomain allowed.test
http_access allow listed
http_access deny all
pid_filename none
access_log none
cache_log /dev/null
pinger_enable off
visible_hostname squid
cache_effective_user node
`,
  });
  await docker("network", "create", "--internal", name);
  onTestFinished(() => docker("rm", "--force", name).then(() => docker("network", "rm", name)));
  const mounts = ["/usr", "/lib", "/lib64"].flatMap((folder) => ["-v", `${folder}:${folder}:ro`]);
  await docker(
    "create",
    "--name",
    name,
    ...mounts,
    "-v",
    `${config}/squid.conf:/squid.conf`,
    LAB_IMAGE,
    "/usr/sbin/squid",
    "-N",
    "-d1",
    "-f",
    "/squid.conf",
  );
  await docker("network", "connect", "--alias", "squid", name, name);
  await docker("start", name);
  await expect.poll(() => docker("exec", name, "/bin/netstat", "-ltn")).toContain(":3128");
  return name;
}

describeInLab("a sandbox's network on Docker", () => {
  it("reaches a listed host and no other, logs both decisions and leaves nothing", async () => {
    const [machine, marker] = [new Machine({ runtime: "docker" }), newMarker()];
    const { stdout } = await machine.sandbox(
      ["--egress", "allowed.test"],
      `curl -sS https://allowed.test; curl -sS https://denied.test/${marker}
       curl -m 2 --noproxy '*' http://${ADDRESSES.other}/${marker}; cat /etc/resolv.conf; grep CapBnd /proc/self/status`,
    );
    expect(stdout).toContain("hello from allowed.test");
    expect(stdout).not.toMatch(/^search \w/m);
    expect(stdout).toMatch(/CapBnd:\s+0+\n/);
    expect(originsReceived(marker)).toEqual([]);
    expect(machine.decisions()).toMatchObject([
      { decision: "allow", host: "allowed.test" },
      { decision: "deny", host: "denied.test" },
    ]);
    await expect.poll(() => leftovers(machine.lastRunId())).toEqual([]);
  });

  it("tells apart raw TCP hosts on one port, those allowed later too", async () => {
    const machine = new Machine({ runtime: "docker" });
    const banner = (host: string) => `socat -t 60 - TCP:${host}:2222 </dev/null`;
    const script = `${banner("allowed.test")}; ${banner("other.test")}; echo waiting; read _; ${banner("github.com")}`;
    await using running = machine.start([
      ...machine.runArgs,
      "--egress",
      "allowed.test:2222,other.test:2222",
      "--",
      "sh",
      "-c",
      script,
    ]);
    await running.waitFor("waiting");
    expect(await machine.harness(["allow", machine.lastRunId(), "github.com:2222"])).toMatchObject({ code: 0 });
    running.child.stdin.end("\n");
    const banners = (await running.done).stdout.match(/(?<=banner )\S+/g);
    expect(banners).toEqual([ADDRESSES.allowed, ADDRESSES.other, ADDRESSES.github]);
    await expect.poll(() => leftovers(machine.lastRunId())).toEqual([]);
  });

  it("with --egress none, reaches a loopback model server and nothing else, without a gateway", async () => {
    const [machine, marker] = [new Machine({ runtime: "docker" }), newMarker()];
    await serveModel("127.0.0.1", 1234);
    const script = `curl -sS http://host.docker.internal:1234; curl -m 2 http://${marker}.allowed.test
      curl -m 2 http://${ADDRESSES.other}/${marker}; echo waiting; read _`;
    await using running = machine.start([...machine.runArgs, "--egress", "none", "--", "sh", "-c", script]);
    await running.waitFor("waiting");
    expect(running.output.stdout).toBe("model\nwaiting\n");
    expect([...originsReceived(marker), ...dnsReceived(marker)]).toEqual([]);
    const name = `harness-${machine.lastRunId()}`;
    expect(await leftovers(machine.lastRunId())).toEqual([`container ${name}`, `network ${name}`]);

    const bridge = await docker("network", "inspect", "-f", "{{(index .IPAM.Config 0).Gateway}}", name);
    await expect(outputOf(["curl", `http://${bridge}:1234`]), "the relay serves the sandbox alone").rejects.toThrow();
  });

  it("when open, reaches servers on loopback and on all addresses from several runs at once", async () => {
    const machinePorts = [await serveModel("127.0.0.1"), await serveModel("0.0.0.0")];
    const urls = machinePorts.map((port) => `http://host.docker.internal:${port}`).join(" ");
    const plan = {
      network: { kind: "open", ports: [], machinePorts, pool: { ranges: ["10.201.0.0/24"], namedByUser: true } },
      main: shell(`curl -sS ${urls} https://other.test`),
    };
    await using one = await openSandbox(plan);
    await using other = await openSandbox(plan);
    for (const { stdout } of await Promise.all([one.start("main"), other.start("main")])) {
      expect(stdout).toMatch(/^model\nmodel\nhello from other.test/);
    }
  });

  it("with --network, goes through that network's Squid, which config.json names", async () => {
    const [network, marker] = [await networkWithSquid(), newMarker()];
    const proxies = { default: { httpsProxy: "http://squid:3128", httpProxy: "http://squid:3128" } };
    const machine = new Machine({
      runtime: "docker",
      files: { ".env": "HTTP_PROXY=own" },
      env: { DOCKER_CONFIG: scratchFolder({ "config.json": JSON.stringify({ proxies }) }) },
    });
    const { stdout } = await machine.sandbox(
      ["--network", network, "-e", ".env"],
      `echo "$HTTP_PROXY [$http_proxy]"; curl -sS https://allowed.test https://denied.test/${marker}`,
    );
    expect(stdout).toMatch(/^own \[\]\nhello from allowed.test/);
    expect(originsReceived(marker)).toEqual([]);
  });

  it("confines the gateway, which forwards no packets and listens only on its inner address", async () => {
    const machine = new Machine({ runtime: "docker" });
    const script = 'echo "proxy $HTTP_PROXY"; read _';
    await using running = machine.start([...machine.runArgs, "--egress", "allowed.test", "--", "sh", "-c", script]);
    const [, inner] = await running.waitFor(/proxy http:\/\/([\d.]+):/);
    const gateway = `harness-${machine.lastRunId()}-gateway`;
    const inside = (command: string) => docker("exec", gateway, "sh", "-c", command);

    expect(await inside("cat /proc/sys/net/ipv4/ip_forward")).toBe("0");
    expect(await inside("grep -E '^(Uid|CapBnd|NoNewPrivs)' /proc/1/status | cut -f2 | xargs")).toBe(
      "65532 0000000000000000 1",
    );
    await expect(inside("touch /tmp/file")).rejects.toThrow("Read-only file system");
    expect(await docker("inspect", "--format", "{{.HostConfig.LogConfig.Type}}", gateway)).toBe("none");
    // 127.0.0.11 is the engine's own resolver.
    const listeners = (await inside("netstat -ltun")).matchAll(/^(?:tcp|udp) +\d+ +\d+ (\S+):/gm);
    expect(new Set([...listeners].map(([, address]) => address))).toEqual(new Set([inner, "127.0.0.11"]));
  });

  it("puts the gateway on --gateway-network, where it serves nobody but its sandbox", async () => {
    const [machine, network, marker] = [new Machine({ runtime: "docker" }), await networkWithSquid(), newMarker()];
    const flags = ["--egress", "allowed.test", "--gateway-network", network, "--upstream-proxy", "http://squid:3128"];
    const script = 'curl -sS https://allowed.test; echo "proxy $HTTP_PROXY"; read _';
    await using running = machine.start([...machine.runArgs, ...flags, "--", "sh", "-c", script]);
    const [, proxy] = await running.waitFor(/proxy (\S+)\n/);
    expect(running.output.stdout).toContain("hello from allowed.test");

    const neighbour = ["run", "--rm", "--network", `harness-${machine.lastRunId()}`, LAB_IMAGE];
    await expect(
      docker(...neighbour, "curl", "-m", "5", "-x", proxy, `https://allowed.test/${marker}`),
    ).rejects.toThrow();
    expect(originsReceived(marker)).toEqual([]);
  });

  it.each([[[]], [["--egress", "none"]]])("publishes a port, with flags %j", async (flags) => {
    const [machine, port] = [new Machine({ runtime: "docker" }), 18080 + flags.length];
    const server = ["node", "-e", "http.createServer((_, r) => r.end('inside')).listen(8080, () => console.log('up'))"];
    await using running = machine.start([
      ...machine.runArgs,
      ...flags,
      "--port",
      `127.0.0.1:${port}:8080`,
      "--",
      ...server,
    ]);
    await running.waitFor(/^up/);
    expect(await outputOf(["curl", `http://127.0.0.1:${port}`])).toBe("inside");
  });

  it.each([
    [["--isolation", "gvisor"], 'no runtime named "runsc"'],
    [["--network", "nowhere"], 'no network named "nowhere"'],
    [["--egress", "allowed.test", "--gateway-network", "host"], 'cannot stand on the network "host"'],
  ])("refuses %j", async (flags, message) => {
    const machine = new Machine({ runtime: "docker" });
    expect(await machine.sandbox(flags, "true")).toMatchObject({ code: 125, stderr: expect.stringContaining(message) });
    expect(await leftovers(machine.lastRunId())).toEqual([]);
  });
});

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { type Company, PORTS, startCompany } from "../clients/company.js";
import { GREETING } from "../clients/site.js";
import { docker } from "../support/engine.js";
import { ADDRESSES } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import {
  describeEachRuntime,
  describeOnOneRuntime,
  describeUnless,
  lacksLab,
  lacksProgram,
  type RuntimeName,
} from "../support/needs.js";
import { run, start } from "../support/process.js";
import { newMarker, originsReceived } from "../support/received.js";
import { scratchFolder } from "../support/scratch.js";

const USES = ["default", "secret", "unlisted", "sealed", "https", "socks5", "wrong", "container", "raw", "open"];
const nameFor = (use: string, runtime: RuntimeName) => `${use}-${runtime}.corp.test`;

/** Over TLS and plain HTTP, each through the proxy and past it. */
const fetchFourWays = (host: string) =>
  `for scheme in https http; do curl -sS $scheme://${host}/greeting; curl -sS --noproxy '*' $scheme://${host}/greeting; done`;
const FOUR_GREETINGS = `${GREETING}\n`.repeat(4);

async function relay(from: string, to: string): Promise<void> {
  const socat = start(["socat", "-d", "-d", `${from},fork`, to]);
  onTestFinished(async () => void (await socat.stop()));
  await socat.waitFor("listening on");
}

async function internalNetwork(): Promise<string> {
  const name = newMarker();
  await docker("network", "create", "--internal", name);
  onTestFinished(async () => void (await docker("network", "rm", name)));
  return name;
}

async function inspectRun(runId: string): Promise<string> {
  const containers = (await docker("ps", "-q", "--filter", `label=harness.run=${runId}`)).split("\n");
  expect(containers).toHaveLength(2);
  return docker("inspect", ...containers);
}

function everyFileIn(folder: string): string {
  const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  return files.map((file) => readFileSync(join(file.parentPath, file.name), "latin1")).join("\n");
}

describeUnless(lacksLab() ?? lacksProgram("squid") ?? lacksProgram("microsocks"), "a company proxy", () => {
  let company: Company;
  beforeAll(async () => {
    company = await startCompany(USES.flatMap((use) => [nameFor(use, "docker"), nameFor(use, "bubblewrap")]));
  });
  afterAll(() => company?.stop());
  const access = (host: string) => ["--gateway-ca", company.ca, "--egress", `${host},${host}:80`];
  const squid = `TCP:${ADDRESSES.spare}:${PORTS.http}`;

  describeEachRuntime("with a password", (runtime) => {
    it("is taken from HTTPS_PROXY, carries all but NO_PROXY, and keeps its password to itself", async () => {
      const [host, keyed, unlisted, raw] = ["default", "secret", "unlisted", "raw"].map((use) => nameFor(use, runtime));
      const [direct, key] = [`${newMarker()}.allowed.test`, newMarker()];
      const env = { HTTPS_PROXY: `http://${company.login}@proxy.spare.test:${PORTS.http}`, NO_PROXY: ".allowed.test" };
      const machine = new Machine({ runtime, env, files: { ".env": `KEY=${key}` } });
      const flags = [...access(host), "--egress", `${direct},${raw}:22`, "-e", ".env", "--secret", `KEY@${keyed}`];
      const script = `${fetchFourWays(host)}
        curl -sS -H "Authorization: Bearer $KEY" https://${keyed}/greeting
        curl -sS https://${direct}/
        curl -s -o /dev/null https://${unlisted}/ -o /dev/null http://${unlisted}/
        socat -u TCP:${raw}:22 -
        cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline /etc/harness/* > seen 2> /dev/null
        echo waiting >&2; until [ -e inspected ]; do sleep 0.1; done`;
      await using running = machine.start([...machine.runArgs, ...flags, "--", "sh", "-c", script]);
      await running.waitFor("waiting");
      const inspected = runtime === "docker" ? await inspectRun(machine.lastRunId()) : "";
      machine.write({ inspected: "" });
      const { stdout, stderr } = await running.done;

      expect(stdout, stderr).toBe(`${FOUR_GREETINGS}${GREETING}\nhello from ${direct}\n`);
      const [tunnel, plain] = [`me CONNECT ${host}:443 200`, `me GET http://${host}/greeting 200`];
      await expect.poll(() => company.squidSaw(host).sort()).toEqual([tunnel, tunnel, plain, plain]);
      expect(company.site.requestsTo(keyed)).toMatchObject([{ headers: { authorization: `Bearer ${key}` } }]);
      expect(originsReceived(direct)).not.toEqual([]);
      expect([company.squidSaw(direct), company.squidSaw(unlisted), company.site.requestsTo(unlisted)]).toEqual([
        [],
        [],
        [],
      ]);
      expect(machine.decisions().filter(({ decision }) => decision === "deny")).toMatchObject([
        { host: unlisted, port: 443 },
        { host: unlisted, port: 80 },
      ]);
      expect(stderr).toContain(`failed   ${raw}:22 (1×)  parent proxy: answered 403`);
      expect(machine.auditLog()[0].upstreamProxy).toBe(`http://proxy.spare.test:${PORTS.http}`);
      expect(machine.read("seen")).toContain("HTTPS_PROXY=");
      const arrived = JSON.stringify(company.site.requestsTo(host));
      for (const text of [machine.read("seen"), inspected, stderr, everyFileIn(machine.home), arrived]) {
        expect(text).not.toMatch(company.passwordPattern);
      }
    });

    it("works from the machine's loopback, where the gateway has no route and no resolver", async () => {
      const host = nameFor("sealed", runtime);
      const machine = new Machine({ runtime });
      const socket = join(scratchFolder(), "squid");
      await relay(`UNIX-LISTEN:${socket}`, squid);
      const outerSide = runtime === "docker" ? ["--gateway-network", await internalNetwork()] : [];
      const flags = [...access(host), ...outerSide, "--upstream-proxy", `http://${company.login}@localhost:3128`];
      // The CLI gets a network with nothing but loopback.
      const offline = `ip link set lo up; socat TCP-LISTEN:3128,bind=127.0.0.1,fork UNIX:"$0" &
        until ss -Hltn | grep -q 3128; do sleep 0.1; done; "$@"; code=$?; kill $!; exit $code`;
      const cli = [...machine.cli, ...machine.runArgs, ...flags, "--", "sh", "-c", fetchFourWays(host)];
      const { stdout, stderr } = await run(
        ["unshare", "--net", "sh", "-c", offline, socket, ...cli],
        machine.spawnOptions(),
      );
      expect(stdout, stderr).toBe(FOUR_GREETINGS);
      await expect.poll(() => company.squidSaw(host)).toHaveLength(4);
    });

    it("is told about a missing --gateway-network before anything runs", async () => {
      const flags = ["--egress", "allowed.test", "--gateway-network", "missing"];
      const { code, stdout, stderr } = await new Machine({ runtime }).sandbox(flags, "echo ran");
      expect({ code, stdout }).toEqual({ code: 125, stdout: "" });
      expect(stderr).toMatch(runtime === "docker" ? 'no network named "missing"' : "Use the docker runtime");
    });
  });

  describeOnOneRuntime("as the gateway sees it", (runtime) => {
    it.each([
      ["https", PORTS.https],
      ["socks5", PORTS.socks],
    ])("may speak %s", async (scheme, port) => {
      const host = nameFor(scheme, runtime);
      const flags = [...access(host), "--upstream-proxy", `${scheme}://${company.login}@proxy.spare.test:${port}`];
      const { stdout, stderr } = await new Machine({ runtime }).sandbox(flags, fetchFourWays(host));
      expect(stdout, stderr).toBe(FOUR_GREETINGS);
      expect(company.site.requestsTo(host)).toHaveLength(4);
    });

    it("answers a wrong password with a 502 that says so, and the summary says so too", async () => {
      const host = nameFor("wrong", runtime);
      const machine = new Machine({ runtime });
      const flags = [...access(host), "--upstream-proxy", `http://${company.login}x@proxy.spare.test:${PORTS.http}`];
      const { stdout, stderr } = await machine.sandbox(flags, `curl -si https://${host}/; curl -si http://${host}/`);
      expect(stdout.match(/^HTTP\/1.1 502 .*user name or password is missing or wrong/gm)).toHaveLength(2);
      expect(stderr).toContain("user name or password is missing or wrong");
      expect(company.site.requestsTo(host)).toEqual([]);
      expect(stdout + stderr + everyFileIn(machine.home)).not.toMatch(company.passwordPattern);
    });
  });

  it("is handed to a sandbox on --network by --upstream-proxy env", async () => {
    const host = nameFor("open", "docker");
    const env = { HTTPS_PROXY: `http://${company.login}@proxy.spare.test:${PORTS.http}` };
    const flags = ["--network", "bridge", "--upstream-proxy", "env"];
    const { stdout, stderr } = await new Machine({ runtime: "docker", env }).sandbox(
      flags,
      `curl -sS ${host}/greeting`,
    );
    expect(stdout, stderr).toBe(`${GREETING}\n`);
    await expect.poll(() => company.squidSaw(host)).toHaveLength(1);
  });

  it("may be a container that the gateway finds by name on an internal network", async () => {
    const host = nameFor("container", "docker");
    const name = await internalNetwork();
    const container = await docker("create", "lab-base", "socat", "TCP-LISTEN:3128,fork", squid);
    onTestFinished(async () => void (await docker("rm", "-f", container)));
    await docker("network", "connect", "--alias", "proxy", name, container);
    await docker("start", container);
    const flags = [
      ...access(host),
      "--gateway-network",
      name,
      "--upstream-proxy",
      `http://${company.login}@proxy:3128`,
    ];
    const { stdout, stderr } = await new Machine({ runtime: "docker" }).sandbox(flags, fetchFourWays(host));
    expect(stdout, stderr).toBe(FOUR_GREETINGS);
  });
});

// The launcher's flags and variables, through the built CLI with the shell agent.
import { appendFileSync, chmodSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, it } from "vitest";
import { AGENTS } from "../../src/agents/catalog.js";
import { VERSION } from "../../src/host/package.js";
import { docker } from "../support/engine.js";
import { LAB_IMAGE } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeInLab, describeOnOneRuntime } from "../support/needs.js";
import { outputOf } from "../support/process.js";
import { newMarker } from "../support/received.js";
import { PERSONAL } from "./personal-files.js";

const SHELL = ["-a", "shell", "--image", LAB_IMAGE];

it("lists the agents", async () => {
  const machine = new Machine();
  const agents = JSON.parse((await machine.harness(["agents", "--json"])).stdout);
  expect(agents.map(({ name }) => name)).toEqual(AGENTS.map(({ name }) => name));
  expect(agents.filter(({ tested }) => !tested).map(({ name }) => name)).toEqual(["prime", "cursor"]);
  expect((await machine.harness(["agents"])).stdout).toMatch(/^pi \(default\) +--timeout --max-tokens --budget /m);
});

describe("a call that is refused before any engine is needed", () => {
  it.each([
    [["--egres", "none"], /Unknown option/],
    [["-a", "eliza"], /no agent named "eliza".*\n.*opencode/],
    [["-e", "absent.env"], /absent.env/],
    [["-f", "absent.txt"], /does not exist/],
    [["-v", "absent:/data"], /absent/],
    [["--port", "80:http"], /80:http/],
    [["--network", ""], /--network/],
    [["--network", "bridge", "--egress", "none"], /--network/],
  ])("says why: %j", async (flags, why) => {
    const result = await new Machine().harness([...flags, "-p", "true"]);
    expect(result).toEqual({ code: 125, stdout: "", stderr: expect.stringMatching(why) });
  });

  it("is one from the home folder, one above it, or a link to it", async () => {
    const machine = new Machine();
    symlinkSync(machine.home, join(machine.workspace, "link"));
    for (const cwd of [machine.home, dirname(machine.home), join(machine.workspace, "link")]) {
      const { code, stderr } = await machine.harness(["-p", "task"], { cwd });
      expect([code, stderr]).toEqual([125, expect.stringContaining("--mount-entire-home")]);
    }
  });

  it("is one with no terminal and no prompt, or with an unknown runtime", async () => {
    expect((await new Machine().harness([])).stderr).toContain("no prompt");
    const { code, stderr } = await new Machine().harness(["-p", "x"], { env: { HARNESS_CONTAINER_RUNTIME: "lxc" } });
    expect([code, stderr]).toEqual([125, expect.stringContaining("HARNESS_CONTAINER_RUNTIME")]);
  });
});

describeOnOneRuntime("a one-shot run", (runtime) => {
  const shell = ["-a", "shell"];

  it("prints events with the gateway's decisions among them, and ends at --timeout", async () => {
    const script = "curl -s https://denied.test; echo tried; sleep 600";
    const flags = ["--egress", "allowed.test", "--json", "--timeout", "8s", "-p", script];
    const machine = new Machine({ runtime });
    const { code, stdout } = await machine.harness([...shell, ...flags]);
    const events = stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    expect(events).toContainEqual(expect.objectContaining({ type: "decision", decision: "deny", host: "denied.test" }));
    expect(events).toContainEqual({ type: "text", text: "tried" });
    expect([code, events[0].type, events.at(-1)]).toMatchObject([124, "start", { type: "result", exitCode: 124 }]);
    const error = "The run reached its time limit of 8 s.";
    expect([events.at(-1), machine.auditLog().at(-1)]).toMatchObject([{ error }, { error }]);
  });

  it("ends its events with a fault that comes after the agent's own end", async () => {
    const machine = new Machine({ runtime });
    await using running = machine.start([...shell, "--json", "--egress", "allowed.test", "-p", "echo up; read _"]);
    running.child.stdin.write("x");
    await running.waitFor('"up"');
    appendFileSync(join(machine.runsFolder, machine.lastRunId(), "audit.jsonl"), "\n");
    running.child.stdin.end("\n");
    const { code, stdout } = await running.done;
    const result = JSON.parse(stdout.trim().split("\n").at(-1));
    expect([code, result]).toMatchObject([125, { exitCode: 125, error: expect.stringContaining("audit log") }]);
  });
});

describeInLab("on Docker", () => {
  it("says how to start a local model that does not answer", async () => {
    const flags = ["--model-url", "localhost:9", "-p", "task"];
    const { code, stderr } = await new Machine().harness(flags);
    expect([code, stderr]).toEqual([125, expect.stringMatching(/No model server.*LM Studio.*-e FILE/s)]);
  });

  it("mounts context files read-only, unless -nc is given", async () => {
    const pi = "#!/bin/sh\ncat ~/.pi/agent/*.md; touch ~/.pi/agent/*.md 2>&1 | grep -c Read-only; echo $* $(cat)\n";
    const machine = new Machine({ files: { ...PERSONAL, pi, ".env": "OPENAI_API_KEY=k\n" } });
    chmodSync(join(machine.workspace, "pi"), 0o755);
    const flags = ["--image", LAB_IMAGE, "-v", "pi:/usr/local/bin/pi", "-e", ".env", "-m", "gpt-5.4", "-p", "task"];
    expect((await machine.harness(flags)).stdout).toBe("agents\nclaude\n2\n-p --model gpt-5.4 task\n");
    expect((await machine.harness(["-nc", ...flags])).stdout).toMatch(/^0\n-p/);
  });

  it("publishes a port, closes a silent pipe, and mounts the home folder when told to", async () => {
    const machine = new Machine({ files: { "../home/page": "served" } });
    const port = 18461;
    const script = `cat; node -e 'http.createServer((_, out) => out.end(fs.readFileSync("page"))).listen(8000)'`;
    const flags = ["--mount-entire-home", "--port", `127.0.0.1:${port}:8000/tcp`, "-p", script];
    await using running = machine.start([...SHELL, ...flags], { cwd: machine.home });
    await running.waitFor("Nothing came on stdin");
    await expect.poll(() => outputOf(["curl", "-sSm5", `http://127.0.0.1:${port}`])).toBe("served");
  });

  it("joins a named network, where the docker CLI's proxies apply unless an env file has its own", async () => {
    const proxies = { default: { httpProxy: "http://corp.test:1", httpsProxy: "http://corp.test:2" } };
    const files = { "../home/.docker/config.json": JSON.stringify({ proxies }), ".env": "HTTPS_PROXY=mine\n" };
    const flags = ["--network", "host", "-e", ".env", "-p", "echo $HTTP_PROXY $HTTPS_PROXY; ip -o address"];
    const env = { HARNESS_CONTAINER_RUNTIME: "Docker" };
    const { stdout, stderr } = await new Machine({ files, env }).harness([...SHELL, ...flags]);
    expect(stdout).toMatch(/^http:\/\/corp.test:1 mine\n.*198\.51\.100\.2\//s);
    expect(stderr).toContain("--network host");
  });

  it("takes the published image and the pool that the variables name, and its proxy wins over an env file", async () => {
    const registry = `registry.test/${newMarker()}`;
    await docker("tag", LAB_IMAGE, `${registry}:shell-dev`);
    const env = { HARNESS_REGISTRY: registry, HARNESS_IMAGE_TAG: "dev", HARNESS_EGRESS_SUBNET: "10.213.7.0/24" };
    const machine = new Machine({ env, files: { ".env": "HTTPS_PROXY=mine\n" } });
    const flags = ["-a", "shell", "-e", ".env", "--egress", "allowed.test", "-p", "echo $HTTPS_PROXY"];
    const { stdout, stderr } = await machine.harness(flags);
    await docker("rmi", `${registry}:shell-dev`);
    expect(stdout).toMatch(/^http:\/\/10\.213\.7\.\d+:\d+\n$/);
    expect(stderr).toContain("HARNESS_IMAGE_TAG");
    expect(machine.auditLog()[0].image).toBe(`${registry}:shell-dev`);
  });

  it("runs a published image unchecked only with --no-verify", async () => {
    const registry = `registry.test/${newMarker()}`;
    await docker("tag", LAB_IMAGE, `${registry}:shell-${VERSION}`);
    const machine = new Machine({ env: { HARNESS_REGISTRY: registry } });
    const flags = ["-a", "shell", "-p", "echo ran"];
    const results = [await machine.harness(flags), await machine.harness(["--no-verify", ...flags])];
    await docker("rmi", `${registry}:shell-${VERSION}`);
    expect(results).toMatchObject([
      { code: 125, stdout: "" },
      { code: 0, stdout: "ran\n" },
    ]);
  });
});

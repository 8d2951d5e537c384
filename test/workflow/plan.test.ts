import { readdirSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { parse } from "yaml";
import { Machine } from "../support/machine.js";
import { APPLY, PLAN, ref, workflow } from "./files.js";

const machineWith = (spec: object | string, files = {}) =>
  new Machine({ files: { "harness.yaml": workflow(spec), ...files }, env: { DOCKER_HOST: "unix:///absent.sock" } });

describe("harness plan", () => {
  it("shows mounts, rules and command in each format, with no engine, and changes nothing", async () => {
    const machine = machineWith({
      source: { repo: "https://git.invalid/acme/app.git", ref: "v1" },
      payloads: [{ path: "notes.md", content: "abc" }],
      egress: { allow: ["a.example.com", "!b.example.com"], maxUpload: "1kB" },
      command: ["echo", "a b", "\u001b[2J\u202e"],
      sandbox: { memory: "2g", cpus: 0.5, maxProcesses: 200 },
      output: { resultFile: "result.json" },
    });
    const [text, json, yaml, dryRun, dryRunJson] = await Promise.all([
      machine.harness(PLAN),
      machine.harness([...PLAN, "--json"]),
      machine.harness([...PLAN, "-o", "yaml"]),
      machine.harness([...APPLY, "--dry-run"]),
      machine.harness([...APPLY, "--dry-run", "--json"]),
    ]);
    expect(text.stdout).toMatch(
      /Command: +echo 'a b'.*RUN\/files\/workspace\/app -> \/workspace\/app\n.*Rules: +a\.example/s,
    );
    expect(text.stdout).toMatch(/Memory: +2048 MiB\nCPUs: +0\.5\nProcesses: +200\n/);
    expect([dryRun, dryRunJson]).toEqual([text, json]);
    expect(parse(yaml.stdout)).toEqual(JSON.parse(json.stdout));
    expect(JSON.parse(json.stdout)).toMatchObject({
      ...{ version: 1, name: "demo", workdir: "/workspace/app" },
      resources: { memoryBytes: 2 ** 31, cpus: 0.5, maxProcesses: 200 },
      payloads: [{ path: "/workspace/app/notes.md", bytes: 3 }],
      network: { kind: "gateway", rules: ["a.example.com", "!b.example.com"], uploadLimits: { total: 1000 } },
    });
    for (const { stdout } of [text, json, yaml]) expect(stdout.replaceAll("\n", "")).not.toMatch(/\p{C}/u);
    expect([readdirSync(machine.home), readdirSync(machine.workspace)]).toEqual([[], ["harness.yaml"]]);
  });

  it("plans for the runtime that apply would use, or says which it assumed", async () => {
    const machine = machineWith({ command: "x", egress: { allow: "none" } });
    const planFor = async (...flags: string[]) =>
      JSON.parse((await machine.harness([...PLAN, "--json", ...flags])).stdout);
    const [found, assumed] = await Promise.all([planFor(), planFor("--image", "box")]);
    expect(found).toMatchObject({ runtime: "bubblewrap", network: { kind: "gateway" } });
    expect(found.notices[0]).toContain("No container engine answers");
    expect(assumed).toMatchObject({ runtime: "docker", network: { kind: "machine-only" } });
    expect(assumed.notices[0]).toMatch(/^This plan assumes the docker runtime.*absent\.sock/);
  });

  it("gives mounts, ports and upload limits in their documented shapes", async () => {
    const machine = machineWith(
      {
        ...{ command: "x", sandbox: { ports: ["127.0.0.1:8080:80", 3000] }, envFiles: ".env", secrets: "KEY@a.test" },
        egress: { allow: ["a.test", ref("HOST")], maxUpload: ["2kB", "a.test=1kB", `${ref("HOST")}=3`] },
      },
      { ".env": "KEY=value-of-key" },
    );
    const env = { HOST: "hunter2.example.com" };
    const { mounts, network } = JSON.parse((await machine.harness([...PLAN, "--json"], { env })).stdout);
    expect(mounts).toContainEqual({ kind: "bind", source: machine.workspace, target: "/workspace", readOnly: false });
    expect(mounts).toContainEqual({ kind: "hide", target: "/workspace/.env" });
    expect(network.ports).toEqual([
      { hostAddress: "127.0.0.1", hostPort: 8080, sandboxPort: 80, protocol: "tcp" },
      { hostAddress: "127.0.0.1", hostPort: 3000, sandboxPort: 3000, protocol: "tcp" },
    ]);
    expect(network.uploadLimits).toEqual({ total: 2000, perHost: { "a.test": 1000, [ref("HOST")]: 3 } });
    expect((await machine.harness(PLAN, { env })).stdout).toMatch(/Upload caps: +2\.0 kB in all\n +1\.0 kB to a\.test/);
  });

  it("refuses --attach for an agent with a limit, unless another program takes its place", async () => {
    const machine = machineWith({ agent: { prompt: "go", maxTokens: 1000 } });
    const [agent, other] = await Promise.all([
      machine.harness([...PLAN, "--attach"]),
      machine.harness([...PLAN, "--attach", "--entrypoint", "bash"]),
    ]);
    expect(agent).toMatchObject({ code: 125, stderr: expect.stringContaining("spec.agent.maxTokens") });
    expect(other).toMatchObject({ code: 0, stdout: expect.stringMatching(/Command: +bash\n/) });
  });

  it("shows no filled-in value, env file's value, secret or password", async () => {
    const spec = {
      source: { repo: "https://me:hunter2-repo@git.invalid/app" },
      agent: { type: "claude", prompt: `use ${ref("WORD")} and pin${ref("PIN")}`, args: [ref("WORD")] },
      egress: { allow: [ref("HOSTS")], upstreamProxy: "http://me:hunter2-proxy@proxy.invalid:3128" },
      envFiles: ".env",
      env: { INLINE: "hunter2-inline" },
      secrets: "TOKEN@a.example.com",
      payloads: [{ path: "/tmp/key", content: "hunter2-payload" }],
    };
    const machine = machineWith(spec, {
      ".env": "KEY=hunter2-file\nANTHROPIC_BASE_URL=https://hunter2.example.org/v1",
    });
    const env = {
      WORD: "İhunter2'word\"",
      PIN: "9317",
      HOSTS: "HUNTER2.example.com,https://hunter2.example.net/",
      TOKEN: "hunter2-token",
    };
    for (const format of ["text", "json", "yaml"]) {
      const { code, stdout, stderr } = await machine.harness([...PLAN, "-o", format], { env });
      expect(code, stderr).toBe(0);
      expect(stdout + stderr).not.toMatch(/hunter2|9317/i);
      for (const shown of [`use ${ref("WORD")}`, ref("HOSTS"), "TOKEN", "proxy.invalid:3128"])
        expect(stdout).toContain(shown);
    }
  });

  it("leaves what -e gives to a Secret, though the file has variables of its own", async () => {
    const spec = { command: "x", sandbox: { image: "box" }, env: { OPEN: "spelled-out", BOTH: "file" } };
    const machine = machineWith(spec, { ".env": "KEY=hunter2-key\nBOTH=hunter2-both" });
    const env = { HARNESS_POD_IMAGE: "pod" };
    const { stdout, stderr } = await machine.harness(
      [...PLAN, "-o", "kubernetes", "-e", ".env", "--env", "KEY=hunter2-flag"],
      { env },
    );
    expect(stdout, stderr).toContain("spelled-out");
    expect(stdout).toMatch(/^# Create the Secret .*: (KEY, BOTH|BOTH, KEY)$/m);
    expect(stdout).not.toContain("hunter2");
  });

  it.each([
    [{ command: "x", egress: { allow: [ref("V")] } }, `hunter2${"x".repeat(200)}`],
    [{ command: "x", envFiles: [`keys/${ref("V")}.env`] }, "hunter2"],
    [{ command: "x", sandbox: { ports: [`80:${ref("V")}`] } }, "hunter2"],
    [{ command: "x", payloads: [{ path: "/a", file: `x${ref("V")}` }] }, "hunter2"],
  ])("keeps a filled-in value out of the error for %j", async (spec, V) => {
    const machine = machineWith(spec);
    const env = { V, HARNESS_DEBUG: "1" };
    for (const { code, stderr } of await Promise.all([PLAN, APPLY].map((args) => machine.harness(args, { env })))) {
      expect(code).toBe(125);
      expect(stderr).toContain(ref("V"));
      expect(stderr).not.toContain("hunter2");
    }
  });

  it.each([
    [{ command: "x", target: { namespace: "a" } }, "cannot run in a cluster (spec.target)"],
    [{ command: "x", sandbox: { restart: "always" } }, "cannot run in a cluster (spec.sandbox.restart)"],
    [{ command: "x", sandbox: { keep: true, runtime: "bubblewrap" } }, "cannot keep a sandbox"],
    [{ command: "x", agent: { prompt: "y" } }, "an agent or a command, not both"],
    [{ command: "x", payloads: [{ path: "a.txt", content: "" }] }, "would be written to your own files"],
  ])("refuses %j", async (spec, message) => {
    expect(await machineWith(spec).harness(PLAN)).toMatchObject({
      code: 125,
      stderr: expect.stringContaining(message),
    });
  });

  it.each([
    [{ command: "x" }, ["--json"], "--json"],
    [{ command: "x" }, ["-m", "big"], "--model"],
    [{ sandbox: { image: "own" } }, ["--ephemeral"], "--ephemeral"],
  ])("does not make an agent's run of %j for %j", async (spec, flags, name) => {
    expect(await machineWith(spec).harness([...APPLY, ...flags])).toMatchObject({
      code: 125,
      stderr: expect.stringContaining(`${name} is for an agent, and this workflow runs a command`),
    });
  });

  it("refuses a limit on a command's cost in an open run", async () => {
    const { code, stderr } = await machineWith({ sandbox: { image: "own" } }).harness([...APPLY, "--budget", "1"]);
    expect([code, stderr]).toEqual([125, expect.stringContaining("--budget needs a gateway")]);
  });

  it("finds the nearest file without -f, and lets flags beat it", async () => {
    const machine = machineWith({ command: ["a"], egress: { allow: "a.example.com" } });
    expect(await machine.harness(["plan"])).toMatchObject({
      stdout: expect.stringMatching(/egress.allow +from harness.yaml:\d/),
      stderr: expect.stringContaining("not trusted yet"),
    });
    expect((await machine.harness(["plan"], { cwd: machine.home })).stderr).toContain("No workflow file is named");
    expect((await machine.harness([...PLAN, "stray"])).stderr).toContain("belongs to no flag");
    const { stdout } = await machine.harness(["plan", "-f", "-", "--json", "--egress", "b.example.com", "--", "b"], {
      input: machine.read("harness.yaml"),
    });
    expect(JSON.parse(stdout)).toMatchObject({ command: ["b"], network: { rules: ["b.example.com"] } });
    expect(JSON.parse(stdout).mounts[0].source).toBe(machine.workspace);
  });
});

import { once } from "node:events";
import { readdirSync, readFileSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { totalmem } from "node:os";
import { join } from "node:path";
import { PassThrough, Readable, Writable } from "node:stream";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { currentOwner } from "../../../src/host/owner.js";
import { VERSION } from "../../../src/host/package.js";
import { recipesFor } from "../../../src/images/recipes.js";
import { ContainerCli } from "../../../src/runtimes/apple/container-cli.js";
import { runArguments } from "../../../src/runtimes/apple/run-arguments.js";
import { connect, predatesBoot } from "../../../src/runtimes/apple/runtime.js";
import { supportedPlan } from "../../../src/runtimes/apple/supported.js";
import type { Plan, Program } from "../../../src/runtimes/plan.js";
import { scratchFolder, writeFiles } from "../../support/scratch.js";
import { mac } from "./mac.js";

const MAIN: Program = {
  argv: ["true"],
  replacesEntrypoint: false,
  env: {},
  cwd: "/workspace",
  terminal: false,
  stdin: false,
};

const planWith = (changes: Partial<Plan> = {}, main: Partial<Program> = {}): Plan => ({
  runId: "r1",
  runtime: "apple",
  software: { kind: "image", image: "debian:13" },
  user: { uid: 501, gid: 20 },
  mounts: [],
  files: [],
  network: { kind: "open", ports: [], machinePorts: [] },
  main: { ...MAIN, ...main },
  ...changes,
});

describe("the command line of Apple's container", () => {
  const inputs = { image: "debian:13", volumes: [], envFile: "/env", inheritedNames: [] };

  it("has each flag and each value as an argument of its own", () => {
    const ports = [
      { hostPort: 80, sandboxPort: 8080, protocol: "tcp" as const },
      { hostAddress: "::1", hostPort: 53, sandboxPort: 5353, protocol: "udp" as const },
    ];
    const plan = planWith({ network: { kind: "existing", name: "team", ports } }, { terminal: true, stdin: true });
    const volumes = [{ source: "/src", target: "/workspace", readOnly: true }];
    expect(runArguments(supportedPlan(plan), { ...inputs, volumes })).toEqual(
      `run --rm --progress none --name harness-r1 --label harness.run=r1 --cap-drop ALL --user 501:20
       --volume /src:/workspace:ro --init --cap-add NET_RAW --workdir /workspace -i -t
       --memory ${Math.floor(totalmem() / 2 ** 21)}M --env-file /env --network team
       --publish 80:8080/tcp --publish [::1]:53:5353/udp debian:13 true`.split(/\s+/),
    );
  });

  it("replaces the entry point when the program does", () => {
    const plan = supportedPlan(planWith({}, { argv: ["pi", "-p", "two words"], replacesEntrypoint: true }));
    expect(runArguments(plan, inputs).slice(-5)).toEqual(["--entrypoint", "pi", "debian:13", "-p", "two words"]);
  });

  it("carries the limits, with memory rounded down to whole MiB", () => {
    const plan = supportedPlan(planWith({ resources: { memoryBytes: 2 ** 30 + 5, cpus: 2, maxProcesses: 64 } }));
    expect(runArguments(plan, inputs).join(" ")).toContain(" --memory 1024M --cpus 2 --ulimit nproc=64:64 ");
  });

  it("holds no variable's value", async () => {
    const { run, calls } = mac();
    const { output } = await run(planWith({}, { argv: ["env"], env: { KEY: "secret=1 ", PEM: "secret\nlines" } }));
    expect(output).toBe("HOME=/home/harness\nUSER=harness\nKEY=secret=1 \nPEM=secret\nlines\n");
    expect(calls().join("\n")).not.toContain("secret");
  });
});

describe("a sandbox on Apple's container", () => {
  it("pulls for one platform, passes input, output and the exit code, and leaves nothing", async () => {
    const { run, calls, leftovers, context } = mac();
    expect(await run(planWith({}, { argv: ["cat"], stdin: true }), "hello")).toMatchObject({
      code: 3,
      output: "hello",
    });
    expect(calls()).toContainEqual(expect.stringMatching(/^image pull --platform linux\/(amd64|arm64) debian:13$/));
    expect(calls().at(-1)).toBe("delete --force harness-r1");
    expect(context.notices).toEqual(["Pulling debian:13."]);
    expect(leftovers()).toEqual([]);
  });

  it("mounts a private home with the plan's files, a passwd entry, and empty covers", async () => {
    const { open, stages, calls, context } = mac();
    const sandbox = await open(
      planWith({
        files: [{ path: "/home/harness/.codex/config.toml", content: "model" }],
        mounts: [
          { kind: "bind", source: "/skills", target: "/home/harness/.agents/skills", readOnly: true, options: ["z"] },
          { kind: "hide", target: "/workspace/.env", isFolder: false },
        ],
      }),
    );
    await (await sandbox.start("main", { stdout: context.progress, stderr: context.progress })).exited;
    const stage = join(stages, "r1");
    expect(
      calls()
        .at(-1)
        ?.match(/(?<=--volume )\S+/g),
    ).toEqual([
      `${stage}/home:/home/harness`,
      `${stage}/files/etc/passwd:/etc/passwd`,
      "/skills:/home/harness/.agents/skills:ro",
      `${stage}/empty-1:/workspace/.env:ro`,
    ]);
    expect(readdirSync(`${stage}/home`, { recursive: true }).sort()).toEqual([
      ".agents",
      ".codex",
      ".codex/config.toml",
    ]);
    expect(readFileSync(`${stage}/files/etc/passwd`, "utf8")).toMatch(/^harness:x:501:20:/);
    expect([stage, `${stage}/env`].map((path) => statSync(path).mode & 0o777)).toEqual([0o700, 0o600]);
    expect(context.notices).toContainEqual(expect.stringContaining("ignores the option z"));
    await sandbox.close();
  });

  it.for([
    ["signal", 143, "TERM"],
    ["close", 137, "KILL"],
  ] as const)("ends a running program on %s", async ([how, code, signal]) => {
    const { open, calls } = mac();
    const sandbox = await open(planWith({}, { argv: ["wait"] }));
    const stdout = new PassThrough();
    const program = await sandbox.start("main", { stdout, stderr: stdout });
    await once(stdout, "data");
    await (how === "signal" ? program.signal("SIGTERM") : sandbox.close());
    expect(await program.exited).toBe(code);
    await sandbox.close();
    expect(calls().filter((call) => call.startsWith("kill"))).toEqual([`kill --signal ${signal} harness-r1`]);
  });

  it("closes while nobody reads the program's output", async () => {
    const { open, leftovers } = mac();
    const sandbox = await open(planWith({}, { argv: ["flood"] }));
    const stdout = new Writable({ write: () => stdout.emit("stalled") });
    await sandbox.start("main", { stdout, stderr: stdout });
    await once(stdout, "stalled");
    await sandbox.close();
    expect(leftovers()).toEqual([]);
    stdout.destroy();
  });

  it("runs further programs with their own input, folder, variables, exit code and signals", async () => {
    const { open, calls } = mac();
    const sandbox = await open(planWith({}, { argv: ["wait"] }));
    await sandbox.start("main", { stdout: new PassThrough(), stderr: new PassThrough() });
    const cwd = scratchFolder();
    const exec = async (script: string, changes: Partial<Program> = {}) => {
      const io = { stdin: Readable.from(["input"]), stdout: new PassThrough(), stderr: new PassThrough() };
      const env = { PATH: "/usr/bin:/bin", KEY: "secret", PEM: "secret\nlines" };
      return { ...io, ...(await sandbox.exec({ ...MAIN, argv: ["sh", "-c", script], cwd, env, ...changes }, io)) };
    };

    const plain = await exec('pwd; echo "$KEY $PEM"; cat >&2; exit 5', { stdin: true });
    expect(await plain.exited).toBe(5);
    expect([plain.stdout.setEncoding("utf8").read(), plain.stderr.setEncoding("utf8").read()]).toEqual([
      `${cwd}\nsecret secret\nlines\n`,
      "input",
    ]);
    expect(calls().join("\n")).not.toContain("secret");

    // The child holds the output open, so `exited` also shows that SIGKILL reached it.
    const signalled = await exec("trap 'echo hup' HUP; sleep 600 & echo up; while :; do wait; done");
    await once(signalled.stdout, "data");
    await Promise.all([once(signalled.stdout, "data"), signalled.signal("SIGHUP")]);
    await signalled.signal("SIGKILL");
    expect(await signalled.exited).toBe(137);

    const refusal = { code: "unsupported", fix: "container exec -it harness-r1 sh" };
    await expect(exec("true", { terminal: true })).rejects.toMatchObject(refusal);
    await sandbox.close();
    await expect(exec("true")).rejects.toThrow("closed");
  });

  it("says why a further program did not start", async () => {
    const sandbox = await mac({ FAKE_FAILS: "exec" }).open(planWith({}, { argv: ["wait"] }));
    const io = { stdout: new PassThrough(), stderr: new PassThrough() };
    await sandbox.start("main", io);
    await expect(sandbox.exec(MAIN, io)).rejects.toThrow("it went wrong");
    await sandbox.close();
  });

  it("refuses a virtual terminal before it makes anything", async () => {
    const { open, context, calls } = mac();
    Object.assign(context, { virtualTerminal: true });
    const refusal = { code: "unsupported", fix: expect.stringContaining("container exec -it") };
    await expect(open(planWith({}, { terminal: true }))).rejects.toMatchObject(refusal);
    expect(calls()).toEqual(["--version", "system status"]);
  });

  it("gives up on a call that is not answered", async () => {
    const cli = new ContainerCli(mac().context.env);
    const options = { failure: "Cannot look", fix: "", timeoutMs: 100 };
    await expect(cli.call(["run", "wait"], options)).rejects.toThrow("Cannot look: it gave no answer in 0.1 s");
  });

  it("builds an agent's image once", async () => {
    const { run, calls } = mac();
    const plan = planWith({ software: { kind: "agent", agent: "pi", verify: true } });
    await run(plan);
    await run(plan);
    expect(
      calls()
        .join("\n")
        .match(/(?<=^build .*--tag )\S+/gm),
    ).toEqual(recipesFor("pi", {}).map(({ tag }) => tag));
  });

  it("starts a published image from the digest that cosign was asked about", async () => {
    const { run, bin, calls } = mac({ HARNESS_REGISTRY: "r.test/h", HARNESS_COSIGN_IDENTITY: "someone@example.com" });
    writeFileSync(join(bin, "cosign"), '#!/bin/sh\necho "$*" >>"$FAKE_STATE/cosign.log"', { mode: 0o755 });
    await run(planWith({ software: { kind: "agent", agent: "pi", verify: true } }));
    const reference = `r.test/h@sha256:${"a".repeat(64)}`;
    expect(calls()).toContain(`image inspect r.test/h:${VERSION}`);
    expect(readFileSync(join(bin, "cosign.log"), "utf8").match(/\S+$/gm)).toEqual([reference, reference]);
    expect(calls()).toContainEqual(expect.stringContaining(` ${reference} true`));
  });

  it("reminds the user of the Mac's name when it is missing", async () => {
    const { run, context } = mac({ FAKE_DOMAINS: "test" });
    await run(planWith());
    expect(context.notices[0]).toContain(
      "sudo container system dns create host.docker.internal --localhost 203.0.113.113",
    );
  });

  it.for([
    ["--egress", { network: { kind: "gateway" } }],
    ["--egress", { network: { kind: "machine-only" } }],
    ["sessions", { main: undefined }],
    ["a colon", { mounts: [{ kind: "bind", source: "/a:b", target: "/c", readOnly: false }] }],
    ["a dash", { software: { kind: "image", image: "--ssh" } }],
    ["below 200 MiB", { resources: { memoryBytes: 200 * 2 ** 20 - 1 } }],
    ["1.5 CPUs", { resources: { cpus: 1.5 } }],
    ["runs as root", { resources: { maxProcesses: 9 }, user: { uid: 0, gid: 0 } }],
    ['named "A B"', { main: { ...MAIN, env: { "A B": "" } } }],
  ] as [string, Partial<Plan>][])("refuses by name: %s", async ([feature, changes]) => {
    const { open, leftovers } = mac();
    await expect(open(planWith(changes))).rejects.toThrow(feature);
    expect(leftovers()).toEqual([]);
  });

  it("says how to start a stopped service", async () => {
    const failure = { code: "unavailable", fix: "Run `container system start`." };
    // `auto` passes over a runtime that is unavailable when it connects.
    await expect(connect(mac({ FAKE_FAILS: "system status" }).context.env)).rejects.toMatchObject(failure);
  });

  it("asks for version 1.0", async () => {
    const failure = { code: "unavailable", fix: "Install 1.0 or later." };
    await expect(connect(mac({ FAKE_VERSION: "0.12.0" }).context.env)).rejects.toMatchObject(failure);
  });

  it("notices that the Mac's name was made before the last restart", () => {
    const folder = scratchFolder({ "containerization.host.docker.internal": "" });
    expect(predatesBoot(folder)).toBe(false);
    utimesSync(join(folder, "containerization.host.docker.internal"), 0, 0);
    expect(predatesBoot(folder)).toBe(true);
  });

  it("opens no sandbox whose mounts fail the check, or outlast it", async () => {
    const { open, leftovers } = mac({ FAKE_CHECK: "harness: The engine dropped the mount\n" });
    const mounts = [{ kind: "bind", source: scratchFolder(), target: "/workspace", readOnly: false }];
    await expect(open(planWith({ mounts }))).rejects.toThrow(/^The engine dropped the mount$/);
    expect(leftovers()).toEqual([]);

    const { attempt } = ContainerCli.prototype;
    const hurried = vi.spyOn(ContainerCli.prototype, "attempt").mockImplementation(function (args, options) {
      return attempt.call(this, args, args[0] === "run" ? { timeoutMs: 1 } : options);
    });
    onTestFinished(() => hurried.mockRestore());
    await expect(open(planWith({ mounts }))).rejects.toThrow("Cannot check the sandbox's mounts: it gave no answer");
  });

  it("is pruned once its run has died, and not before", async () => {
    const { context, stages, calls, leftovers } = mac();
    writeFiles(stages, {
      "dead/owner.json": JSON.stringify({ ...currentOwner(), boot: "an earlier boot" }),
      "live/owner.json": JSON.stringify(currentOwner()),
    });
    expect(await (await connect(context.env)).prune(() => {})).toEqual([{ kind: "container", name: "harness-dead" }]);
    expect(calls().slice(2)).toEqual(["delete --force harness-dead"]);
    expect(leftovers()).toEqual(["live"]);
  });
});

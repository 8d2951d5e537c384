import { once } from "node:events";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { describe, expect, it } from "vitest";
import { currentOwner } from "../../../src/host/owner.js";
import { VERSION } from "../../../src/host/package.js";
import { recipesFor } from "../../../src/images/recipes.js";
import { runArguments } from "../../../src/runtimes/apple/run-arguments.js";
import { connect } from "../../../src/runtimes/apple/runtime.js";
import { supportedPlan } from "../../../src/runtimes/apple/supported.js";
import type { Plan, Program } from "../../../src/runtimes/plan.js";
import { writeFiles } from "../../support/scratch.js";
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
      `run --rm --init --progress none --name harness-r1 --label harness.run=r1 --cap-drop ALL --cap-add NET_RAW
       --user 501:20 --workdir /workspace -i -t --env-file /env --volume /src:/workspace:ro --network team
       --publish 80:8080/tcp --publish [::1]:53:5353/udp debian:13 true`.split(/\s+/),
    );
  });

  it("replaces the entry point when the program does", () => {
    const plan = supportedPlan(planWith({}, { argv: ["pi", "-p", "two words"], replacesEntrypoint: true }));
    expect(runArguments(plan, inputs).slice(-5)).toEqual(["--entrypoint", "pi", "debian:13", "-p", "two words"]);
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
    ['named "A B"', { main: { ...MAIN, env: { "A B": "" } } }],
  ] as [string, Partial<Plan>][])("refuses by name: %s", async ([feature, changes]) => {
    const { open, leftovers } = mac();
    await expect(open(planWith(changes))).rejects.toThrow(feature);
    expect(leftovers()).toEqual([]);
  });

  it("says how to start a stopped service", async () => {
    const failure = { code: "unavailable", fix: "Run `container system start`." };
    await expect(mac({ FAKE_FAILS: "system status" }).open(planWith())).rejects.toMatchObject(failure);
  });

  it("is pruned once its run has died, and not before", async () => {
    const { context, stages, calls, leftovers } = mac();
    writeFiles(stages, {
      "dead/owner.json": JSON.stringify({ ...currentOwner(), boot: "an earlier boot" }),
      "live/owner.json": JSON.stringify(currentOwner()),
    });
    expect(await (await connect(context.env)).prune(() => {})).toEqual([{ kind: "container", name: "harness-dead" }]);
    expect(calls().slice(1)).toEqual(["delete --force harness-dead"]);
    expect(leftovers()).toEqual(["live"]);
  });
});

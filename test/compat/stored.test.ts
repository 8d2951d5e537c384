import { chmodSync, existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, it } from "vitest";
import { docker, hasImage } from "../support/engine.js";
import { LAB_IMAGE, labFile } from "../support/lab.js";
import { describeInLab, describeUnless, lacksLab, lacksProgram } from "../support/needs.js";
import { outputOf } from "../support/process.js";
import { scratchFolder, writeFiles } from "../support/scratch.js";
import { publishImage } from "./published-image.js";
import { expectReleased, jsonOf, keysOf, library, newMachine, parseLines, valuesOf } from "./release.js";
import { fakePi, filesIn, installSamples, SAMPLE_ROOT, SAMPLES, SIGNER } from "./samples.js";

function returningUser(env: NodeJS.ProcessEnv = {}) {
  const machine = newMachine({ env });
  const cwd = installSamples(machine);
  return {
    machine,
    cwd,
    harness: (...args: string[]) => machine.harness(args, { cwd }),
    /** With the paths that the samples had. */
    json: async (...args: string[]) =>
      JSON.parse(JSON.stringify(await jsonOf(machine, args, cwd)).replaceAll(dirname(machine.home), SAMPLE_ROOT)),
  };
}

/** Sentences for people may be reworded. */
const withoutProse = (facts: string[]) =>
  facts.filter((fact) => !/\.(notices\[\]|message|advice|fix|why|explanation|detail|summary) = /.test(fact));

it("reads a released audit log, and verifies it against its result file", async () => {
  const { machine, cwd, harness, json } = returningUser();
  const { runId, auditHead } = JSON.parse(readFileSync(join(cwd, "result.json"), "utf8"));
  const [list, show, suggest, verify, follow, report] = await Promise.all([
    json("audit", "list"),
    json("audit", "show", "sample"),
    json("audit", "suggest", runId),
    json("audit", "verify", runId, "--head", auditHead),
    harness("audit", "follow", runId, "--json"),
    harness("audit", "report", runId),
  ]);
  const outputs = Object.entries({ list, show, suggest, verify });
  expectReleased("stored-audit-log", [
    ...outputs.flatMap((output) => keysOf(...output)),
    ...withoutProse(outputs.flatMap((output) => valuesOf(...output))),
  ]);
  expect(verify.ok).toBe(true);
  expect(parseLines(follow.stdout)).toMatchObject(machine.auditLog(runId));
  expect(report).toMatchObject({ code: 0, stdout: expect.stringContaining("denied.test") });
  expect(await harness("audit", "verify", runId, "--head", "0".repeat(64))).toMatchObject({ code: 1 });
});

it("gives a released allowlist the same verdicts", async () => {
  const hosts = ["allowed.test", "a.allowed.test:81", "denied.test", "a.b.example.com", "uploads.example.com"];
  const more = ["api-1.example.org", "plain.test:80", "github.com:22", "10.1.2.3:5432", "[2001:db8::1]", "pypi.org"];
  const check = await returningUser().json("check", "--egress", "@allowlist.txt", ...hosts, ...more);
  expectReleased(
    "stored-allowlist",
    withoutProse(check.targets.flatMap((target) => valuesOf(`${target.host}:${target.port} `, target))),
  );
});

describeInLab("what the release stored", () => {
  it("in workflow files, with every key, gives the same plans", async () => {
    const { cwd, json } = returningUser({ ANTHROPIC_API_KEY: "key", HARNESS_CONTAINER_RUNTIME: undefined });
    writeFiles(cwd, { "ca.pem": readFileSync(labFile("ca.pem")), ".env": "ANTHROPIC_API_KEY=key\n" });
    const plans = ["harness", "agent", "command", "cluster", "kept", "budget", "resume"].map(async (name) => {
      const plan = await json("plan", "-f", `${name}.yaml`, ...(name === "resume" ? ["--attach"] : []));
      // An agent's command line follows that agent's own releases.
      const values = valuesOf(name, plan.agent ? { ...plan, command: undefined } : plan);
      return [...keysOf(name, plan), ...withoutProse(values)];
    });
    expect(await json("apply", "-f", "agent.yaml", "--dry-run")).toEqual(await json("plan", "-f", "agent.yaml"));
    expectReleased("stored-workflows", (await Promise.all(plans)).flat());
  });

  it("in an env file gives the same variables", async () => {
    const { stdout } = await returningUser({ V_COPIED: "mine" }).harness("run", "-e", "variables.env", "--", "env");
    expectReleased(
      "stored-env-file",
      stdout.match(/^V_.*/gm).map((line) => JSON.stringify(line)),
    );
  });

  it("as agents' state is mounted where it was", async () => {
    const { machine, cwd, harness, json } = returningUser({ HARNESS_CONTAINER_RUNTIME: "docker" });
    const agent = { name: "shell", args: ["-c", "grep -q kept ~/.config/note"] };
    expect(await library.run({ agent, runtime: "bubblewrap" }, { cwd, env: machine.env })).toMatchObject({
      exitCode: 0,
    });

    const usage = Object.keys(filesIn(machine.home)).find((name) => /conversations\/pi\/[^/]+\.json$/.test(name));
    const resumed = await harness(...fakePi(), "--resume", usage.match(/([^/]+)\.json$/)[1], "-p", "second prompt");
    expect(resumed).toMatchObject({ code: 0, stderr: expect.stringContaining("first prompt\nsecond prompt\n") });

    const mounts = ["pi", "opencode", "hermes", "claude", "codex", "shell"].map(async (name) => {
      const plan = await json("plan", "-f", "interactive.yaml", "--attach", "-a", name);
      return plan.mounts.filter(({ source }) => source).map(({ source, target }) => `${name}: ${source} at ${target}`);
    });
    expectReleased("stored-agent-state", (await Promise.all(mounts)).flat());
  });

  it("as a kept sandbox and its clone is listed, taken up and deleted", async () => {
    const { machine, harness, json } = returningUser({ HARNESS_CONTAINER_RUNTIME: "docker" });
    machine.env.REPOSITORY = join(dirname(machine.home), "project");
    const { container, snapshot } = JSON.parse(readFileSync(join(SAMPLES, "kept-sandbox.json"), "utf8"));
    const labels = ({ labels }) => Object.entries(labels).map(([name, value]) => `--label=${name}=${value}`);
    const clone = join(machine.home, ".local/share/harness/checkouts", container.name);
    await outputOf(["git", "init", "-q", join(clone, "files/workspace/project")]);
    const first = await docker("create", LAB_IMAGE, "true");
    await docker("commit", "--change", labelInstruction(snapshot.labels), first, snapshot.name);
    await docker("rm", first);
    await docker("create", "--name", container.name, ...labels(container), snapshot.name, "true");
    await docker("cp", join(scratchFolder({ note: "in the sandbox\n" }), "note"), `${container.name}:/note`);

    const described = await json("describe", container.name);
    const taken = await harness("apply", "-f", "kept.yaml", "--", "cat", "/note", "README");
    const deleted = await json("delete", container.name);
    expect(taken).toMatchObject({ code: 0, stdout: "in the sandbox\ncloned\nedited\nedited\n" });
    expect([existsSync(clone), await hasImage(snapshot.name)]).toEqual([false, false]);
    expectReleased("stored-kept-sandbox", [
      ...keysOf("describe", described),
      ...valuesOf("describe", [{ ...described[0], createdAt: undefined }]),
      ...valuesOf("delete", deleted),
    ]);
  });
});

function labelInstruction(labels: object): string {
  const pairs = Object.entries(labels).map(([name, value]) => `${name}=${JSON.stringify(value)}`);
  return `LABEL ${pairs.join(" ")}`;
}

describeUnless(lacksLab() ?? lacksProgram("docker-registry"), "a released verification cache", () => {
  it("spares its image a second verification", async () => {
    await using image = await publishImage();
    const { machine, cwd, harness } = returningUser({
      ...SIGNER,
      HARNESS_CONTAINER_RUNTIME: "docker",
      PATH: "/absent",
    });
    expect(await harness("run", "--", "true")).toMatchObject({ code: 125, stderr: expect.stringContaining("cosign") });
    const PATH = scratchFolder({ cosign: "#!/bin/sh\nexit 1\n" });
    chmodSync(join(PATH, "cosign"), 0o755);
    const unsigned = library.run({ agent: { name: "shell", prompt: "true" } }, { cwd, env: { ...machine.env, PATH } });
    await expect(unsigned).rejects.toMatchObject({ code: "verification-failed" });
    // An image gets a new digest each time that it is made.
    const cache = ".cache/harness/cosign-verified.json";
    const text = readFileSync(join(machine.home, cache), "utf8");
    writeFiles(machine.home, { [cache]: text.replace(/[^"]+@sha256:\w+/, image.digest) });
    expect(await harness("run", "--", "true")).toMatchObject({ code: 127 });
  });
});

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { docker } from "../support/engine.js";
import { LAB_IMAGE } from "../support/lab.js";
import { describeInLab } from "../support/needs.js";
import { expectReleased, jsonOf, keysOf, newMachine, PACKAGE, parseLines } from "./release.js";
import { fakePi } from "./samples.js";

it("has every released command and flag", async () => {
  const machine = newMachine();
  async function factsOf(command: string[]): Promise<string[]> {
    const { stdout } = await machine.harness([...command, "--help"]);
    const name = ["harness", ...command].join(" ");
    const flags = [...stdout.matchAll(/^ {2}(?:(-\w), )?(--[\w-]+)(?: ([<[]))?/gm)].flatMap(([, short, long, open]) => {
      const value = { "<": " VALUE", "[": " [VALUE]" }[open] ?? "";
      return [`${name} ${long}${value}`, ...(short ? [`${name} ${short}${value} is ${long}`] : [])];
    });
    const listed = stdout.replace(/^(Arguments|Examples):\n(.+\n)+/gm, "");
    const subcommands = listed.match(/(?<=^ {2}(?:harness )?)(?!help)[a-z]+(?=(?: [<[]\S+)* {2})/gm) ?? [];
    return [name, ...flags, ...(await Promise.all(subcommands.map((word) => factsOf([...command, word])))).flat()];
  }
  expectReleased("commands", await factsOf([]));
  expect(await machine.harness(["-nc", "--version"])).toMatchObject({ code: 0 });
  expect(await machine.harness(["help", "run"])).toMatchObject({ code: 0 });
});

it("has every released key of harness.yaml and of an audit record in its schemas", () => {
  function factsOf(path: string, node): string[] {
    if (typeof node !== "object") return [];
    const choices = [node.enum ?? [], node.const ?? []].flat().map((choice) => `${path} = ${choice}`);
    const branches = [node.anyOf, node.oneOf, node.allOf, node.then, Object.values(node.$defs ?? {})].flat();
    return [
      path,
      ...choices,
      ...Object.entries(node.properties ?? {}).flatMap(([key, inner]) => factsOf(`${path}.${key}`, inner)),
      ...factsOf(`${path}[]`, node.items),
      ...branches.flatMap((branch) => factsOf(path, branch)),
    ];
  }
  const schema = (name: string) => JSON.parse(readFileSync(join(PACKAGE, `schemas/${name}.schema.json`), "utf8"));
  expectReleased("schemas", [...factsOf("workflow", schema("harness")), ...factsOf("record", schema("audit-record"))]);
});

it("prints the released JSON keys, presets and agents", async () => {
  const machine = newMachine();
  const list = "a.test,a.test,.b.test,!c.b.test,10.0.0.0/8:22,preset:npm";
  const targets = ["a.test", "c.b.test", "pypi.org", "10.0.0.1:22", "GET https://d.test/a"];
  const [check, presets, preset, agents] = await Promise.all([
    jsonOf(machine, ["check", "--egress", list, "--allow-request", "GET d.test/a", ...targets]),
    jsonOf(machine, ["presets"]),
    jsonOf(machine, ["presets", "npm"]),
    jsonOf(machine, ["agents"]),
  ]);
  expectReleased("json-without-a-run", [
    ...Object.entries({ check, presets, preset, agents }).flatMap(([name, value]) => keysOf(name, value)),
    ...presets.map(({ name }) => `preset ${name}`),
    ...agents.map(({ name }) => `agent ${name}`),
  ]);
});

describeInLab("a run", () => {
  it("gives the released exit codes", async () => {
    const machine = newMachine({ files: { "not-a-program": "" } });
    const calls = {
      success: ["run", "--", "true"],
      "the program's own": ["run", "--", "sh", "-c", "exit 7"],
      "a refused target": ["check", "--egress", "a.test", "b.test"],
      "a time limit": ["run", "--timeout", "1s", "--", "sleep", "600"],
      "an unknown flag": ["run", "--egres", "none", "--", "true"],
      "a bad list": ["run", "--egress", "*", "--", "true"],
      "a failed set-up": ["run", "--setup", "false", "--", "true"],
      "not executable": ["run", "--", "./not-a-program"],
      "not found": ["run", "--", "no-such-program"],
      SIGKILL: ["run", "--", "sh", "-c", "kill -KILL $$"],
      SIGTERM: ["run", "--", "sh", "-c", "kill -TERM $$"],
    };
    const codes = Object.entries(calls).map(async ([name, args]) => `${(await machine.harness(args)).code} ${name}`);
    expectReleased("exit-codes", await Promise.all(codes));
  });

  it("has the released JSON keys while it lives, and after", async () => {
    // Under a host name of its own, no other test's run takes this one's leftovers away.
    const machine = newMachine({ hostName: "compat" });
    const flags = ["--name", "live", "--egress", "allowed.test", "--allow-request", "GET other.test/a/**"];
    const script = "curl -s https://allowed.test https://denied.test; echo tried; sleep 600";
    await using running = machine.start(["run", ...flags, "--result-file", "result.json", "--", "sh", "-c", script]);
    await running.waitFor("tried");
    for (const change of ["allow", "revoke"]) {
      expect(await machine.harness([change, "live", "github.com"])).toMatchObject({ code: 0 });
    }
    const get = await jsonOf(machine, ["get", "live"]);
    const describe = await jsonOf(machine, ["describe", "live"]);
    const deleted = await jsonOf(machine, ["delete", "live"]);
    await running.done;
    const result = JSON.parse(machine.read("result.json"));
    const records = machine.auditLog();
    const show = await jsonOf(machine, ["audit", "show"]);
    const verify = await jsonOf(machine, ["audit", "verify", "--head", "0".repeat(64)]);
    const { id, owner } = JSON.parse(readFileSync(join(machine.runsFolder, result.runId, "run.json"), "utf8"));
    const labels = [`--label=harness.run=${id}`, `--label=harness.owner=${JSON.stringify(owner)}`];
    await docker("create", "--name", `harness-${id}`, ...labels, LAB_IMAGE, "true");
    machine.env.HARNESS_CONTAINER_RUNTIME = "docker";
    const prune = await jsonOf(machine, ["prune", "--older-than", "0.001s"]);
    expectReleased("json-of-a-run", [
      ...Object.entries({ get, describe, deleted, result, show, verify, prune }).flatMap(([name, value]) =>
        keysOf(name, value),
      ),
      ...records.flatMap((record) => keysOf(`record ${record.type}`, record)),
    ]);
  });

  it("of an agent prints the released events", async () => {
    const machine = newMachine({ runtime: "docker" });
    const events = parseLines((await machine.harness([...fakePi(), "--json", "-p", "task"])).stdout);
    expectReleased(
      "json-events",
      events.flatMap((event) => keysOf(event.type, event)),
    );
  });

  it("by the doctor has the released JSON keys", async () => {
    const report = await jsonOf(newMachine({ env: { DOCKER_HOST: "unix:///absent.sock" } }), ["doctor"]);
    const failing = newMachine({ runtime: "docker", env: { DOCKER_HOST: "unix:///absent.sock" } });
    expectReleased("json-doctor", [
      `exit code of a failed check: ${(await failing.harness(["doctor"])).code}`,
      ...keysOf("doctor", report),
      ...report.protections.map(({ name }) => `protection ${name}`),
    ]);
  });
});

// Engines in a virtual machine. The lab's engine stands in, behind a relay that gives it another kernel and its faults.
import { existsSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { describe, expect, it, onTestFinished } from "vitest";
import { EngineStore } from "../../../src/runtimes/docker/images/engine-store.js";
import { connect } from "../../../src/runtimes/docker/runtime.js";
import { describeInLab } from "../../support/needs.js";
import { outputOf } from "../../support/process.js";
import { scratchFolder } from "../../support/scratch.js";
import { Relay } from "./relay.js";

const same = (text: string) => text;

function desktop({ edit = same, editAnswer = same } = {}) {
  return new Relay({ edit, editAnswer: (text) => editAnswer(text).replace(/(?<="KernelVersion":")\d/, "X") }).machine;
}

describeInLab("an engine of an untested kind", () => {
  it("proves its seal before the first locked run, and only then", async () => {
    const machine = desktop();
    await outputOf(["git", "init"], machine.spawnOptions());
    const lockedRun = () => machine.sandbox(["--egress", "allowed.test"], "echo ran");
    expect(await lockedRun()).toMatchObject({ code: 0, stdout: "ran\n", stderr: expect.stringContaining("Proving") });
    expect(await lockedRun()).toMatchObject({ code: 0, stderr: expect.not.stringContaining("Proving") });
  });

  it("gets no locked run if it confirms a seal that it did not make", async () => {
    const machine = desktop({
      edit: (text) => text.replace("inhibit_ipv4", "unknown_ipv4"),
      editAnswer: (text) => text.replaceAll("unknown_ipv4", "inhibit_ipv4"),
    });
    expect(await machine.sandbox(["--egress", "allowed.test"], "echo ran")).toMatchObject({
      code: 125,
      stdout: "",
      stderr: expect.stringMatching(/does not seal.*got past the gateway: .*TCP to /),
    });
    expect(existsSync(join(machine.home, ".cache/harness/sealed-engines-v1"))).toBe(false);
  });

  it.each([
    ["drops a guard", '"Target":"/workspace/secret"', '"Target":"/elsewhere/secret"', []],
    // A shell would drop this variable, so the check runs in a container of its own.
    ["drops a guard", '"Target":"/workspace/secret"', '"Target":"/elsewhere/secret"', ["--env", "a.b=1"]],
    ["makes a guard writable", 'secret","ReadOnly":true', 'secret","ReadOnly":null', []],
    ["changes the user", '"User":"0:0"', '"User":"7:7"', []],
  ])("starts no program if it %s", async (fault, said, heard, flags) => {
    const machine = desktop({ edit: (text) => text.replace(said, heard) });
    machine.write({ secret: "key" });
    const cause = fault.includes("guard") ? "dropped the mount at /workspace/secret" : "cannot write to /workspace";
    const result = await machine.sandbox(["--hide", "secret", ...flags], "echo ran");
    expect(result).toMatchObject({ code: 125, stdout: "", stderr: expect.stringContaining(cause) });
  });
});

describe("what engines answer", () => {
  it.each([
    ["4.34.2", "6.10.4-linuxkit", true],
    ["4.35.0", "6.10.4-linuxkit", false],
    ["4.34.2", "5.15.1-microsoft-standard-WSL2", false],
  ])("the user is uid 0 on Docker Desktop %s with kernel %s: %s", async (version, KernelVersion, rootless) => {
    const path = join(scratchFolder(), "engine.sock");
    const info = { OperatingSystem: "Docker Desktop", OSType: "linux", KernelVersion };
    const answer = JSON.stringify({ ...info, Platform: { Name: `Docker Desktop ${version} (1)` } });
    const server = createServer((_request, response) => response.setHeader("api-version", "1.47").end(answer));
    onTestFinished(() => void server.close());
    server.listen(path);
    const { facts } = await connect({ HOME: scratchFolder(), DOCKER_HOST: `unix://${path}` });
    expect(facts.rootless).toBe(rootless && process.platform === "linux");
  });

  it("a pull from Docker 29 shows no ticks, and its failure is noticed", async () => {
    const lines = [
      { id: "ab", status: "Downloading", progressDetail: { current: 1, total: 9 } },
      { id: "ab", status: "Pull complete", progressDetail: {} },
      { errorDetail: { message: "no space" } },
    ];
    const pull = async () => new PassThrough().end(lines.map((line) => `${JSON.stringify(line)}\n`).join(""));
    const progress = new PassThrough();
    const engine = { docker: { pull }, config: {}, loss: async () => undefined };
    const store = new EngineStore(engine, { env: {}, progress, signal: new AbortController().signal });
    await expect(store.pull("debian")).rejects.toThrow("Cannot pull debian: no space");
    expect(progress.setEncoding("utf8").read()).toBe("ab: Pull complete\n");
  });
});

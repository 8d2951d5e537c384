import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { Machine } from "../support/machine.js";
import { describeUnless, lacksBubblewrap, lacksProgram } from "../support/needs.js";
import { APPLY, ref, serve, workflow } from "./files.js";

const FLAG = ["--result-file", "result.json"];
const resultOf = (machine: Machine) => JSON.parse(machine.read("result.json"));

describe("--result-file, before a sandbox starts", () => {
  const output = { resultFile: "result.json" };
  it.each<[string, string, string[]]>([
    ["load", "not: [yaml", FLAG],
    ["load", workflow({ output, comand: "x" }), []],
    ["load", workflow({ command: ref("ABSENT"), output }), []],
    ["plan", workflow({ command: "x", egress: { allow: "*" }, output }), []],
    ["preflight", workflow({ command: "x", sandbox: { runtime: "docker" }, output }), []],
    ["prepare", workflow({ command: "x", source: { repo: "absent" }, output }), []],
  ])("names the phase %s (%#)", async (phase, text, flags) => {
    const machine = new Machine({ files: { "harness.yaml": text }, env: { DOCKER_HOST: "unix:///absent.sock" } });
    expect((await machine.harness([...APPLY, ...flags])).code).toBe(125);
    expect(resultOf(machine)).toMatchObject({ status: "failed", phase, exitCode: 125, egress: { allowed: 0 } });
    expect(statSync(join(machine.workspace, "result.json")).mode & 0o777).toBe(0o600);
  });

  it("beats the one that the file names", async () => {
    const machine = new Machine({
      files: { "harness.yaml": workflow({ output: { resultFile: "other.json" }, x: 1 }) },
    });
    await machine.harness([...APPLY, ...FLAG]);
    expect([resultOf(machine).phase, existsSync(join(machine.workspace, "other.json"))]).toEqual(["load", false]);
  });

  it.each(["existing", "link", "dangling", "folder", "absent/result.json"])(
    "starts nothing if it is %s",
    async (path) => {
      const machine = new Machine({ files: { existing: "mine", "folder/file": "" } });
      symlinkSync("existing", join(machine.workspace, "link"));
      symlinkSync("new", join(machine.workspace, "dangling"));
      const { code, stderr } = await machine.sandbox(["--result-file", path], "true");
      expect([code, stderr]).toEqual([125, expect.stringContaining("Cannot create the result file")]);
      expect([machine.read("existing"), existsSync(join(machine.workspace, "new")), machine.runIds()]).toEqual([
        "mine",
        false,
        [],
      ]);
    },
  );
});

describeUnless(lacksBubblewrap(), "--result-file", () => {
  const newMachine = () => new Machine({ runtime: "bubblewrap" });

  it("holds the outcome, the totals and the log's last hash, and nothing else", async () => {
    const machine = newMachine();
    const script =
      "curl -s https://unlisted.test; echo output; (echo forged > result.json || rm result.json) 2>&1; true";
    await machine.sandbox([...FLAG, "--egress", "listed.test"], script);
    const lastLine = readFileSync(join(machine.runsFolder, machine.lastRunId(), "audit.jsonl"), "utf8")
      .split("\n")
      .at(-2);
    const { startedAt, finishedAt, ...result } = resultOf(machine);
    expect(result).toEqual({
      ...{ version: 1, runId: machine.lastRunId(), status: "succeeded", phase: "complete", exitCode: 0 },
      durationMillis: Date.parse(finishedAt) - Date.parse(startedAt),
      egress: { allowed: 0, refused: 1, bytesUp: 0, bytesDown: 0 },
      auditHead: createHash("sha256").update(String(lastLine)).digest("hex"),
    });
  });

  it.each([
    [[], "exit 7", { status: "failed", phase: "complete", exitCode: 7 }],
    [["--setup", "exit 1"], "true", { status: "failed", phase: "prepare", exitCode: 125 }],
    [["--timeout", "200ms"], "exec sleep 100", { status: "timed_out", phase: "execute", exitCode: 124 }],
  ])("after %j and %j says %j", async (flags, script, expected) => {
    const machine = newMachine();
    expect((await machine.sandbox([...FLAG, ...flags], script)).code).toBe(expected.exitCode);
    expect(resultOf(machine)).toMatchObject(expected);
  });

  it.each<[NodeJS.Signals, object]>([
    ["SIGTERM", { status: "cancelled", phase: "execute", exitCode: 143 }],
    ["SIGKILL", { status: "failed", phase: "execute", exitCode: 125 }],
  ])("exists from the start, and after %s says %j", async (signal, expected) => {
    const machine = newMachine();
    await using running = machine.start(["run", ...FLAG, "--", "sh", "-c", "echo up; exec sleep 100"]);
    await running.waitFor(/^up/);
    expect(resultOf(machine).status).toBe("failed");
    await running.stop(signal);
    expect(resultOf(machine)).toMatchObject(expected);
  });
});

describeUnless(lacksProgram("git"), "--result-file, with a source", () => {
  it("a clone ends with the run when its server hangs", async () => {
    let reached = false;
    const host = await serve(() => {
      reached = true;
    });
    const spec = { source: { repo: `http://${host}/app` }, command: "true", output: { resultFile: "result.json" } };
    const machine = new Machine({ files: { "harness.yaml": workflow(spec) } });
    await using running = machine.start(APPLY);
    await expect.poll(() => reached).toBe(true);
    expect((await running.stop("SIGTERM")).code).toBe(143);
    expect(JSON.parse(machine.read("result.json"))).toMatchObject({ status: "cancelled", phase: "prepare" });
    expect(readdirSync(join(machine.home, ".local/share/harness/checkouts"))).toEqual([]);
  });
});

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { parse } from "yaml";
import { condaProgram, lacksCondaProgram } from "./lab/conda.js";
import { CHECKOUT } from "./support/lab.js";
import { Machine } from "./support/machine.js";
import { describeOnOneRuntime, describeUnless } from "./support/needs.js";
import { run } from "./support/process.js";
import { newMarker, originsReceived } from "./support/received.js";
import { scratchFolder } from "./support/scratch.js";

const ACTION = readFileSync(join(CHECKOUT, "action.yml"), "utf8");

/** Runs the steps of action.yml as a runner does. */
async function runAction(machine: Machine, given, env = {}) {
  const { inputs, runs } = parse(ACTION);
  const fill = (text) =>
    text.replace(/\$\{\{ (?:inputs\.(\S+)|github\.action_path) \}\}/g, (_, name) =>
      name ? (given[name] ?? inputs[name].default ?? "") : CHECKOUT,
    );
  const temp = scratchFolder({ output: "", summary: "" });
  const files = { GITHUB_OUTPUT: join(temp, "output"), GITHUB_STEP_SUMMARY: join(temp, "summary") };
  let result: Awaited<ReturnType<typeof run>>;
  for (const step of runs.steps) {
    const own = Object.fromEntries(Object.entries(step.env ?? {}).map(([name, value]) => [name, fill(value)]));
    const cwd = fill(step["working-directory"]).replace(/^\.$/, machine.workspace);
    const options = { cwd, env: { ...env, ...own, ...files, RUNNER_TEMP: temp, GITHUB_ACTION_PATH: CHECKOUT } };
    result = await run(
      ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step.run],
      machine.spawnOptions(options),
    );
  }
  const lines = readFileSync(files.GITHUB_OUTPUT, "utf8").split("\n").filter(Boolean);
  const outputs = Object.fromEntries(lines.map((line) => line.split("=")));
  return { ...result, outputs, summary: readFileSync(files.GITHUB_STEP_SUMMARY, "utf8") };
}

describeUnless(lacksCondaProgram("actionlint"), "the GitHub Action", () => {
  it("passes actionlint in the manual's example, which a mistyped input would not", async () => {
    const [, example] = /```yaml\n(.*?)```/s.exec(readFileSync(join(CHECKOUT, "docs/github-action.md"), "utf8"));
    const lint = async (text) => {
      const workflow = text.replace("OWNER/harness@COMMIT", "./");
      const cwd = scratchFolder({ ".git/HEAD": "", "action.yml": ACTION, ".github/workflows/test.yml": workflow });
      return run([await condaProgram("actionlint", "1")], { cwd });
    };
    expect(await lint(example)).toEqual({ code: 0, stdout: "", stderr: "" });
    expect((await lint(example.replace("egress:", "egres:"))).stdout).toContain('input "egres" is not defined');
  });
});

describeOnOneRuntime("the GitHub Action", (runtime) => {
  it("runs a locked step with only the named variables, and writes the summary and outputs", async () => {
    const [machine, marker] = [new Machine({ runtime }), newMarker()];
    const script = `echo "$LEVEL $NOTE [$TOKEN$GITHUB_OUTPUT]"; echo ::set-output name=a::b >&2
      curl -s https://denied.test/${marker} || true
      curl -s -x "$HTTPS_PROXY" -X CONNECT --request-target '<b>|[x](y)' http://allowed.test >/dev/null || true
      curl -s https://allowed.test/${marker}; exit 3`;
    const inputs = {
      run: script,
      egress: "# ours\nallowed.test\r\n",
      env: "LEVEL",
      flags: " --env NOTE=$(two) words \n",
    };
    const { code, stdout, outputs, summary } = await runAction(machine, inputs, { LEVEL: "1", TOKEN: "secret" });

    expect(code, stdout).toBe(3);
    expect(stdout).toMatch(/^::stop-commands::(\S+)\n.*::set-output.*\n::\1::\n$/s);
    expect(stdout).toContain("1 $(two) words []\n");
    expect(originsReceived(marker).map(({ host }) => host)).toEqual(["allowed.test"]);
    expect(outputs).toMatchObject({ "exit-code": "3", refused: "2" });
    expect(
      (await machine.harness(["audit", "verify", outputs["audit-log"], "--head", outputs["audit-hash"]])).code,
    ).toBe(0);
    expect(summary).toContain("### harness: 1 allowed, 2 refused");
    expect(summary).toContain(
      "| <code>denied.test&#58;443</code> | 1 | <code>not-listed</code> | <code>denied.test</code> |",
    );
    expect(summary).toMatch(/\| <code>allowed.test&#58;443<\/code> \| 1 \| \d+ \| \d+ \|/);
    expect(summary).toContain("<code>&#60;b&#62;&#124;&#91;x&#93;");
  });

  it("is locked without a list, and says when the step did not start", async () => {
    const { code, stdout, outputs, summary } = await runAction(new Machine({ runtime }), {
      run: "true",
      flags: "--network host",
    });
    expect(stdout).toContain("a locked sandbox has no network but its own");
    expect([code, outputs["exit-code"], outputs["audit-log"]]).toEqual([125, "125", ""]);
    expect(summary).toContain("did not start");
  });
});

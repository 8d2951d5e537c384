import { PassThrough } from "node:stream";
import { expect, it } from "vitest";
import { applyWorkflow } from "../../../dist/index.js";
import { Machine } from "../../support/machine.js";
import { fullDisk, slowSink } from "../../support/sinks.js";
import { workflow } from "../../workflow/files.js";
import { fakeKubectl } from "./fake-kubectl.js";

const containerStatuses = ["files", "sandbox", "keeper"].map((name) => ({ name, state: { running: {} } }));
const POD = JSON.stringify({ metadata: { name: "pod" }, status: { phase: "Running", containerStatuses } });

/** A cluster whose pod runs `program`. */
function runInCluster(program: string, streams) {
  const { env } = fakeKubectl(`case "$*" in
    *"config view"*) echo {} ;;
    version*) echo '{"serverVersion": {"major": "1", "minor": "30"}}' ;;
    *"get pods"*) echo '${POD}'; sleep 600 ;;
    attach*=sandbox*) read -r mark; echo; (${program}); code=$?
      printf %s%03d "$mark" $code; printf %s%03d "$mark" $code >&2; sleep 600 ;;
    exec*=gateway*) echo '{"seq": 0}' ;;
    exec*=keeper*) read -r mark; tar -c -T /dev/null; printf %s000 "$mark" ;;
    *) cat >/dev/null ;;
  esac`);
  const spec = {
    command: "true",
    sandbox: { runtime: "kubernetes", image: "any" },
    egress: { allow: ["allowed.test"] },
  };
  const machine = new Machine({
    files: { "harness.yaml": workflow(spec) },
    env: { ...env, HARNESS_POD_IMAGE: "pod" },
  });
  return applyWorkflow("harness.yaml", { cwd: machine.workspace, env: machine.env, ...streams });
}

it("ends the program's input when stdin is destroyed", async () => {
  const stdin = new PassThrough();
  const stdout = new PassThrough().on("data", () => stdin.destroy());
  expect(await runInCluster("echo up; cat; exit 3", { stdin, stdout })).toMatchObject({ exitCode: 3 });
});

it("drops what the program writes to a stderr that is destroyed already", async () => {
  const stderr = new PassThrough().destroy();
  expect(await runInCluster("head -c 5000000 /dev/zero >&2; exit 3", { stderr })).toMatchObject({ exitCode: 3 });
});

it("fails when the connection is lost with stdout complete, but not stderr", async () => {
  const cutOff = 'printf %s000 "$mark"; printf half >&2; kill $$';
  await expect(runInCluster(cutOff, {})).rejects.toThrow("The connection to the sandbox was lost.");
});

it("drops what the program writes to a stderr that has failed", async () => {
  const stderr = fullDisk();
  await new Promise((resolve) => stderr.write("x", resolve));
  expect(await runInCluster("head -c 5000000 /dev/zero >&2; exit 3", { stderr })).toMatchObject({ exitCode: 3 });
});

it("settles once the caller has taken all output", async () => {
  const [stdout, stderr] = [slowSink(), slowSink()];
  await runInCluster("echo out; echo err >&2", { stdout, stderr });
  expect([stdout.taken, stderr.taken]).toEqual(["out\n", "err\n"]);
});

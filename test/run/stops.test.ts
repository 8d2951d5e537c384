// However a run ends, it says so once, and lets its process go.
import { once } from "node:events";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { run } from "../../dist/index.js";
import { Machine } from "../support/machine.js";

it("obeys a signal while the engine does not answer", async () => {
  const machine = new Machine({ runtime: "docker" });
  const path = join(machine.home, "mute.sock");
  const engine = createServer().listen(path);
  onTestFinished(() => void engine.close());
  const cli = machine.start(["run", "--result-file", "result.json", "--", "true"], {
    env: { DOCKER_HOST: `unix://${path}` },
  });
  await once(engine, "connection");
  expect(await cli.stop("SIGINT")).toMatchObject({ code: 130, stderr: "" });
  expect(JSON.parse(machine.read("result.json"))).toMatchObject({ status: "cancelled", phase: "preflight" });
});

it.for([
  [{ command: ["true"] }, { egress: ["a.test"] }, /second argument has no option "egress"/],
  [{ volumes: [{ source: ".", target: "/data", readonly: true }] }, {}, /volume has no option "readonly"/],
  [{ volumes: [{ target: "/data" }] }, {}, /"source" must be a string/],
  [{ agent: { prompt: "hi", budget: 1 } }, {}, /agent has no option "budget"/],
  [{ egress: [443] }, {}, /"egress" must be a list of strings/],
  [{ resultFile: 1 }, {}, /"resultFile" must be a string/],
  [{ file: "file/below" }, {}, /a part of the path is not a folder/],
  [undefined, {}, /must be described by an object/],
])("rejects run(%j, %j) with a HarnessError", async ([spec, options, message]) => {
  const { workspace: cwd, env } = new Machine({ runtime: "docker", files: { file: "" } });
  const error = await run(spec, { cwd, env, ...options }).catch((thrown) => thrown);
  expect(error).toMatchObject({ code: "invalid-input", message: expect.stringMatching(message) });
});

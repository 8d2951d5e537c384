import { PassThrough } from "node:stream";
import { expect, it } from "vitest";
import { fullDisk, slowSink } from "../../support/sinks.js";
import { runInCluster } from "./fake-cluster.js";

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

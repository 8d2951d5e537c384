import { chmodSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { expect, it } from "vitest";
import { run } from "../../../dist/index.js";
import { Machine } from "../../support/machine.js";
import { scratchFolder } from "../../support/scratch.js";
import { fullDisk, slowSink } from "../../support/sinks.js";

/** A `container` whose `run` is `script`. */
function runOnMac(script: string, streams) {
  const bin = scratchFolder({ container: `#!/bin/sh\nif test "$1" = run; then ${script}; fi\n` });
  chmodSync(join(bin, "container"), 0o755);
  const { workspace: cwd, env } = new Machine({ env: { PATH: `${bin}:/usr/bin:/bin` } });
  return run({ runtime: "apple", image: "debian:13", command: ["true"] }, { cwd, env, ...streams });
}

it("ends the program's input when stdin is destroyed", async () => {
  const stdin = new PassThrough();
  const stdout = new PassThrough().on("data", () => stdin.destroy());
  expect(await runOnMac("echo up; cat; exit 3", { stdin, stdout })).toMatchObject({ exitCode: 3 });
});

it("drops what the program writes to a stderr that is destroyed", async () => {
  const stderr = new PassThrough().on("data", () => stderr.destroy());
  expect(await runOnMac("head -c 5000000 /dev/zero >&2; exit 3", { stderr })).toMatchObject({ exitCode: 3 });
});

it("drops what the program writes to a stderr that has failed", async () => {
  const stderr = fullDisk();
  await new Promise((resolve) => stderr.write("x", resolve));
  expect(await runOnMac("head -c 5000000 /dev/zero >&2; exit 3", { stderr })).toMatchObject({ exitCode: 3 });
});

it("settles once the caller has taken all output", async () => {
  const [stdout, stderr] = [slowSink(), slowSink()];
  await runOnMac("echo out; echo err >&2", { stdout, stderr });
  expect([stdout.taken, stderr.taken]).toEqual(["out\n", "err\n"]);
});

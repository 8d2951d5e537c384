import { expect, it } from "vitest";
import { Machine } from "../../support/machine.js";
import { mac } from "./mac.js";

it("runs from the CLI, which refuses --egress", async () => {
  const { context, calls } = mac();
  const { PATH, FAKE_STATE } = context.env as NodeJS.ProcessEnv;
  const machine = new Machine({
    files: { ".env": "KEY=secret" },
    env: { PATH, FAKE_STATE, HARNESS_CONTAINER_RUNTIME: "apple" },
  });
  const open = await machine.harness(["run", "-e", ".env", "--", "env"]);
  expect(open).toMatchObject({ code: 0, stdout: expect.stringContaining("KEY=secret") });
  const locked = await machine.harness(["run", "--egress", "allowed.test", "--", "env"]);
  expect(locked).toMatchObject({ code: 125, stderr: expect.stringContaining("--egress") });
  expect(calls().filter((call) => call.startsWith("run "))).toEqual([
    expect.stringMatching(new RegExp(`-check .*${machine.workspace}:/workspace .*writable:/workspace`, "s")),
    expect.stringContaining(`${machine.workspace}:/workspace`),
  ]);
});

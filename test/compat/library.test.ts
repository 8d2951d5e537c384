import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { CHECKOUT } from "../support/lab.js";
import { describeInLab } from "../support/needs.js";
import { outputOf, run } from "../support/process.js";
import { scratchFolder } from "../support/scratch.js";
import * as program from "./program.js";
import { expectReleased, keysOf, library, newMachine, PACKAGE } from "./release.js";

const WORKFLOW = "{ apiVersion: harness/v1, kind: Harness, metadata: { name: one }, spec: { command: [env] } }";

/** Those of its class too. */
function membersOf(name: string, handle: object): string[] {
  const keys = [handle, Object.getPrototypeOf(handle)].flatMap((each) => Reflect.ownKeys(each));
  const isPublic = (key: string | symbol) => key === Symbol.asyncDispose || /^(?!constructor)[a-z]/.test(String(key));
  return keys.filter(isPublic).map((key) => `${name}.${String(key).replace(/^Symbol.*/, "asyncDispose")}`);
}

it("has the released exports and entry points", () => {
  const { bin, exports } = JSON.parse(readFileSync(join(PACKAGE, "package.json"), "utf8"));
  expectReleased("exports", [
    ...Object.entries(library).map(([name, value]) => `${name}: ${typeof value}`),
    ...Object.keys(bin).map((name) => `bin ${name}`),
    ...Object.keys(exports).map((path) => `entry ${path}`),
    // A kept session is found again by this name.
    `name of ticket/1842: ${new library.Sandboxes().nameOf("ticket/1842")}`,
  ]);
});

it("compiles a program written against the released types", async () => {
  // A build may leave the declarations out, so they are made here.
  const folder = scratchFolder({ "program.mts": readFileSync(join(import.meta.dirname, "program.ts")) });
  const tsc = join(CHECKOUT, "node_modules/.bin/tsc");
  await outputOf([tsc, "-p", PACKAGE, "--emitDeclarationOnly", "--noCheck", "--outDir", join(folder, "dist/types")]);
  await outputOf(["cp", join(PACKAGE, "package.json"), folder]);
  const types = ["--types", "node", "--typeRoots", join(CHECKOUT, "node_modules/@types"), "--skipLibCheck"];
  const strict = ["--noEmit", "--strict", "--module", "nodenext", "--target", "esnext"];
  expect(await run([tsc, ...strict, ...types, "program.mts"], { cwd: folder })).toMatchObject({ code: 0, stdout: "" });
});

it("takes every released key of a spec", async () => {
  const { workspace: cwd, env } = newMachine({ files: { file: "", "ca.pem": "", "harness.yaml": WORKFLOW } });
  // Keys are checked before any file is read, so a call that fails on this file has had all its keys accepted.
  const envFiles = ["absent.env"];
  for (const spec of program.runSpecs) {
    await expect(library.run({ ...spec, envFiles }, { cwd, env })).rejects.toThrow("absent.env");
  }
  const overrides = { ...program.clusterSpec, envFiles };
  await expect(library.applyWorkflow("harness.yaml", { cwd, env, overrides })).rejects.toThrow("absent.env");
  for (const spec of program.sandboxesSpecs) expect(() => new library.Sandboxes(spec)).not.toThrow();
  await expect(library.run({ envFiles, unknown: 1 }, { cwd, env })).rejects.toThrow('"unknown"');
});

describeInLab("the library", () => {
  it("takes every released option, and gives the released handles and results", async () => {
    const { workspace, env } = newMachine({ files: { "harness.yaml": WORKFLOW } });
    const started = library.startRun(program.runSpecs[0], program.runOptions(workspace, env));
    const result = await started.result;
    const applied = await library.applyWorkflow("harness.yaml", program.workflowOptions(workspace, env));
    await using sandboxes = new library.Sandboxes(program.sandboxesSpecs[0], program.sandboxesOptions(workspace, env));
    const session = await sandboxes.open("id");
    const executed = await session.exec('test "$A $EXTRA $PWD" = "1 /extra /tmp"', program.execOptions());
    expect([result, applied, executed]).toMatchObject([{ exitCode: 0 }, { exitCode: 0 }, { exitCode: 0 }]);
    expectReleased("handles", [
      ...Object.entries({ Run: started, Sandboxes: sandboxes, Session: session }).flatMap((each) => membersOf(...each)),
      ...["on", "off"].map((name) => `Session.${name}: ${typeof session[name]}`),
      ...keysOf("RunResult", result),
      ...keysOf("ExecResult", executed),
    ]);
  });

  it("rejects with the released error codes", async () => {
    const { workspace: cwd, env } = newMachine({ env: { DOCKER_HOST: "unix:///absent.sock" } });
    const run = (spec: object) => library.run({ command: ["true"], ...spec }, { cwd, env });
    const calls = {
      "a bad list": () => run({ egress: ["*"] }),
      "a kept sandbox on bubblewrap": () => run({ keepAs: "kept" }),
      "no engine": () => run({ runtime: "docker" }),
      "an unknown conversation": () =>
        run({ command: undefined, env: { OPENAI_API_KEY: "k" }, agent: { prompt: "go", model: "m", resume: "none" } }),
      "a log on a full disk": () => run({ auditLog: "/dev/full" }),
      "a failed set-up": () => run({ setup: "false" }),
    };
    const codes = Object.entries(calls).map(async ([name, call]) => {
      const error = await call().catch((error: unknown) => error);
      expect(error).toBeInstanceOf(library.HarnessError);
      return `${error.name} ${error.code}: ${name}`;
    });
    expectReleased("error-codes", await Promise.all(codes));
  });
});

// Drives the runtime with a plan of the test's own, for what no command line can ask.
import { randomBytes } from "node:crypto";
import { PassThrough, Readable } from "node:stream";
import { findEndpoint } from "../../../src/runtimes/docker/engine/endpoint.js";
import { Engine } from "../../../src/runtimes/docker/engine/engine.js";
import { ping, readTraits } from "../../../src/runtimes/docker/engine/handshake.js";
import { LABEL } from "../../../src/runtimes/docker/labels.js";
import { prune } from "../../../src/runtimes/docker/remove.js";
import { connect } from "../../../src/runtimes/docker/runtime.js";
import type { Plan, Program } from "../../../src/runtimes/plan.js";
import type { ProgramIo, RunContext, RunningProgram } from "../../../src/runtimes/runtime.js";
import { LAB_IMAGE } from "../../support/lab.js";
import { Machine } from "../../support/machine.js";

export const shell = (script: string, more: Partial<Program> = {}): Program => ({
  argv: ["sh", "-c", script],
  replacesEntrypoint: true,
  env: {},
  cwd: "/workspace",
  terminal: false,
  stdin: false,
  ...more,
});

export const newId = () => randomBytes(6).toString("hex");

export async function openSandbox(more: Partial<Plan> = {}, context: Partial<RunContext> = {}) {
  const { env } = { ...new Machine({ runtime: "docker" }), ...context };
  const plan: Plan = {
    runId: newId(),
    runtime: "docker",
    software: { kind: "image", image: LAB_IMAGE },
    user: { uid: 1234, gid: 1234 },
    mounts: [],
    files: [],
    network: { kind: "existing", name: "none", ports: [] },
    ...more,
  };
  const runtime = await connect(env);
  const supervisor = { record: async () => {}, ask: async () => false, dialMachine: () => Promise.reject(new Error()) };
  const sandbox = await runtime.open(plan, {
    env,
    supervisor,
    notify() {},
    progress: new PassThrough().resume(),
    signal: new AbortController().signal,
    ...context,
  });
  return {
    runtime,
    sandbox,
    runId: plan.runId,
    start: (stage: "setup" | "main") => collect((io) => sandbox.start(stage, io)),
    exec: (program: Program, input?: string) => collect((io) => sandbox.exec(program, io), input),
    [Symbol.asyncDispose]: () => sandbox.close(),
  };
}

/** Starts a program on plain streams that stand for a terminal, as a detached run does. `resume` is the user's `fg`. */
export async function onTerminal(start: (io: ProgramIo) => Promise<RunningProgram>) {
  const stdin = new PassThrough();
  const stdout = Object.assign(new PassThrough(), { rows: 31, columns: 97 });
  const terminal = { text: "", suspensions: 0, resume() {}, stdout, type: (keys: string) => stdin.write(keys) };
  stdout.on("data", (bytes) => (terminal.text += bytes));
  const onSuspend = () =>
    new Promise<void>((resolve) => {
      terminal.suspensions++;
      terminal.resume = resolve;
    });
  return Object.assign(terminal, await start({ stdin, stdout, stderr: stdout, onSuspend }));
}

/** Prunes as if this run were dead, and no other: those of other tests may be dying meanwhile. */
export async function pruneRun(runId: string, hasDied = () => true) {
  const endpoint = findEndpoint(new Machine().env, {});
  const engine = new Engine(endpoint, await readTraits(endpoint, await ping(endpoint)), {});
  return prune(engine, (labels) => labels?.[LABEL.run] === runId && hasDied());
}

/** A promise of the result, which also shows the program and its output so far. */
function collect(start: (io: ProgramIo) => Promise<RunningProgram>, input = "") {
  const output = { stdout: "", stderr: "" };
  const sink = (name: keyof typeof output) =>
    new PassThrough().on("data", (bytes) => {
      output[name] += bytes;
    });
  const program = start({ stdin: Readable.from([input]), stdout: sink("stdout"), stderr: sink("stderr") });
  const result = program.then(async ({ exited }) => ({ code: await exited, ...output }));
  return Object.assign(result, { program, output });
}

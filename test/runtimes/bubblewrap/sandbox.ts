// Opens a sandbox straight from the runtime, with no run around it.
import { PassThrough } from "node:stream";
import { connect } from "../../../src/runtimes/bubblewrap/runtime.js";
import type { Plan, Program } from "../../../src/runtimes/plan.js";
import type { RunContext, Sandbox } from "../../../src/runtimes/runtime.js";

export async function open(changes: Partial<Plan> = {}, signal = new AbortController().signal): Promise<Sandbox> {
  const policy = { mode: "enforce", rules: [], requestRules: [], pool: [], machineAddresses: [] };
  const plan = {
    runId: "test",
    runtime: "bubblewrap",
    software: { kind: "agent", agent: "shell", verify: true },
    user: { uid: process.getuid() || 4242, gid: process.getgid() || 4242 },
    mounts: [],
    files: [],
    network: { kind: "gateway", gateway: { policy, secrets: [] }, ports: [] },
    ...changes,
  };
  const context = { env: {}, signal, supervisor: { record: async () => {} } };
  return (await connect({})).open(plan as Plan, context as RunContext);
}

export const shell = (script: string, changes: Partial<Program> = {}): Program => ({
  ...{ argv: ["sh", "-c", script], replacesEntrypoint: true, env: {}, cwd: "/workspace", terminal: false, stdin: true },
  ...changes,
});

/** Plain streams that stand in for a terminal, as a detached run's do. `text` is all the output so far. */
export function streams(onSuspend?: () => Promise<void>) {
  const stdout = Object.assign(new PassThrough(), { rows: 30, columns: 100 });
  const io = { stdin: new PassThrough(), stdout, stderr: stdout, onSuspend, text: "" };
  stdout.on("data", (chunk) => {
    io.text += chunk;
  });
  return io;
}

/** All that a further command prints. */
export async function printed(sandbox: Sandbox, script: string, changes: Partial<Program> = {}): Promise<string> {
  const io = streams();
  await (await sandbox.exec(shell(script, changes), io)).exited;
  return io.text.replaceAll("\r", "").trim();
}

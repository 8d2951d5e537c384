// The built-in agent: how soon its first model request leaves, and what a tool call adds.
import { setTimeout as sleep } from "node:timers/promises";
import versions from "../../images/versions.json" with { type: "json" };
import { startModel } from "../../test/lab/model.mjs";
import { machineWith } from "../../test/real-agents/machines.js";
import type { Machine } from "../../test/support/machine.js";
import type { RuntimeName } from "../../test/support/needs.js";
import { outputOf } from "../../test/support/process.js";
import { compare, type Effort, median, verdict } from "../compare.js";
import { printTable } from "../table.js";
import { newMachine } from "./startup.js";

const RUNTIMES = ["bubblewrap", "docker"] as const;
const BUILTIN = ["-a", "builtin", "--tools", "run"];
/** Less than any real model takes to answer. */
const MODEL_MS = 200;

interface Call {
  label: string;
  tool: string;
  input: object;
  /** The model answers without its usual delay. */
  atOnce?: true;
  /** It is shown, but has no target. */
  isReference?: true;
}

const CALLS: Call[] = [
  { label: "no tool: the stream, the log and the next request", tool: "absent", input: {}, isReference: true },
  { label: "read", tool: "read", input: { path: "a.txt" } },
  { label: "search", tool: "search", input: { pattern: "text" } },
  { label: "write", tool: "write", input: { path: "b.txt", content: "text" } },
  { label: "edit", tool: "edit", input: { path: "a.txt", old: "text", new: "text" } },
  { label: "run", tool: "run", input: { command: "true" } },
  { label: "run, straight after a run", tool: "run", input: { command: "true" }, atOnce: true, isReference: true },
];

function runAgainst(port: number, machine: Machine, args: string[]): Promise<string> {
  const local = ["--model-url", `localhost:${port}`, "--egress", "allowed.test", "-p", "Go."];
  return outputOf([...machine.cli, ...args, ...local], machine.spawnOptions());
}

/** Each agent keeps one home, so the round that is dropped pays for its installation and its first start. */
async function firstRequestOf(agent: string, runtime: RuntimeName): Promise<() => Promise<number>> {
  const env = { NODE_EXTRA_CA_CERTS: undefined };
  const machine = await machineWith(agent === "builtin" ? "shell" : agent, runtime, { env });
  return async () => {
    const times: number[] = [];
    using model = await startModel({ script: () => times.push(performance.now()) && { text: "Done." } });
    const started = performance.now();
    await runAgainst(model.port, machine, agent === "builtin" ? BUILTIN : ["-a", agent]);
    // The engine removes a run's containers in the background.
    if (runtime === "docker") await sleep(1500);
    return (times[0] as number) - started;
  };
}

async function firstRequest(runtime: RuntimeName, { rounds, scale }: Effort): Promise<void> {
  const pinned = Object.keys(versions.images).filter((name) => name !== "shell" && !name.endsWith("-acp"));
  const others = process.env.BENCH_AGENTS?.split(",").filter(Boolean) ?? (scale < 1 ? ["pi"] : pinned);
  const contenders: Record<string, () => Promise<number>> = {};
  for (const agent of ["builtin", ...others]) contenders[agent] = await firstRequestOf(agent, runtime);
  const ratios = others.map((to) => ({ of: "builtin", to, atMost: 1 }));
  const title = `From the command to the first model request, on ${runtime} (ms)`;
  await compare({ title, contenders, ratios }, Math.ceil(rounds / 3));
}

/** Times each call at the model's server: from the start of the answer that holds it to the request with its result. */
async function toolCalls(runtime: RuntimeName, { rounds }: Effort): Promise<string[][]> {
  const steps = Array.from({ length: rounds + 1 }, () => CALLS).flat();
  const [asked, answered]: [number[], number[]] = [[], []];
  const script = async (): Promise<object> => {
    const step = steps[asked.push(performance.now()) - 1];
    if (!step?.atOnce) await sleep(MODEL_MS);
    answered.push(performance.now());
    return step ? { tool: step.tool, json: JSON.stringify(step.input) } : { text: "Done." };
  };
  using model = await startModel({ script });
  const machine = newMachine(runtime);
  machine.write({ "a.txt": "text\n" });
  await runAgainst(model.port, machine, BUILTIN);
  const results: { role: string; content: string }[] = model.requests.at(-1).body.messages;
  const failure = results.find(({ role, content }) => role === "tool" && !/text|Wrote|no output|no tool/.test(content));
  if (failure) throw new Error(`a tool call failed: ${failure.content}`);

  return CALLS.map((call) => {
    const [first, ...times] = steps.flatMap((step, at) =>
      step === call ? (asked[at + 1] as number) - (answered[at] as number) : [],
    );
    const [ms, spread] = [median(times), `${Math.min(...times).toFixed(1)} to ${Math.max(...times).toFixed(1)}`];
    const target = runtime === "bubblewrap" && !call.isReference ? verdict(ms, { atMost: 20 }) : "";
    return [call.label, ms.toFixed(1), spread, (first as number).toFixed(1), target];
  });
}

export async function builtin(effort: Effort): Promise<void> {
  for (const runtime of RUNTIMES) {
    await firstRequest(runtime, effort);
    const title = `From the model's answer to its next request, on ${runtime}, when it answers in ${MODEL_MS} ms (ms)`;
    printTable(title, ["", "Median", "Spread", "First call", "Target"], await toolCalls(runtime, effort));
  }
}

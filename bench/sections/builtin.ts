// The built-in agent: how soon its first model request leaves, and what a tool call adds.
import versions from "../../images/versions.json" with { type: "json" };
import { startModel } from "../../test/lab/model.mjs";
import { loadStockImage } from "../../test/lab/stock-images.js";
import type { RuntimeName } from "../../test/support/needs.js";
import { outputOf } from "../../test/support/process.js";
import { compare, type Effort, median, verdict } from "../compare.js";
import { printTable } from "../table.js";
import { newMachine } from "./startup.js";

const CALLS = {
  read: { path: "a.txt" },
  search: { pattern: "text" },
  write: { path: "b.txt", content: "text" },
  edit: { path: "a.txt", old: "text", new: "text" },
  run: { command: "true" },
};

/** Runs an agent against a model that takes `steps`. Resolves to when each request came, in ms from the start. */
async function requestTimes(runtime: RuntimeName, args: string[], steps: object[] = []): Promise<number[]> {
  const times: number[] = [];
  const script = () => steps[times.push(performance.now()) - 1] ?? { text: "Done." };
  using model = await startModel({ script });
  const machine = newMachine(runtime);
  machine.write({ "a.txt": "text\n" });
  const local = ["--model-url", `localhost:${model.port}`, "--egress", "allowed.test", "-p", "Go."];
  const started = performance.now();
  await outputOf([...machine.cli, ...args, ...local], machine.spawnOptions());
  return times.map((time) => time - started);
}

async function firstRequest({ rounds, scale }: Effort): Promise<void> {
  const pinned = Object.keys(versions.images).filter((name) => name !== "shell" && !name.endsWith("-acp"));
  const others = process.env.BENCH_AGENTS?.split(",") ?? (scale < 1 ? ["pi"] : pinned);
  for (const agent of ["shell", ...others]) await loadStockImage(agent);
  const first = (agent: string) => async () => (await requestTimes("docker", ["-a", agent]))[0] as number;
  const contenders = Object.fromEntries(["builtin", ...others].map((agent) => [agent, first(agent)]));
  const ratios = others.map((to) => ({ of: "builtin", to, atMost: 1 }));
  await compare({ title: "From the command to the first model request, on docker (ms)", contenders, ratios }, rounds);
}

/** From one request to the next, so the stream, the audit records and the next request are all in it. */
async function toolCalls(runtime: RuntimeName, { rounds }: Effort): Promise<string[][]> {
  const names = Object.keys(CALLS);
  const round = Object.entries(CALLS).map(([tool, input]) => ({ tool, json: JSON.stringify(input) }));
  const steps = Array.from({ length: rounds * 2 + 1 }, () => round).flat();
  const times = await requestTimes(runtime, ["-a", "builtin", "--tools", "run"], steps);
  const gaps = steps.map((_, index) => (times[index + 1] as number) - (times[index] as number)).slice(names.length);
  return names.map((name, at) => {
    const ms = median(gaps.filter((_, index) => index % names.length === at));
    return [`${name}, on ${runtime}`, ms.toFixed(1), runtime === "bubblewrap" ? verdict(ms, { atMost: 20 }) : ""];
  });
}

export async function builtin(effort: Effort): Promise<void> {
  await firstRequest(effort);
  const rows = [...(await toolCalls("bubblewrap", effort)), ...(await toolCalls("docker", effort))];
  printTable("A tool call of the built-in agent (ms)", ["", "Median", "Target"], rows);
}

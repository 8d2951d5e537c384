// A detached run: `harness exec` in it, and what it holds while it idles.
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { docker } from "../../test/support/engine.js";
import { LAB_IMAGE } from "../../test/support/lab.js";
import type { RuntimeName } from "../../test/support/needs.js";
import { outputOf } from "../../test/support/process.js";
import { commandLineOf, descendantsOf } from "../../test/support/processes.js";
import { compare, type Effort, verdict, whole } from "../compare.js";
import { printTable } from "../table.js";
import { newMachine, timing } from "./startup.js";

/** An agent without a prompt has a terminal, whose emulation makes it the costlier kind of run. */
async function startIdleRun(runtime: RuntimeName) {
  const machine = newMachine(runtime);
  const harness = (...args: string[]) => outputOf([...machine.cli, ...args], machine.spawnOptions());
  const id = await harness("-d", "-a", "shell", ...machine.runArgs.slice(1), "--egress", "allowed.test");
  const { owner } = JSON.parse(readFileSync(`${machine.runsFolder}/${id}/run.json`, "utf8"));
  return {
    runtime,
    id,
    harness,
    pid: owner.pid as number,
    [Symbol.asyncDispose]: async () => void (await harness("stop", id)),
  };
}

type IdleRun = Awaited<ReturnType<typeof startIdleRun>>;

/** The background process, and the reaper and the gateway on Docker, or the starter and its bubblewrap. */
async function processesOutside({ runtime, id, pid }: IdleRun): Promise<number[]> {
  const helpers = descendantsOf(pid);
  if (runtime === "bubblewrap") return [pid, ...helpers.filter((one) => commandLineOf(one).includes("/starter.cjs"))];
  return [pid, ...helpers, Number(await docker("inspect", "--format", "{{.State.Pid}}", `harness-${id}-gateway`))];
}

async function memoryRow(runtime: RuntimeName): Promise<string[]> {
  await using run = await startIdleRun(runtime);
  await sleep(10_000);
  const rollups = (await processesOutside(run)).map((pid) => readFileSync(`/proc/${pid}/smaps_rollup`, "utf8"));
  const total = (field: string) =>
    rollups.reduce((sum, text) => sum + Number(text.match(`\n${field}:\\s*(\\d+)`)?.[1]), 0) / 1024;
  return [runtime, whole(total("Pss")), whole(total("Anonymous")), verdict(total("Pss"), { atMost: 80 })];
}

export async function detached({ rounds }: Effort): Promise<void> {
  const rows = [await memoryRow("docker"), await memoryRow("bubblewrap")];
  printTable("An idle detached run, outside its sandbox (MiB)", ["", "PSS", "Of it, anonymous", "Target"], rows);

  await using onDocker = await startIdleRun("docker");
  await using onBubblewrap = await startIdleRun("bubblewrap");
  const container = await docker("run", "--detach", LAB_IMAGE, "sleep", "3600");
  await using _container = { [Symbol.asyncDispose]: async () => void (await docker("rm", "--force", container)) };
  // The pause lets the run prepare its next exec, as it does between a person's commands.
  const exec = ({ harness, id }: IdleRun) => timing(() => harness("exec", id, "--", "true"), 300);
  const contenders = {
    "docker exec": timing(() => docker("exec", container, "true"), 300),
    "harness exec, on docker": exec(onDocker),
    "harness exec, on bubblewrap": exec(onBubblewrap),
  };
  const ratios = Object.keys(contenders)
    .slice(1)
    .map((of) => ({ of, to: "docker exec", atMost: 1 }));
  await compare({ title: "A command in a detached run (ms)", contenders, ratios }, rounds * 2);
}

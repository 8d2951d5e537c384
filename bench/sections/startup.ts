// Whole commands, from start to exit, with images built.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { stringify } from "yaml";
import { docker } from "../../test/support/engine.js";
import { LAB_IMAGE } from "../../test/support/lab.js";
import { Machine } from "../../test/support/machine.js";
import type { RuntimeName } from "../../test/support/needs.js";
import { outputOf } from "../../test/support/process.js";
import { scratchFolder, writeFiles } from "../../test/support/scratch.js";
import { type Comparison, compare, type Effort, interleave, median, verdict, whole } from "../compare.js";
import { sandboxRuntime } from "../sandbox-runtime.js";
import { printTable } from "../table.js";

const HOST = "allowed.test";

/** With extra roots, Node loads all its certificates as it starts. That would pad both sides of each ratio. */
export const newMachine = (runtime?: RuntimeName): Machine =>
  new Machine({ runtime, env: { NODE_EXTRA_CA_CERTS: undefined } });

/** The lab's image names extra roots too, which would pad only the gateway's start. The real base names none. */
async function baseWithoutExtraRoots(): Promise<string> {
  const tag = `${LAB_IMAGE}-without-roots`;
  await docker("build", "--tag", tag, scratchFolder({ Dockerfile: `FROM ${LAB_IMAGE}\nENV NODE_EXTRA_CA_CERTS=\n` }));
  return tag;
}

/** `settleMs` lets work that a command leaves to the background end before the next one is timed. */
export function timing(action: () => Promise<unknown>, settleMs = 0): () => Promise<number> {
  return async () => {
    const started = performance.now();
    await action();
    const took = performance.now() - started;
    await sleep(settleMs);
    return took;
  };
}

function lightCommands(): Comparison {
  const machine = newMachine();
  const time = (...argv: string[]) => timing(() => outputOf(argv, machine.spawnOptions()));
  return {
    title: "Commands that start no sandbox (ms)",
    contenders: {
      "node -e 0": time(process.execPath, "-e", "0"),
      "harness --help": time(...machine.cli, "--help"),
      "harness check": time(...machine.cli, "check", "--egress", HOST, HOST),
    },
    ratios: ["harness --help", "harness check"].map((of) => ({ of, to: "node -e 0", atMost: 2 })),
  };
}

async function lockedRun(runtime: RuntimeName, peer: string, peerArgv: string[], atMost: number): Promise<Comparison> {
  const machine = newMachine(runtime);
  if (runtime === "docker") machine.env.HARNESS_BASE_IMAGE = await baseWithoutExtraRoots();
  const settleMs = runtime === "docker" ? 1500 : 0;
  const time = (...argv: string[]) => timing(() => outputOf([...argv, "true"], machine.spawnOptions()), settleMs);
  const args = [...machine.runArgs, "--egress", HOST, "--"];
  const comparison: Comparison = {
    title: `A locked run on ${runtime} (ms)`,
    contenders: { [peer]: time(...peerArgv), "harness run": time(...machine.cli, ...args) },
    ratios: [{ of: "harness run", to: peer, atMost }],
  };
  const baseline = process.env.BENCH_BASELINE;
  if (baseline) {
    comparison.contenders.baseline = time(process.execPath, join(baseline, "dist/cli.cjs"), ...args);
    comparison.ratios.push({ of: "harness run", to: "baseline", atMost: 1 });
  }
  return comparison;
}

/** Both sides pay for the mount namespace. On one of them the policy's file is then removed. */
export async function policy({ rounds }: Effort): Promise<void> {
  const egress = { allow: ["preset:npm", ".example.com", HOST], deny: ["denied.test"] };
  const spec = { egress, sandbox: { forbiddenMounts: ["~/.ssh"] }, timeout: "8h" };
  const text = stringify({ apiVersion: "harness/v1", kind: "Policy", spec });
  const time = (hasPolicy: boolean) => {
    const machine = new Machine({ runtime: "bubblewrap", policy: text, env: { NODE_EXTRA_CA_CERTS: undefined } });
    if (!hasPolicy) rmSync(machine.policyFile);
    return timing(() => outputOf([...machine.cli, "run", "--egress", HOST, "--", "true"], machine.spawnOptions()));
  };
  const samples = await interleave({ "no policy": time(false), "policy.yaml": time(true) }, rounds * 4);
  printAdded("A locked run on bubblewrap, under a company's policy (ms)", samples, "no policy");
}

/** The same run three times. The difference is what it costs to find, check and read the files. */
export async function defaults({ rounds }: Effort): Promise<void> {
  const [flagged, project, both] = [newMachine("bubblewrap"), newMachine("bubblewrap"), newMachine("bubblewrap")];
  const file = `apiVersion: harness/v1\nkind: Harness\nmetadata: {name: app}\nspec:\n  egress: {allow: ["@list.txt"]}\n`;
  for (const machine of [flagged, project, both]) machine.write({ "list.txt": HOST });
  for (const machine of [project, both]) {
    machine.write({ "harness.yaml": file });
    await outputOf([...machine.cli, "trust", "--yes"], machine.spawnOptions());
  }
  writeFiles(both.home, { ".config/harness/config.yaml": "spec:\n  timeout: 8h\n" });
  const time = (machine: Machine, ...flags: string[]) =>
    timing(() => outputOf([...machine.cli, "run", ...flags, "--", "true"], machine.spawnOptions()));
  const contenders = {
    flags: time(flagged, "--egress", "@list.txt"),
    "harness.yaml": time(project),
    "and config.yaml": time(both),
  };
  printAdded(
    "A locked run on bubblewrap, by where its settings come from (ms)",
    await interleave(contenders, rounds * 4),
    "flags",
  );
}

/** Reading a file may add 15 ms to the contender named `base`. */
function printAdded(title: string, samples: Map<string, number[]>, base: string): void {
  const rows = [...samples].map(([name, values]) => {
    const added = median(values.map((value, round) => value - (samples.get(base)?.[round] ?? 0)));
    return [name, whole(median(values)), ...(name === base ? [] : [added.toFixed(1), verdict(added, { atMost: 15 })])];
  });
  printTable(title, ["", "Median", "Added", "Target"], rows);
}

async function compareExec(rounds: number): Promise<void> {
  const { Sandboxes } = await import("harness");
  const { workspace, env } = newMachine("docker");
  await using sandboxes = new Sandboxes({ workspace, image: LAB_IMAGE, egress: [HOST] }, { env });
  const session = await sandboxes.open("bench");
  const container = await docker("run", "--detach", LAB_IMAGE, "sleep", "3600");
  await using _container = { [Symbol.asyncDispose]: async () => void (await docker("rm", "--force", container)) };

  const contenders = {
    "docker exec": timing(() => docker("exec", container, "true")),
    "session.exec": timing(async () => {
      const { exitCode, stderr } = await session.exec(["true"]);
      if (exitCode !== 0) throw new Error(stderr);
    }),
  };
  const ratios = [{ of: "session.exec", to: "docker exec", atMost: 1 }];
  await compare({ title: "A command in an open session on docker (ms)", contenders, ratios }, rounds);
}

export async function startup(effort: Effort): Promise<void> {
  const rounds = effort.rounds * 2; // a sample is short and noisy
  await compare(lightCommands(), rounds);
  await compare(await lockedRun("docker", "docker run", ["docker", "run", "--rm", LAB_IMAGE], 2), rounds);
  await compare(await lockedRun("bubblewrap", "sandbox-runtime", await sandboxRuntime(HOST), 0.5), rounds);
  await compareExec(rounds);
}

// Making a draft against `cp`, and reading its changes against `find`.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Machine } from "../../test/support/machine.js";
import { outputOf } from "../../test/support/process.js";
import { type Effort, median, verdict, whole } from "../compare.js";
import { printTable } from "../table.js";

const FILES_PER_FOLDER = 20;
const CHANGE_TEN = "for file in $(ls src/0/0/* | head); do echo changed >>$file; done";
const NOTE_PEAK = `process.on("exit", () => require("fs").writeFileSync(process.env.PEAK, String(process.resourceUsage().maxRSS)));`;
/** A draft is ready by how much later than in a plain run the program starts. */
const TIME_TO_PROGRAM = "date +%s%3N";

/** A third is source, which git tracks. The rest is ignored, as packages are. Files have 0.2 to 8 kB. */
async function makeProject(machine: Machine, files: number): Promise<void> {
  for (let index = 0; index < files; index++) {
    const number = Math.floor(index / FILES_PER_FOLDER);
    const folder = join(
      machine.workspace,
      number % 3 === 0 ? "src" : "node_modules",
      String(number % 61),
      String(number),
    );
    if (index % FILES_PER_FOLDER === 0) mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, `${index}.js`), `export const value = ${index};\n`.repeat(8 + (index % 41) * 7));
  }
  const commit = "git -c gc.auto=0 -c user.name=Bench -c user.email=bench@example.com commit -qm first";
  const script = `echo node_modules >.gitignore; git init -q; git -c core.bigFileThreshold=1 add -A; ${commit}; sync`;
  await outputOf(["sh", "-ec", script], machine.spawnOptions());
}

async function measure(files: number, rounds: number): Promise<string[][]> {
  const machine = new Machine({
    runtime: "bubblewrap",
    files: { "../peak.cjs": NOTE_PEAK },
    env: { NODE_EXTRA_CA_CERTS: undefined },
  });
  await makeProject(machine, files);
  const options = machine.spawnOptions({ env: { NODE_OPTIONS: "--require ../peak.cjs", PEAK: "../peak" } });
  const samples = new Map<string, number[]>();
  const note = (name: string, value: number) => samples.set(name, [...(samples.get(name) ?? []), value]);
  const notePeak = (name: string) => note(name, (Number(machine.read("../peak")) * 1024) / 1e6);
  const time = async (name: string, argv: string[]) => {
    const started = performance.now();
    await outputOf(["sh", "-c", '"$@" >/dev/null', "sh", ...argv], machine.spawnOptions());
    note(name, performance.now() - started);
  };
  const start = async (name: string, flags: string[], then: string) => {
    const started = Date.now();
    const argv = [...machine.cli, "run", ...flags, "--", "sh", "-c", `${TIME_TO_PROGRAM}; ${then}`];
    note(name, Number(await outputOf(argv, machine.spawnOptions())) - started);
  };
  // Nothing is removed between rounds: ext4 is much slower at reusing inodes that it has just freed.
  for (let round = 0; round < rounds; round++) {
    await time("cp", ["cp", "-a", "--reflink=auto", ".", `../copy-${round}`]);
    await outputOf(["sync"]);
    await start("plain", [], "true");
    await start("draft", ["--draft"], CHANGE_TEN);
    await outputOf(["sync"]);
    for (let again = 0; again < 3; again++) {
      await time("find", ["find", `../copy-${round}`, "-printf", "%s %C@\\n"]);
      await time("diff", [...machine.cli, "diff"]);
      await time("node", [process.execPath, "-e", ""]);
    }
  }
  await outputOf([...machine.cli, "diff"], options);
  notePeak("diff peak");
  await outputOf([...machine.cli, "run", "--draft", "--", "sh", "-c", CHANGE_TEN], options);
  notePeak("draft peak");

  const of = (name: string) => median(samples.get(name) as number[]);
  const row = (name: string, ms: number, other: string, atMost: number, peak: string) => [
    ...[
      `${name}, ${whole(files)} files`,
      whole(ms),
      `${other}: ${whole(of(other))}`,
      `${(ms / of(other)).toFixed(2)} ×`,
    ],
    ...[verdict(ms / of(other), { atMost }), whole(of(peak)), verdict(of(peak), { atMost: 200 })],
  ];
  return [
    row("a draft is ready", of("draft") - of("plain"), "cp", 1.2, "draft peak"),
    row("diff", of("diff"), "find", 2, "diff peak"),
    ["  of which an empty Node program", whole(of("node"))],
  ];
}

export async function drafts({ rounds, scale }: Effort): Promise<void> {
  const rows = [
    ...(await measure(10_000 * scale, Math.min(rounds, 5))),
    ...(await measure(100_000 * scale, Math.min(rounds, 2))),
  ];
  printTable(
    "Drafts, with ten changed files",
    ["", "ms", "Against, in ms", "Ratio", "Target", "Peak MB", "Target"],
    rows,
  );
}

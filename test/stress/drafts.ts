// Whatever happens to a draft or to `accept`, each of the user's files stays whole, and no accepted change is lost.
import { existsSync, readdirSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import { Machine } from "../support/machine.js";
import type { RuntimeName } from "../support/needs.js";
import type { Running } from "../support/process.js";
import { descendantsOf, isAlive } from "../support/processes.js";
import { LONG, scaled } from "./rig.js";

const DRAFTS_FOLDER = ".local/share/harness/drafts";
const DRAFTS = 1 + scaled(20);
const KILLS = 1 + scaled(20);
const NAMES = Array.from({ length: scaled(5000) }, (_, index) => `src/${index % 50}/${index}.txt`);
const EDIT_ALL = "find src -type f -exec sed -i s/old/new/ {} +";

const project = (runtime: RuntimeName, more = {}) =>
  new Machine({ runtime, files: { ...Object.fromEntries(NAMES.map((name) => [name, `old ${name}\n`])), ...more } });
const draftsOf = ({ home }: Machine) => {
  const folder = join(home, DRAFTS_FOLDER);
  return existsSync(folder) ? readdirSync(folder) : [];
};
const filesOf = ({ workspace }: Machine) =>
  readdirSync(workspace, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
const holding = (machine: Machine, word: string) => NAMES.filter((name) => machine.read(name) === `${word} ${name}\n`);

/** Kills the CLI once `isDue`, and waits for its children. Resolves to false if it had ended first. */
async function killWhen({ child, done }: Running, isDue: () => boolean): Promise<boolean> {
  while (child.exitCode === null && !isDue()) await sleep(1);
  const children = descendantsOf(child.pid as number);
  child.kill("SIGKILL");
  const { code } = await done;
  await expect.poll(() => children.filter(isAlive)).toEqual([]);
  return code === 137;
}

export function drafts(runtime: RuntimeName): void {
  it(`run ${DRAFTS} at once, and are accepted at once into one file without a lost edit`, LONG, async () => {
    const indexes = Array.from({ length: DRAFTS }, (_, index) => index);
    const shared = (word: string) => indexes.map((index) => `${word} ${index}\n\n\n\n`).join("");
    const machine = project(runtime, { shared: shared("todo") });
    const edit = (index: number) =>
      `sed -i 's/^todo ${index}$/done ${index}/' shared; grep -c done shared >own-${index}`;
    const runs = await Promise.all(indexes.map((index) => machine.sandbox(["--draft"], edit(index))));
    expect(runs.filter(({ code }) => code !== 0)).toEqual([]);
    expect(machine.read("shared")).toBe(shared("todo"));

    const accepts = await Promise.all(draftsOf(machine).map((id) => machine.harness(["accept", id])));
    expect(accepts.filter(({ code }) => code !== 0)).toEqual([]);
    expect(machine.read("shared")).toBe(shared("done"));
    expect(indexes.map((index) => machine.read(`own-${index}`))).toEqual(indexes.map(() => "1\n"));
    expect([draftsOf(machine), filesOf(machine).length]).toEqual([[], NAMES.length + 1 + DRAFTS]);
  });

  it("that are killed while they are made or used never pass a half copy for deletions", LONG, async () => {
    const machine = project(runtime);
    for (let step = 0; step < KILLS; step++) {
      await using run = machine.start([...machine.runArgs, "--draft", "--", "sh", "-c", `${EDIT_ALL}; sleep 600`]);
      await expect.poll(() => draftsOf(machine), { interval: 1 }).toHaveLength(1);
      const due = performance.now() + 2000 * (step / KILLS) ** 2;
      expect(await killWhen(run, () => performance.now() >= due)).toBe(true);

      const [id] = draftsOf(machine);
      const { code, stdout, stderr } = await machine.harness(["diff", id, "--json"]);
      if (code === 0) expect(JSON.parse(stdout).files.filter(({ status }) => status === "deleted")).toEqual([]);
      else expect([code, stderr]).toEqual([125, expect.stringMatching(/^harness: .*draft/i)]);
      await machine.harness(["discard", id]);
      // A folder that has no lock yet is taken for abandoned only after a minute.
      for (const left of draftsOf(machine)) utimesSync(join(machine.home, DRAFTS_FOLDER, left), 0, 0);
      await machine.harness(["prune"]);
      expect(draftsOf(machine), `step ${step}`).toEqual([]);
    }
    expect([holding(machine, "old").length, filesOf(machine).length]).toEqual([NAMES.length, NAMES.length]);
  });

  it("are accepted whole although `accept` is killed again and again", LONG, async () => {
    const machine = project(runtime);
    expect(await machine.sandbox(["--draft"], EDIT_ALL)).toMatchObject({ code: 0 });
    const [id] = draftsOf(machine);
    const inOrder = NAMES.toSorted();
    let halfDone = 0;
    for (let step = 0; step < KILLS && draftsOf(machine).length > 0; step++) {
      const watched = inOrder[Math.floor((step / KILLS) * NAMES.length)];
      await using accept = machine.start(["accept", id]);
      await killWhen(accept, () => machine.read(watched).startsWith("new"));
      const [old, taken] = [holding(machine, "old").length, holding(machine, "new").length];
      expect(old + taken, `step ${step}`).toBe(NAMES.length);
      if (old > 0 && taken > 0) halfDone++;
    }
    if (draftsOf(machine).length > 0) expect(await machine.harness(["accept", id])).toMatchObject({ code: 0 });
    expect(halfDone).toBeGreaterThan(0);
    expect([holding(machine, "new").length, filesOf(machine).length]).toEqual([NAMES.length, NAMES.length]);
    expect(draftsOf(machine)).toEqual([]);
  });

  it("can be read while the sandbox keeps replacing files, folders and links", LONG, async () => {
    const machine = project(runtime);
    const churn = `echo up; while :; do
      mkdir -p busy/a; seq 9999 >busy/a/file; rm -r busy; echo text >busy; ln -sf src busy; rm busy; mv src away; mv away src
    done`;
    await using run = machine.start([...machine.runArgs, "--draft", "--", "sh", "-c", churn]);
    await run.waitFor("up");
    for (let round = 0; round < scaled(50); round++) {
      expect(await machine.harness(["diff", round % 2 ? "--json" : "--no-color"])).toMatchObject({ code: 0 });
    }
    expect(holding(machine, "old")).toHaveLength(NAMES.length);
  });
}

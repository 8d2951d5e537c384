// Two real agents at once, each in a draft of a repository with husky and a submodule, while the user edits it too.
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { beforeAll, expect, it } from "vitest";
import { runThenAnswer, startModel } from "../lab/model.mjs";
import { loadStockImage, STOCK_IMAGE_TIMEOUT } from "../lab/stock-images.js";
import { docker } from "../support/engine.js";
import { outsideLab } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeEachRuntime } from "../support/needs.js";
import { outputOf } from "../support/process.js";
import { scratchFolder } from "../support/scratch.js";
import { GIT_CONFIG } from "../workspace/project.js";

const PROJECT = `git init -q ~/lib; (cd ~/lib; seq 9 >lib.txt; git add -A; git commit -qm lib)
  git init -q; git submodule -q add ~/lib lib; seq 20 >shared.txt; echo node_modules >.gitignore; cp -a "$0/." .
  node_modules/.bin/husky; echo 'git diff --cached --name-only >>.git/hook-saw' >.husky/pre-commit
  git add -A; git commit -qm first; echo unsaved >notes.txt`;
/** Each agent waits until the other has begun, and the user has made an edit. */
const meet = (name: string) => `touch /meet/${name}; until [ -e /meet/go ]; do sleep 0.2; done`;
const WORK = {
  pi: `${meet("pi")}; sed -i s/^2$/pi/ shared.txt lib/lib.txt; echo unwanted >extra.txt; echo false >.husky/pre-commit`,
  claude: `${meet("claude")}; node_modules/.bin/husky && sed -i s/^18$/claude/ shared.txt && sed -i s/^8$/claude/ lib/lib.txt &&
    git -C lib commit -qam inner && git commit -qam outer && cp .git/hook-saw hook-saw.txt`,
};

describeEachRuntime("real agents in drafts", (runtime) => {
  const [husky, installed] = [scratchFolder({ "package.json": "{}" }), scratchFolder()];
  beforeAll(async () => {
    await outputOf(
      outsideLab(["npm", "install", "--prefix", husky, "--ignore-scripts", "--no-package-lock", "husky@9"]),
    );
    for (const name of Object.keys(WORK)) {
      const image = await loadStockImage(name);
      if (runtime === "docker") continue;
      const container = await docker("create", image);
      await docker("cp", `${container}:/usr/local/.`, installed);
      await docker("rm", container);
    }
    return () => rm(installed, { recursive: true });
  }, STOCK_IMAGE_TIMEOUT);

  it("lose no edit when one is accepted in part, and the other as a branch", { timeout: 300_000 }, async () => {
    const machine = new Machine({ runtime, files: { "../home/.gitconfig": GIT_CONFIG, "../meet/.keep": "" } });
    if (runtime === "bubblewrap") {
      machine.cli[0] = join(installed, "bin/node");
      machine.env.PATH = `${installed}/bin:${machine.env.PATH}`;
    }
    const sh = (script: string) => outputOf(["sh", "-ec", script, husky], machine.spawnOptions());
    await sh(PROJECT);
    using pi = await startModel({ script: (body) => runThenAnswer(body, WORK.pi) });
    using claude = await startModel({ script: (body) => runThenAnswer(body, WORK.claude) });
    const agent = (name: string, port: number) => ["-a", name, "--model-url", `http://localhost:${port}/v1`, "--json"];
    const runs = Object.entries({ pi, claude }).map(([name, { port }]) =>
      machine.harness([
        ...agent(name, port),
        "--name",
        name,
        "--draft",
        "--egress",
        "none",
        "-v",
        "../meet:/meet",
        "-p",
        "Work",
      ]),
    );
    await expect.poll(() => sh("ls ../meet"), { timeout: 200_000, interval: 500 }).toBe("claude\npi");
    await sh("sed -i s/^10$/user/ shared.txt; git commit -qam user; echo later >>notes.txt; touch ../meet/go");
    const results = await Promise.all(runs);
    for (const result of results) expect(result.code, result.stderr).toBe(0);

    const { conversation } = JSON.parse(results[0].stdout.split("\n")[0]);
    const resumed = await machine.harness([...agent("pi", pi.port), "--resume", conversation, "-p", "RECALL"]);
    expect(resumed).toMatchObject({
      stdout: expect.stringContaining("History present."),
      stderr: expect.stringContaining("Going on in the draft"),
    });

    expect((await machine.harness(["diff", "pi"])).stdout).toMatch(/^# ! Runs by itself: \.husky\/pre-commit/);
    expect((await machine.harness(["accept", "pi", "shared.txt", "lib"])).code).toBe(0);
    expect((await machine.harness(["accept", "claude", "--branch", "claude"])).stderr).toContain(
      "The draft is removed.",
    );
    await sh(
      "git -C lib commit -qam pi; git -C lib merge -q claude; git commit -qam pi; git merge -q claude || git commit -qam merge",
    );
    expect(await sh("grep -h '[a-z]' shared.txt lib/lib.txt notes.txt | xargs")).toBe(
      "pi user claude pi claude unsaved later",
    );
    expect(machine.read("hook-saw.txt")).toMatch(/\nlib\nshared\.txt\n$/);
    expect(await sh("git status --short")).toBe("?? notes.txt");
  });
});

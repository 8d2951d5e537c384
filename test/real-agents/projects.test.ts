// A new user's first hour, typed into a terminal with no flag: init, the agent, diff and accept.
import { join } from "node:path";
import { afterAll, beforeAll, expect, it } from "vitest";
import { ANSWER, runThenAnswer, startModel } from "../lab/model.mjs";
import { STOCK_IMAGE_TIMEOUT } from "../lab/stock-images.js";
import { Machine } from "../support/machine.js";
import { describeEachRuntime } from "../support/needs.js";
import { outputOf, type Running } from "../support/process.js";
import { writeFiles } from "../support/scratch.js";
import { openShell } from "../support/terminal.js";
import { KEPT, machineWith } from "./machines.js";
import { copyRust, loadToolchainImages, nodeProject, pythonProject, rustProject, startDatabase } from "./projects.js";

const PROJECTS = { "Node with husky": nodeProject, "Python with PostgreSQL": pythonProject, Rust: rustProject };
/** A first run may add the agent to an image, and install the project's packages. */
const START = { timeout: STOCK_IMAGE_TIMEOUT / 2, interval: 1000 };

describeEachRuntime("a real project", (runtime) => {
  let database: Running;
  let rust: string;
  beforeAll(async () => {
    [database, rust] = await Promise.all([startDatabase(), copyRust()]);
    if (runtime === "docker") return loadToolchainImages(rust);
    // The ordinary user cannot leave the lab, so root fills the cache with pi.
    await (await machineWith("pi", runtime)).harness(["-p", "nothing", "--", "--version"]);
  }, STOCK_IMAGE_TIMEOUT);
  afterAll(() => database?.stop("SIGINT"));

  it.for(Object.entries(PROJECTS))(
    "goes from init to accept: %s",
    { timeout: STOCK_IMAGE_TIMEOUT },
    async ([, make]) => {
      const { files, install, source, test, passed } = await make();
      let command = `sed -i 's/a - b/a + b/' ${source} && ${test}`;
      using model = await startModel({ script: (body) => runThenAnswer(body, command) });
      const machine = new Machine({ runtime, ordinaryUser: true, env: { RUSTUP_HOME: `${rust}/rustup` } });
      machine.env.PATH = `${rust}/cargo/bin:/usr/bin:${machine.env.PATH}`;
      if (runtime === "bubblewrap") machine.env.XDG_CACHE_HOME = join(KEPT, "host-cache");
      writeFiles(machine.home, {
        ".gitconfig": "[user]\nname = A developer\nemail = developer@example.com\n",
        ".config/harness/config.yaml": `spec:\n  agent:\n    modelUrl: http://localhost:${model.port}/v1\n`,
      });
      machine.write(files);
      const prepare = `git init -q && ${install} && git add . && git commit --no-verify -qm Start`;
      await outputOf(["sh", "-ec", prepare], machine.spawnOptions());

      await using shell = await openShell(machine);
      const begin = (line: string) => shell.type(`clear; ${line}; echo "status $?"`);
      const end = async () => {
        await expect.poll(shell.screen, START).toMatch(/^status \d+/m);
        const screen = await shell.screen();
        expect(screen).toMatch(/^status 0/m);
        await shell.type("clear");
        await expect.poll(shell.screen).toBe("outside$");
        return screen;
      };
      const enter = (line: string) => begin(line).then(end);
      /** Resolves to what the agent's command printed. */
      const askAgent = async () => {
        await begin("harness");
        await expect.poll(shell.screen, START).toMatch(/gemma|^status \d+/m);
        await shell.type("Fix it, and run the tests");
        await expect.poll(shell.screen, START).toMatch(new RegExp(`${ANSWER}|^status \\d+`, "m"));
        await shell.press("C-d");
        await end();
        return model.requests.at(-1).body.messages.at(-1).content;
      };

      await begin("harness init");
      await shell.shows("Use this set-up?");
      await shell.press("Enter");
      expect(await end()).toContain("Wrote and trusted harness.yaml");

      expect(await askAgent()).toMatch(passed);
      expect(machine.decisions().filter(({ decision }) => decision !== "allow")).toEqual([]);
      expect(machine.read(source)).toContain("a - b");
      expect(await enter("harness diff --stat")).toMatch(/^1 file, /m);
      expect(await enter("harness diff")).toMatch(/^\+.*a \+ b/m);
      expect(await enter("harness accept")).toContain("Accepted 1 file.");
      expect(machine.read(source)).toContain("a + b");

      // The first draft is still kept, for its commit or for what its tests left in ignored folders.
      command = "echo Adds two numbers. >README.md";
      await askAgent();
      expect(await enter("harness accept")).toContain("Accepted 1 file.");
      expect(machine.read("README.md")).toBe("Adds two numbers.\n");
    },
  );
});

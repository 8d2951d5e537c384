import { cpSync, existsSync, readdirSync, realpathSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { ANSWER, runThenAnswer, startModel } from "../lab/model.mjs";
import { CHECKOUT, outsideLab } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeEachRuntime, describeUnless, lacksProgram } from "../support/needs.js";
import { outputOf } from "../support/process.js";
import { newMarker, originsReceived } from "../support/received.js";
import { scratchFolder, writeFiles } from "../support/scratch.js";

/** Packing rebuilds dist/, which other tests are running, so it is done in a copy of the files as they stand. */
async function copyCheckout() {
  const copy = scratchFolder();
  const listed = await outputOf(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], {
    cwd: CHECKOUT,
  });
  for (const file of listed.split("\0").filter((name) => name && existsSync(join(CHECKOUT, name)))) {
    cpSync(join(CHECKOUT, file), join(copy, file));
  }
  return copy;
}

/** Each gives what to hand to `npm install`. */
const sources = {
  async "npm pack"(cwd) {
    symlinkSync(realpathSync(join(CHECKOUT, "node_modules")), join(cwd, "node_modules"));
    return join(cwd, await outputOf(["npm", "pack", "--silent"], { cwd }));
  },
  async "a git URL"(cwd) {
    const script = "git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm test";
    await outputOf(["sh", "-c", script], new Machine().spawnOptions({ cwd }));
    return `git+${pathToFileURL(cwd)}`;
  },
};

/** npm's flags for each place, and where it puts the command and the package. */
const places = {
  "into a project": { flags: [], bin: "node_modules/.bin/harness", root: "node_modules/harness" },
  globally: { flags: ["--global", "--prefix", "."], bin: "bin/harness", root: "lib/node_modules/harness" },
};

for (const [from, makeSource] of Object.entries(sources)) {
  describeUnless(lacksProgram("git"), `the package, from ${from},`, () => {
    let source: string;

    beforeAll(async () => {
      source = await makeSource(await copyCheckout());
    }, 600_000);

    for (const [where, place] of Object.entries(places)) describe(`installed ${where}`, () => suite(place));

    function suite({ flags, bin, root }) {
      const cwd = scratchFolder({ "package.json": '{ "type": "module" }' });

      beforeAll(async () => {
        const install = ["npm", "install", ...flags, "--prefer-offline", "--no-audit", "--no-fund", source];
        await outputOf(outsideLab(install), { cwd });
      }, 600_000);

      it("holds the manual and its examples, and says where they are", async () => {
        const folder = realpathSync(join(cwd, root));
        expect(readdirSync(join(folder, "docs"))).toEqual(readdirSync(join(CHECKOUT, "docs")));
        expect(
          ["README.md", "CHANGELOG.md", "examples/review.yaml"].filter((file) => !existsSync(join(folder, file))),
        ).toEqual([]);
        expect(await outputOf([join(cwd, bin), "--help"])).toContain(join(folder, "docs"));
      });

      if (!flags.includes("--global")) {
        it("imports as a library, with its types", async () => {
          writeFiles(cwd, {
            "use.ts": `import { HarnessError, run, type RunSpec } from "harness";
          const error = new HarnessError("unsupported", "works");
          const start: (spec: RunSpec) => Promise<{ exitCode: number }> = run;
          console.log(error.message, typeof start);
          // @ts-expect-error: if the types were missing or loose, this line would pass
          error.code satisfies number;`,
          });
          const tsc = join(CHECKOUT, "node_modules/typescript/bin/tsc");
          await outputOf([process.execPath, tsc, "--strict", "--module", "nodenext", "--types", "node", "use.ts"], {
            cwd,
          });
          expect(await outputOf([process.execPath, "use.js"], { cwd })).toBe("works function");
        });
      }

      // Each runtime needs files of its own from the package.
      describeEachRuntime("its command", (runtime) => {
        it("runs a locked agent in a draft, whose change reaches the folder only with accept", async () => {
          const [machine, marker] = [new Machine({ runtime, files: { "notes.txt": "mine\n" } }), newMarker()];
          const command = `curl -sS https://denied.test/${marker}; curl -sS https://allowed.test/${marker} >> notes.txt`;
          const model = await startModel({ script: (body) => runThenAnswer(body, command) });
          onTestFinished(model.close);
          const harness = (...args) => outputOf([join(cwd, bin), ...args], machine.spawnOptions());
          const agent = [
            "-a",
            "builtin",
            "--tools",
            "run",
            "--model-url",
            `http://127.0.0.1:${model.port}/v1`,
            "-m",
            "m",
          ];
          const sandbox = [...machine.runArgs.slice(1), "--draft", "--egress", "allowed.test,preset:github"];

          expect(await harness(...agent, ...sandbox, "-p", "fetch both")).toBe(ANSWER);
          expect(originsReceived(marker).map(({ host }) => host)).toEqual(["allowed.test"]);
          expect(machine.decisions()).toContainEqual(
            expect.objectContaining({ decision: "deny", host: "denied.test" }),
          );
          expect(await harness("diff")).toContain("+hello from allowed.test");
          expect(machine.read("notes.txt")).toBe("mine\n");
          await harness("accept");
          expect(machine.read("notes.txt")).toBe("mine\nhello from allowed.test\n");
        });
      });
    }
  });
}

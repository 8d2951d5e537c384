import { cpSync, existsSync, readdirSync, realpathSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { beforeAll, expect, it } from "vitest";
import { CHECKOUT, outsideLab } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeEachRuntime, describeUnless, lacksProgram } from "../support/needs.js";
import { outputOf, run } from "../support/process.js";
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

for (const [name, makeSource] of Object.entries(sources)) {
  describeUnless(lacksProgram("git"), `the package, installed from ${name}`, () => {
    const cwd = scratchFolder({ "package.json": '{ "type": "module" }' });

    beforeAll(async () => {
      const source = await makeSource(await copyCheckout());
      await outputOf(outsideLab(["npm", "install", "--prefer-offline", "--no-audit", "--no-fund", source]), { cwd });
    }, 600_000);

    it("holds the manual and its examples, and says where they are", async () => {
      const root = realpathSync(join(cwd, "node_modules/harness"));
      expect(readdirSync(join(root, "docs"))).toEqual(readdirSync(join(CHECKOUT, "docs")));
      expect(
        ["README.md", "CHANGELOG.md", "examples/review.yaml"].filter((file) => !existsSync(join(root, file))),
      ).toEqual([]);
      expect(await outputOf([join(cwd, "node_modules/.bin/harness"), "--help"])).toContain(join(root, "docs"));
    });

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
      await outputOf([process.execPath, tsc, "--strict", "--module", "nodenext", "--types", "node", "use.ts"], { cwd });
      expect(await outputOf([process.execPath, "use.js"], { cwd })).toBe("works function");
    });

    // Each runtime needs files of its own from the package.
    describeEachRuntime("a locked run", (runtime) => {
      it("reaches the listed host and no other", async () => {
        const [machine, marker] = [new Machine({ runtime }), newMarker()];
        const script = `curl -sS https://denied.test/${marker}; curl -sS https://allowed.test/${marker}`;
        const args = [...machine.runArgs, "--egress", "allowed.test,preset:github", "--", "sh", "-c", script];
        const result = await run([join(cwd, "node_modules/.bin/harness"), ...args], machine.spawnOptions());

        expect(result, result.stderr).toMatchObject({ code: 0, stdout: "hello from allowed.test\n" });
        expect(originsReceived(marker).map(({ host }) => host)).toEqual(["allowed.test"]);
        expect(machine.decisions()).toContainEqual(expect.objectContaining({ decision: "deny", host: "denied.test" }));
      });
    });
  });
}

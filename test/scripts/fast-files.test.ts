import { expect, it } from "vitest";
import { fastFiles } from "../support/fast-files.js";
import { scratchFolder } from "../support/scratch.js";

// Put together from pieces, or this file would itself count as slow.
const importing = (names: string, path: string) => `import ${names} from "${path}.js";\n`;
const BUILD = "dist";

it("takes a test file for fast unless it, or a helper at any depth, needs the build or the lab", () => {
  const checkout = scratchFolder({
    "src/start.ts": `"${BUILD}/gateway.cjs"`,
    "test/source.test.ts": importing("{ start }", "../src/start") + importing("{ Ajv }", `ajv/${BUILD}/2020`),
    "test/types.test.ts": importing("type { Cli }", "./cli"),
    "test/library.test.ts": importing("{ run }", `../${BUILD}/index`),
    "test/lab.test.ts": importing("{\n  describeUnless,\n  lacksLab,\n}", "./needs"),
    "test/deep/indirect.test.ts": importing("{ rig }", "./rig"),
    "test/deep/rig.ts": importing("{ rig }", "./rig") + importing("{ cli }", "../cli"),
    "test/cli.ts": `export const cli = "${BUILD}/cli.cjs";`,
  });
  expect(fastFiles(checkout).sort()).toEqual(["test/source.test.ts", "test/types.test.ts"]);
});

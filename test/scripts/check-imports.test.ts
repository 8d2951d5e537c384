import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { CHECKOUT } from "../support/lab.js";
import { run } from "../support/process.js";
import { scratchFolder } from "../support/scratch.js";

function check(files) {
  const root = scratchFolder({ "gateway/main.ts": "", "src/errors.ts": "", ...files });
  return run([process.execPath, join(CHECKOUT, "scripts/check-imports.mjs"), root]);
}

describe("the import check", () => {
  it("accepts imports that point down", async () => {
    const result = await check({
      "src/cli/main.ts": 'import { plan } from "../run/plan.js";',
      "src/run/plan.ts": 'import { decide } from "../../gateway/policy/index.js"; import "commander";',
    });
    expect(result).toMatchObject({ code: 0, stderr: "" });
  });

  it.each([
    ["gateway/relay.ts", 'import { x } from "../src/errors.js";', "src/errors.js"],
    ["gateway/policy/rule.ts", 'import type { X } from "../relay.js";', "gateway/relay.js"],
    ["src/audit/log.ts", 'export { x } from "../run/plan.js";', "src/run/plan.js"],
    ["src/run/plan.ts", 'await import("../cli/output.js");', "src/cli/output.js"],
    ["src/run/plan.ts", 'await import(\n  "../cli/output.js"\n);', "src/cli/output.js"],
    ["src/host/paths.ts", 'import "../runtimes/plan.js";', "src/runtimes/plan.js"],
  ])("refuses %s with %j", async (file, source, target) => {
    expect(await check({ [file]: source })).toMatchObject({ code: 1, stderr: `${file} may not import ${target}\n` });
  });

  it.each(["gateway", "src/run"])(
    "refuses a cycle in %s, through type-only and dynamic imports too",
    async (folder) => {
      const result = await check({
        [`${folder}/a.ts`]: 'import { b } from "./b.js"; import { c } from "./c.js";',
        [`${folder}/b.ts`]: 'await import("./c.js");',
        [`${folder}/c.ts`]: 'import type { A } from "./a.js";',
      });
      const cycle = ["a", "b", "c", "a"].map((name) => `${folder}/${name}.ts`).join(" -> ");
      expect(result).toMatchObject({ code: 1, stderr: `import cycle: ${cycle}\n` });
    },
  );

  it("refuses a file that belongs to no layer", async () => {
    expect(await check({ "src/misc/a.ts": "" })).toMatchObject({
      code: 1,
      stderr: "src/misc/a.ts belongs to no layer\n",
    });
  });
});

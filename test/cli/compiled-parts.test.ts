import { readdirSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { CHECKOUT } from "../support/lab.js";
import { copyPackage } from "../support/machine.js";
import { outputOf } from "../support/process.js";
import { scratchFolder } from "../support/scratch.js";

const PART = "cli-commands-launch.cjs";

function installed() {
  const dist = join(copyPackage(scratchFolder()), "dist");
  const [node] = readdirSync(join(dist, "compiled"));
  const help = () => outputOf([process.execPath, join(dist, "cli.cjs"), "--help"]);
  return { source: join(dist, PART), bytecode: join(dist, "compiled", node, `${PART}.bin`), help };
}

it("has bytecode that this Node accepts", async () => {
  const rejected = `require("./dist/compiled-parts.cjs").scriptOf("${PART}").cachedDataRejected`;
  expect(await outputOf([process.execPath, "-p", rejected], { cwd: CHECKOUT })).toBe("false");
});

it("does not tell where it was built", () => {
  expect(readFileSync(installed().bytecode).includes(CHECKOUT)).toBe(false);
});

it("runs a part as it was edited, even to the same length", async () => {
  const { source, help } = installed();
  writeFileSync(source, readFileSync(source, "utf8").replace("failing test", "missing test"));
  expect(await help()).toContain("missing test");
});

it("runs a part whose bytecode is cut short", async () => {
  const { bytecode, help } = installed();
  truncateSync(bytecode, readFileSync(bytecode).length - 100);
  expect(await help()).toContain("failing test");
});

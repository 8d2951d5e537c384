import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { run } from "../support/process.js";
import { scratchFolder, writeFiles } from "../support/scratch.js";
import { lock, smallCheckout } from "./small-checkout.js";

async function stepsTaken(folder) {
  const { code, stdout, stderr } = await run([process.execPath, join(folder, "scripts/setup.mjs")]);
  expect({ code, stdout }, stderr).toEqual({ code: 0, stdout: "" });
  return stderr.match(/(?<=^setup: )\w+/gm) ?? [];
}

describe("the set-up", () => {
  it("installs and builds only what is missing or stale", async () => {
    const folder = smallCheckout();
    expect(await stepsTaken(folder)).toEqual(["installing", "building"]);
    expect(await stepsTaken(folder)).toEqual([]);
    writeFileSync(join(folder, "src/deep/a.ts"), "changed");
    expect(await stepsTaken(folder)).toEqual(["building"]);
    writeFileSync(join(folder, "package-lock.json"), JSON.stringify(lock));
    expect(await stepsTaken(folder)).toEqual(["installing", "building"]);
  });

  it("never installs over a linked node_modules", async () => {
    const [folder, shared] = [smallCheckout(), scratchFolder({ kept: "yes" })];
    symlinkSync(shared, join(folder, "node_modules"));
    expect(await stepsTaken(folder)).toEqual(["building"]);
    expect(readFileSync(join(shared, "kept"), "utf8")).toBe("yes");
  });

  it("stops at a failed build", async () => {
    const folder = smallCheckout();
    writeFiles(folder, { "scripts/build.mjs": "process.exit(3)", "scripts/system-packages.json": '{ "start": [] }' });
    const { code, stderr } = await run([process.execPath, join(folder, "scripts/start.mjs"), "--help"]);
    expect(stderr).toMatch(/build.mjs --no-types` failed\n$/);
    expect(code).toBe(3);
  });
});

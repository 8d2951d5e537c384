import { cpSync, existsSync, mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { foldersOf } from "../../src/host/environment.js";
import { Checkout } from "../../src/workspace/clone/checkouts.js";
import { unsavedWork } from "../../src/workspace/clone/unsaved-work.js";
import { describeUnless, lacksProgram } from "../support/needs.js";
import { scratchFolder, writeFiles } from "../support/scratch.js";
import { Repository } from "./files.js";

/** A checkout, and a `Repository` that works in its clone. */
function cloned() {
  const origin = new Repository();
  const commit = origin.commit({ ".gitignore": "build/\n", version: "one" });
  const checkout = new Checkout(foldersOf({ HOME: scratchFolder() }), "demo");
  const folder = join(checkout.files, "workspace/app");
  mkdirSync(folder, { recursive: true });
  origin.git("clone", "--no-local", ".", folder);
  checkout.write({ repo: origin.folder, path: "/workspace/app", commit });
  return { checkout, clone: Object.assign(origin, { folder }), work: () => unsavedWork(checkout, process.env) };
}

describeUnless(lacksProgram("git"), "the unsaved work in a clone", () => {
  it("is its unpushed commits, wherever they are, its uncommitted changes, and the files beside it", async () => {
    const { checkout, clone, work } = cloned();
    writeFiles(clone.folder, { "build/ignored": "" });
    expect(await work()).toBeUndefined();
    clone.git("switch", "--create", "feature");
    clone.commit({ version: "two" });
    clone.git("switch", "main");
    clone.git("pack-refs", "--all");
    expect(await work()).toBe("1 commit that no remote has");
    clone.git("push", "origin", "feature");
    expect(await work()).toBeUndefined();

    writeFiles(clone.folder, { version: "stashed" });
    clone.git("stash");
    expect(await work()).toBe("2 commits that no remote has");
    clone.git("stash", "drop");
    clone.git("switch", "--detach");
    clone.commit({ version: "three" });
    writeFiles(clone.folder, { version: "thref", "new/file": "" });
    rmSync(join(clone.folder, "README"));
    writeFiles(checkout.files, { "workspace/notes": "" });
    expect(await work()).toBe("1 commit that no remote has, 3 uncommitted changes, and 1 file outside git");

    rmSync(join(clone.folder, ".git/objects"), { recursive: true });
    expect(await work()).toContain("could not be checked");
  });

  it("is found without running what the clone, or a repository in it, has configured", async () => {
    const { clone, work } = cloned();
    const inner = new Repository();
    inner.commit({ ".gitattributes": "* filter=mark\n", version: "one" });
    cpSync(inner.folder, join(clone.folder, "inner"), { recursive: true });
    clone.commit({ ".gitattributes": "* filter=mark\n" });
    const marker = join(scratchFolder(), "ran");
    for (const place of [".", "inner"]) {
      for (const key of ["core.fsmonitor", "filter.mark.clean"])
        clone.git("-C", place, "config", key, `touch ${marker}; cat`);
      writeFiles(join(clone.folder, place), { version: "two" });
    }
    expect(await work()).toBe("1 commit that no remote has and 1 uncommitted change");
    expect(existsSync(marker)).toBe(false);
    // The trap is real: plain git springs it.
    clone.git("status");
    expect(existsSync(marker)).toBe(true);
  });
});

import { mkdirSync, readdirSync, readFileSync, realpathSync, renameSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { CLONE, DATA } from "../../../src/runtimes/kubernetes/manifests/scripts.js";
import { run } from "../../support/process.js";
import { type Files, scratchFolder, writeFiles } from "../../support/scratch.js";
import { Repository } from "../../workflow/files.js";

const APP = "/workspace/app";

function repository(text: string): string {
  const made = new Repository();
  made.commit({ file: text });
  return made.folder;
}

function volume(files: Files = {}) {
  const data = realpathSync(scratchFolder(files));
  const clone = (repo: string, path = APP, ref = "HEAD") =>
    run(["sh", "-ec", CLONE.replaceAll(DATA, data), "clone", repo, path, ref]);
  return { data, clone, read: (name: string) => readFileSync(join(data, APP, name), "utf8") };
}

// The script is written for the pod image's GNU tools.
describe.runIf(process.platform === "linux")("a pod's own clone", () => {
  it("is made once, and a changed source is refused until the clone is moved away", async () => {
    const { data, clone, read } = volume();
    const [first, second] = [repository("first"), repository("second")];
    mkdirSync(join(data, APP), { recursive: true });
    expect((await clone(first)).code).toBe(0);
    writeFiles(join(data, APP), { file: "work" });
    for (const changed of [() => clone(second), () => clone(first, "/srv/app"), () => clone(first, APP, "main")]) {
      expect(await changed()).toMatchObject({
        code: 1,
        stderr: expect.stringContaining(`a clone of ${first} at HEAD`),
      });
    }
    expect([(await clone(first)).code, read("file")]).toEqual([0, "work"]);
    renameSync(join(data, APP), join(data, "workspace/old"));
    expect([(await clone(second)).code, read("file")]).toEqual([0, "second"]);
  });

  it("does not replace a folder that the agent made", async () => {
    const { clone, read } = volume({ "workspace/app/.notes": "work" });
    expect(await clone(repository(""))).toMatchObject({ code: 1, stderr: expect.stringContaining("is not empty") });
    expect(read(".notes")).toBe("work");
  });

  it("follows no link that the agent left", async () => {
    const [{ data, clone }, elsewhere] = [volume(), scratchFolder()];
    symlinkSync(elsewhere, join(data, "workspace"));
    expect(await clone(repository(""))).toMatchObject({ code: 1, stderr: expect.stringContaining("symbolic link") });
    expect(readdirSync(elsewhere)).toEqual([]);
  });

  it("is made again if the pod ended before it was in place", async () => {
    const [{ data, clone, read }, repo] = [volume(), repository("text")];
    await clone(repo);
    renameSync(join(data, APP), join(data, ".clone"));
    expect([(await clone(repo)).code, read("file")]).toEqual([0, "text"]);
  });
});

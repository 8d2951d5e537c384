import { mkdirSync, readdirSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import { foldersOf } from "../../src/host/environment.js";
import { draftsFolder, findDraft, removeHalfDrafts } from "../../src/workspace/stored.js";
import { scratchFolder } from "../support/scratch.js";
import { Project } from "./project.js";

it("has an accept wait while another draft is written back", async () => {
  const project = new Project("echo old >file");
  const [one, other] = [await project.draft("echo new >file"), await project.draft("touch more")];
  const unlock = await findDraft(foldersOf(project.env), other.id).lockForWriting();
  const accepting = one.accept();
  await sleep(300);
  expect(project.sh("cat file")).toBe("old");
  unlock();
  expect(await accepting).toMatchObject({ status: "accepted", accepted: ["file"] });
});

it("removes the folder of a draft that never got its lock, but not a new one", () => {
  const folders = foldersOf({ HOME: scratchFolder() });
  for (const id of ["old", "new"]) mkdirSync(join(draftsFolder(folders), id), { recursive: true });
  utimesSync(join(draftsFolder(folders), "old"), 0, 0);
  removeHalfDrafts(folders);
  expect(readdirSync(draftsFolder(folders))).toEqual(["new"]);
});

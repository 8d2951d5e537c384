/**
 * Writes a merge into the user's working tree. Each file is replaced by one rename, in a folder that was reached
 * through no link, and only while it is still what the merge read.
 */

import {
  closeSync,
  constants,
  copyFileSync,
  fchmodSync,
  fsyncSync,
  mkdirSync,
  openSync,
  renameSync,
  rmdirSync,
  rmSync,
  symlinkSync,
  unlinkSync,
} from "node:fs";
import { causeOf, HarnessError } from "../../errors.js";
import { type Bytes, type Folder, foldersAbove, textOf } from "../../host/folder.js";
import { handOver } from "../../host/paths.js";
import type { Step } from "./merge.js";
import type { Review } from "./review.js";
import { LINK, PROGRAM, type Version, versionOf } from "./store.js";

/** Deletions must come first. */
export function writeSteps(review: Review, project: Folder, steps: Step[]): void {
  for (const step of steps) {
    try {
      if (step.new) write(review, project, step, step.new);
      else remove(review, project, step);
    } catch (error) {
      throw new HarnessError("unavailable", `Cannot write ${textOf(step.path)}: ${causeOf(error)}.`, {
        fix: `Nothing is lost. \`harness accept ${review.draft.id}\` goes on from here.`,
        cause: error,
      });
    }
  }
}

/** Removes what an `accept` that was killed may have been writing. */
export function removeTemporaries(review: Review, project: Folder, steps: Step[]): void {
  for (const { path } of steps)
    project.beside(path, (folder) => rmSync(folder.at(temporaryName(review)), { force: true }));
}

function temporaryName({ draft }: Review): Bytes {
  return `.harness-${draft.id}.tmp`;
}

function write(review: Review, project: Folder, { path, old }: Step, version: Version): void {
  for (const above of foldersAbove(path)) {
    project.beside(above, (folder, name) => {
      if (folder.stat(name)) return;
      mkdirSync(folder.at(name));
      handOver(folder.at(name), folder.stat("."));
    });
  }
  const isWritten = project.beside(path, (folder, name) => {
    const temporary = folder.at(temporaryName(review));
    const present = folder.stat(name);
    try {
      if (version.mode === LINK) symlinkSync(review.store.content(version), temporary);
      else writeFile(review.store.pathOf(version), temporary, permissionsFor(version, old), old !== undefined);
      handOver(temporary, present ?? folder.stat("."));
      if (present?.isDirectory()) removeEmpty(folder, name);
      requireUnchanged(folder, name, old);
      renameSync(temporary, folder.at(name));
    } finally {
      rmSync(temporary, { force: true });
    }
    return true;
  });
  if (!isWritten) throw new Error("a folder above it has just been replaced");
}

function writeFile(source: string, target: string | Buffer, permissions: number, replaces: boolean): void {
  copyFileSync(source, target, constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE);
  const fd = openSync(target, constants.O_RDONLY | constants.O_NOFOLLOW);
  try {
    fchmodSync(fd, permissions);
    // After a power cut, a rename without this can leave neither the old content nor the new.
    if (replaces) fsyncSync(fd);
  } finally {
    closeSync(fd);
  }
}

/** A file of the user's keeps its permissions, but for whether it can be run. A new one is never writable by all. */
function permissionsFor(version: Version, old: Version | undefined): number {
  if (old?.permissions === undefined || old.mode === LINK) return (version.permissions ?? version.mode) & 0o775;
  if (old.mode === version.mode) return old.permissions;
  return version.mode === PROGRAM
    ? old.permissions | 0o100 | ((old.permissions & 0o444) >> 2)
    : old.permissions & 0o666;
}

/** The folders that this empties go too, unless the draft still has them. */
function remove({ tree }: Review, project: Folder, { path, old }: Step): void {
  project.beside(path, (folder, name) => {
    requireUnchanged(folder, name, old);
    unlinkSync(folder.at(name));
  });
  for (const above of foldersAbove(path).reverse()) {
    if (tree.inside(above, () => true)) return;
    try {
      project.beside(above, (folder, name) => rmdirSync(folder.at(name)));
    } catch {
      return;
    }
  }
}

function removeEmpty(parent: Folder, name: Bytes): void {
  parent.inside(name, (folder) => {
    for (const inner of folder.names()) removeEmpty(folder, inner);
  });
  rmdirSync(parent.at(name));
}

function requireUnchanged(folder: Folder, name: Bytes, old: Version | undefined): void {
  if (versionOf(folder.stat(name))?.stamp !== old?.stamp) throw new Error("it has just been changed");
}

/**
 * Which `harness.yaml` applies in a folder, and what the user trusted of it. The records lie in the state folder, which
 * every sandbox finds empty. Each run asks this, so it loads no parser.
 */
import { hash } from "node:crypto";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { errnoOf, invalidInput } from "../../errors.js";
import { type Environment, foldersOf, trustFolder } from "../../host/environment.js";
import { entriesIn, entryAt, realPath, writePrivateFile } from "../../host/paths.js";
import { gitFoldersOf, repositoryAbove } from "../../workspace/git-folders.js";

export const PROJECT_FILE = "harness.yaml";

/** All that trust in a file covers. */
export interface Covered {
  /** The text of the file and of those that it names, by path. Where that may be secret, an outline or a hash. */
  contents: Record<string, string>;
  /** Where each named path that passes through a link leads. */
  links: Record<string, string>;
  /** The files and folders that define the dev container, if the file asks for it. */
  imageFiles?: string[];
}

export interface TrustRecord extends Covered {
  v: 1;
  /** In its real folder. */
  file: string;
  /** The same for this file in every worktree of its repository. */
  placeInRepository?: string;
}

export interface Project {
  /** The nearest trusted file. It may have changed since, or be gone. */
  trusted?: TrustRecord;
  /** The nearest file that was never trusted, if it is nearer. */
  untrusted?: string;
}

/** A sandbox can plant or remove a file, so neither must switch off the settings that the user trusted. */
export function findProject(cwd: string, env: Environment): Project {
  const hasStore = existsSync(trustFolder(foldersOf(env)));
  let untrusted: string | undefined;
  for (let folder = realPath(cwd); ; folder = dirname(folder)) {
    const file = join(folder, PROJECT_FILE);
    const trusted = hasStore && existsSync(recordFile(file, env));
    if (trusted) return { trusted: readRecord(file, env), untrusted };
    if (entryAt(file)) untrusted ??= file;
    if (folder === dirname(folder)) return { untrusted };
  }
}

/** The same file in another worktree of its repository, if the user trusts it there. */
export function trustedInOtherWorktree(file: string, env: Environment): string | undefined {
  const store = trustFolder(foldersOf(env));
  const records = entriesIn(store);
  const place = records.length > 0 ? placeInRepository(file) : undefined;
  if (place === undefined) return undefined;
  return records.map(({ name }) => parsed(join(store, name))).find((one) => one?.placeInRepository === place)?.file;
}

export function saveTrust(file: string, covered: Covered, env: Environment): void {
  const record: TrustRecord = { v: 1, file, placeInRepository: placeInRepository(file), ...covered };
  writePrivateFile(recordFile(file, env), JSON.stringify(record));
}

/** Removes the nearest record, even a damaged one, and returns the file that it was for. */
export function revokeTrust(cwd: string, env: Environment): string | undefined {
  for (let folder = realPath(cwd); ; folder = dirname(folder)) {
    const file = join(folder, PROJECT_FILE);
    try {
      rmSync(recordFile(file, env));
      return file;
    } catch (error) {
      if (errnoOf(error) !== "ENOENT") throw error;
    }
    if (folder === dirname(folder)) return undefined;
  }
}

function recordFile(file: string, env: Environment): string {
  return join(trustFolder(foldersOf(env)), `${hash("sha256", file)}.json`);
}

function readRecord(file: string, env: Environment): TrustRecord {
  const record = parsed(recordFile(file, env));
  if (record?.v === 1 && record.file === file && typeof record.contents?.[file] === "string" && record.links) {
    return record;
  }
  throw invalidInput(
    `Cannot read what you trusted of ${file}: ${recordFile(file, env)} is damaged, or from a later release.`,
    "Run `harness trust --revoke`, and then `harness trust`.",
  );
}

function parsed(path: string): TrustRecord | undefined {
  try {
    return JSON.parse(readFileSync(path, "utf8"));
  } catch {
    return undefined;
  }
}

function placeInRepository(file: string): string | undefined {
  const top = repositoryAbove(file);
  const common = top && gitFoldersOf(top)?.common;
  return common && join(common, relative(top, file));
}

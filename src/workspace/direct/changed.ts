/** Finds, at the end of a run, the changed files that run by themselves. The sandbox can set back a file's mtime, but not its ctime. */
import { type Dirent, readlinkSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { entriesIn, entryAt } from "../../host/paths.js";
import { printable } from "../../host/quoting.js";
import { type Mark, runsByItself, suspectNames } from "../self-running.js";

const TIME_LIMIT_MS = 10_000;
const FOLDERS_PER_TURN = 500;
/** From this many on, the files of one folder share a line. */
const MANY = 10;

const PACKAGES = /^(node_modules|site-packages)$/;
const GIT_DATA = /^(objects|refs|logs|lfs|rr-cache)$/;
const GIT_CONTROL = /(^|\/)(config|config\.worktree|commondir|hooks|hooks\/.*(?<!\.sample)|git-rebase-todo)$/s;

/** A folder that is still to be searched. */
interface Pending {
  /** Empty, or with a slash at its end. */
  path: string;
  inGit: boolean;
  /** Whether one of its names is suspect. Elsewhere, only links and suspect names need a closer look. */
  isSuspect: boolean;
  /** A folder that was moved here brings files whose own times are old. */
  wasMoved: boolean;
}

export interface ChangeSearch {
  workspace: string;
  /** When the run began. */
  since: number;
  /** As for `runsByItself`. */
  named: Record<string, string>;
  /** The files that harness itself has made. */
  own: string[];
}

type Found = Mark & { path: string };

/** Resolves to the notices for the user. */
export async function describeChanged(search: ChangeSearch): Promise<string[]> {
  const found: Found[] = [];
  const pending: Pending[] = [{ path: "", inGit: false, isSuspect: false, wasMoved: false }];
  const deadline = Date.now() + TIME_LIMIT_MS;
  const suspects = suspectNames(search.named);
  let searched = 0;
  while (searched < pending.length && Date.now() < deadline) {
    const folder = pending[searched++] as Pending;
    const entries = entriesIn(join(search.workspace, folder.path));
    const skipped = skippedIn(folder, entries);
    for (const entry of entries) {
      const isSuspect = folder.isSuspect || entry.isSymbolicLink() || suspects(entry.name);
      if (!entry.isDirectory()) found.push(...(isSuspect ? changedFile(entry, folder, search) : []));
      else if (!skipped.test(entry.name)) pending.push(subfolder(entry.name, isSuspect, folder, search));
    }
    if (searched % FOLDERS_PER_TURN === 0) await setImmediate();
  }
  const unsearched = `The workspace is too large to search in ${TIME_LIMIT_MS / 1000} s for files that run by themselves.`;
  return [...(found.length > 0 ? [format(found)] : []), ...(searched < pending.length ? [unsearched] : [])];
}

function skippedIn(folder: Pending, entries: Dirent[]): RegExp {
  return folder.inGit && entries.some(({ name }) => name === "HEAD") ? GIT_DATA : PACKAGES;
}

function subfolder(name: string, isSuspect: boolean, parent: Pending, { workspace, since }: ChangeSearch): Pending {
  const path = parent.path + name;
  const stats = isSuspect && !parent.inGit ? entryAt(join(workspace, path)) : undefined;
  const wasMoved = parent.wasMoved || (stats !== undefined && stats.ctimeMs >= since && stats.mtimeMs < since);
  return { path: `${path}/`, inGit: parent.inGit || name === ".git", isSuspect, wasMoved };
}

function changedFile(entry: Dirent, folder: Pending, { workspace, since, named, own }: ChangeSearch): Found[] {
  const path = folder.path + entry.name;
  if (folder.inGit && !GIT_CONTROL.test(path)) return [];
  const absolute = `${workspace}/${path}`;
  // A name that is not UTF-8 cannot be looked up, so it counts as changed.
  const hasChanged = folder.wasMoved || (entryAt(absolute)?.ctimeMs ?? since) >= since;
  if (!hasChanged || own.includes(absolute)) return [];
  const mark = runsByItself(path, { linkTarget: entry.isSymbolicLink() ? targetOf(absolute) : undefined, named });
  return mark ? [{ ...mark, path }] : [];
}

function targetOf(link: string): string | undefined {
  try {
    return readlinkSync(link);
  } catch {
    return undefined;
  }
}

function format(found: Found[]): string {
  const groups = new Map<string, Found[]>();
  for (const one of found.sort((a, b) => +b.needsConsent - +a.needsConsent || (a.path < b.path ? -1 : 1))) {
    const key = `${one.path.slice(0, one.path.lastIndexOf("/") + 1)}\0${one.reason}`;
    groups.set(key, groups.get(key) ?? []);
    groups.get(key)?.push(one);
  }
  const lines = [...groups].flatMap(([key, files]) => {
    const [folder = "", reason] = key.split("\0");
    const names = files.map(({ path }) => printable(path));
    return (files.length < MANY ? names : [`${files.length} files in ./${printable(folder)}`]).map(
      (name) => `  ${name} (${reason})`,
    );
  });
  return ["These files changed during the run, and can run by themselves on your machine:", ...lines].join("\n");
}

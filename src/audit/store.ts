/** The runs that this machine remembers: one private folder each, under the state folder. */
import { randomInt } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { causeOf, HarnessError, invalidInput } from "../errors.js";
import type { Folders } from "../host/environment.js";
import { isGone, type Owner } from "../host/owner.js";
import { writerOf } from "./lock.js";

/** The name of a live run's socket within its folder. */
export const CONTROL_SOCKET = "control.sock";

/** Without vowels and look-alikes, so that an id spells no word and can be read aloud. */
const LETTERS = "bcdfghjkmnpqrstvwxz";
const SYMBOLS = `${LETTERS}23456789`;

export interface RunInfo {
  id: string;
  name?: string;
  startedAt: string;
  runtime: string;
  workspace?: string;
  logFile: string;
  owner: Owner;
  /** The agent, or the command without its arguments, which may hold secrets. */
  program?: string;
  /** The owner is a background process that ends with the run. */
  detached?: true;
  /** The run is detached, and its program has a terminal. */
  terminal?: true;
  clusterCommands?: ClusterCommands;
}

/** For a run that left a Deployment: the kubectl line to use in place of each of these harness commands. */
export type ClusterCommands = Record<"logs" | "exec" | "attach" | "wait" | "stop", string>;

export type StoredRun = RunInfo & { live: boolean };

/** Every character is random, so a short prefix is enough to name a run. The id is also a valid DNS label. */
export function newRunId(): string {
  const pick = (symbols: string): string => symbols.charAt(randomInt(symbols.length));
  return pick(LETTERS) + Array.from({ length: 9 }, () => pick(SYMBOLS)).join("");
}

export function runFolder(folders: Folders, id: string): string {
  return join(folders.state, "runs", id);
}

/** Where a run's log is, unless the user names another place. */
export function defaultLogFile(folders: Folders, id: string): string {
  return join(runFolder(folders, id), "audit.jsonl");
}

export function registerRun(folders: Folders, info: RunInfo): void {
  const folder = runFolder(folders, info.id);
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    writeFileSync(join(folder, "run.json"), `${JSON.stringify({ v: 1, ...info })}\n`, { mode: 0o600 });
  } catch (error) {
    throw new HarnessError("audit-log-failed", `Cannot record the run in ${folder}: ${causeOf(error)}.`, {
      fix: "Make that folder writable, or point XDG_STATE_HOME at another.",
      cause: error,
    });
  }
}

export function forgetRun(folders: Folders, id: string): void {
  rmSync(runFolder(folders, id), { recursive: true, force: true });
}

/**
 * Forgets the runs that were last active more than `ageMs` ago, and returns them. It removes only their own
 * folders, so a log that `--audit-log` put elsewhere stays.
 */
export function expireRuns(folders: Folders, ageMs: number): StoredRun[] {
  const cutoff = Date.now() - ageMs;
  const expired = listRuns(folders).filter((run) => !run.live && lastActive(folders, run) < cutoff);
  for (const { id } of expired) forgetRun(folders, id);
  return expired;
}

function lastActive(folders: Folders, run: StoredRun): number {
  const log = statSync(defaultLogFile(folders, run.id), { throwIfNoEntry: false });
  return Math.max(Date.parse(run.startedAt), log?.mtimeMs ?? 0);
}

/** Newest first. `onDamaged` is given each description that cannot be read, whose run is left out. */
export function listRuns(folders: Folders, onDamaged?: (file: string) => void): StoredRun[] {
  const root = runFolder(folders, "");
  const runs: StoredRun[] = [];
  for (const id of existsSync(root) ? readdirSync(root) : []) {
    const [run, file] = [readRun(folders, id), join(root, id, "run.json")];
    if (run) runs.push(run);
    else if (onDamaged && existsSync(file)) onDamaged(file);
  }
  return runs.sort((one, other) => other.startedAt.localeCompare(one.startedAt));
}

/** The run with this id, the newest with this name, or the only one with this prefix. By default, the last run. */
export function findRun(folders: Folders, prefixOrName?: string): StoredRun {
  const runs = listRuns(folders);
  if (prefixOrName === undefined) {
    if (runs[0]) return runs[0];
    throw new HarnessError("not-found", "No run has been recorded yet.", {
      fix: "Start one with `harness run --egress LIST -- COMMAND`.",
    });
  }
  const { matches, isByName } = matching(runs, prefixOrName);
  const [match] = matches;
  if (!match) {
    throw new HarnessError("not-found", `No run is called "${prefixOrName}".`, {
      fix: "`harness audit list` shows the runs.",
    });
  }
  if (matches.length > 1 && !isByName) throw ambiguous(prefixOrName, matches, "runs");
  return match;
}

/** As `findRun`, for a command that acts on a run. It prefers a live run, and refuses a name that several of them share. */
export function findLiveRun(folders: Folders, prefixOrName: string): StoredRun {
  // A whole id is found without listing the runs, of which there may be thousands.
  const exact = /^\w+$/.test(prefixOrName) && readRun(folders, prefixOrName);
  if (exact) return exact;
  const live = matching(listRuns(folders), prefixOrName).matches.filter((run) => run.live);
  if (live.length > 1) throw ambiguous(prefixOrName, live, "live runs");
  return live[0] ?? findRun(folders, prefixOrName);
}

/** A whole id wins over a name, and a name over the prefix of an id. */
function matching(runs: StoredRun[], prefixOrName: string): { matches: StoredRun[]; isByName: boolean } {
  const prefix = prefixOrName.trim().toLowerCase();
  const byId = runs.filter((run) => run.id === prefix);
  const byName = runs.filter((run) => run.name === prefixOrName);
  const byPrefix = runs.filter((run) => prefix !== "" && run.id.startsWith(prefix));
  const matches = [byId, byName].find(({ length }) => length > 0) ?? byPrefix;
  return { matches, isByName: matches === byName };
}

function ambiguous(prefixOrName: string, runs: StoredRun[], noun: string): HarnessError {
  const ids = runs.slice(0, 5).map((run) => run.id);
  const message = `"${prefixOrName}" fits ${runs.length} ${noun}, such as ${ids.join(", ")}.`;
  return invalidInput(message, "Name one by its whole id.");
}

/** Undefined if the run's description is missing or damaged. */
export function readRun(folders: Folders, id: string): StoredRun | undefined {
  const folder = runFolder(folders, id);
  try {
    const { v, ...info } = JSON.parse(readFileSync(join(folder, "run.json"), "utf8")) as RunInfo & { v: number };
    if (v !== 1 || info.id !== id || !isSound(info)) return undefined;
    // A program that uses the library outlives its runs, so a living owner is not enough.
    const open = info.detached || existsSync(join(folder, CONTROL_SOCKET)) || writerOf(info.logFile) === id;
    return { ...info, live: open && !isGone(info.owner) };
  } catch {
    return undefined;
  }
}

function isSound({ startedAt, runtime, logFile, name = "", workspace = "", program = "" }: RunInfo): boolean {
  const texts = [startedAt, runtime, logFile, name, workspace, program];
  return texts.every((text) => typeof text === "string") && !Number.isNaN(Date.parse(startedAt));
}

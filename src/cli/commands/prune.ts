import type { Command } from "commander";
import { expireRuns } from "../../audit/store.js";
import { formatTime } from "../../audit/wording.js";
import { invalidInput } from "../../errors.js";
import { foldersOf } from "../../host/environment.js";
import { printable } from "../../host/quoting.js";
import { type Pruned, pruneLeftovers } from "../../run/prune.js";
import { parseDuration } from "../../spec/quantities.js";
import { removeHalfDrafts } from "../../workspace/stored.js";
import { notify, print, printJson } from "../output.js";

export const EXAMPLES = ["harness prune", "harness prune --older-than 30d"];

export function configure(command: Command): void {
  command
    .option("--older-than <duration>", "also remove runs that ended longer ago than this, as in 30d", parseAge)
    .option("--json", "print JSON")
    .action(async ({ olderThan, json }: { olderThan?: number; json?: boolean }) => {
      const leftovers = await pruneLeftovers(process.env, notify);
      const runs = olderThan === undefined ? [] : expireRuns(foldersOf(process.env), olderThan);
      const drafts = removeHalfDrafts(foldersOf(process.env)).map(({ id }) => id);
      const removed = [
        ...drafts.map((id) => `the unfinished draft ${id}`),
        ...leftovers.map(inWords),
        ...runs.map(({ id, startedAt }) => `run ${id} of ${formatTime(startedAt)}`),
      ];
      if (json) printJson({ leftovers, runs: runs.map(({ id }) => id), ...(drafts.length > 0 && { drafts }) });
      else if (removed.length === 0) notify("Nothing was removed.");
      else for (const thing of removed) print(`Removed ${printable(thing)}`);
    });
}

function inWords({ kind, name }: Pruned): string {
  if (kind === "processes") return `the processes of the kept sandbox ${name}`;
  return `${kind === "job" ? "Job" : kind} ${name}`;
}

/** A bare `30` meant as days would otherwise remove nearly every log. */
function parseAge(text: string): number {
  if (/[a-z]/i.test(text)) return parseDuration(text);
  throw invalidInput(`--older-than ${text} has no unit.`, "Write it as in 30d or 12h.");
}

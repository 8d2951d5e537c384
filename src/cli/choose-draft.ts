/** Reads `[RUN] [PATH...]`, as `diff` and `accept` take it. */
import { existsSync } from "node:fs";
import { HarnessError } from "../errors.js";
import { foldersOf } from "../host/environment.js";
import { DraftHandle } from "../workspace/handle.js";
import { draftsCalled, draftsHere, findDraft, severalDrafts } from "../workspace/stored.js";

export const DRAFT_ARGUMENT = "a run's id, a prefix of it or its name";

/** With no run named, `newest` takes the project's newest draft, and `only` insists that it has just one. */
export function chooseDraft(
  first: string | undefined,
  rest: string[],
  fallback: "newest" | "only",
): { draft: DraftHandle; paths: string[] } {
  const caller = { cwd: process.cwd(), env: process.env };
  const folders = foldersOf(caller.env);
  const here = draftsHere(folders, caller.cwd);
  // A file of the project wins over the mere prefix of an id.
  const namesRun =
    first !== undefined &&
    (draftsCalled(folders, first, !existsSync(first)).length > 0 || here.length === 0 || first === "");
  if (namesRun) return { draft: new DraftHandle(findDraft(folders, first), caller), paths: rest };
  const [newest] = here;
  if (!newest) {
    throw new HarnessError("not-found", "This folder has no draft.", {
      fix: "Start a run with --draft. `harness get` lists the drafts of other folders.",
    });
  }
  if (fallback === "only" && here.length > 1) throw severalDrafts("There are", here);
  return { draft: new DraftHandle(newest, caller), paths: first === undefined ? [] : [first, ...rest] };
}

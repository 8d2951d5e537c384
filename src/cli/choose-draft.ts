/** Reads `[RUN] [PATH...]`, as `diff` and `accept` take it. */
import { existsSync } from "node:fs";
import { HarnessError, invalidInput } from "../errors.js";
import { foldersOf } from "../host/environment.js";
import { DraftHandle } from "../workspace/handle.js";
import { draftsCalled, draftsHere, findDraft, severalDrafts } from "../workspace/stored.js";

export const DRAFT_ARGUMENT = "a run's id, a prefix of it or its name";

/** Someone who means one path must not get a whole draft. A whole id always means the draft. */
export async function refuseAmbiguous(word: string): Promise<void> {
  const caller = { cwd: process.cwd(), env: process.env };
  const folders = foldersOf(caller.env);
  const [named] = draftsCalled(folders, word);
  if (!named || [named.id, ...named.record.runs].includes(word)) return;
  const here = draftsHere(folders, caller.cwd);
  // As a path, it would be one in the project's only draft.
  const others = here.length === 1 ? here.filter(({ id }) => id !== named.id) : [];
  for (const draft of [named, ...others]) {
    if (!(await new DraftHandle(draft, caller).hasChangeAt(word))) continue;
    throw invalidInput(
      `"${word}" names both the ${named.kind} ${named.id} and a changed path.`,
      `Write \`harness accept ${named.id}\` for the ${named.kind}, or \`harness accept ${draft.id} ${word}\` for the path.`,
    );
  }
}

/** With no run named, it takes the project's newest draft, unless an older one is a rival. */
export async function chooseDraft(
  first: string | undefined,
  rest: string[],
  isRival?: (older: DraftHandle) => Promise<boolean>,
): Promise<{ draft: DraftHandle; paths: string[] }> {
  const caller = { cwd: process.cwd(), env: process.env };
  const folders = foldersOf(caller.env);
  const here = draftsHere(folders, caller.cwd);
  // A file of the project wins over the mere prefix of an id.
  const namesRun =
    first !== undefined &&
    (draftsCalled(folders, first, !existsSync(first)).length > 0 || here.length === 0 || first === "");
  if (namesRun) return { draft: new DraftHandle(findDraft(folders, first), caller), paths: rest };
  const [newest, ...older] = here;
  if (!newest) {
    throw new HarnessError("not-found", "This folder has no draft.", {
      fix: "Start a run with --draft. `harness get` lists the drafts of other folders.",
    });
  }
  for (const draft of isRival ? older : []) {
    // A live run may yet change something.
    if (draft.isInUse("run") || (await isRival?.(new DraftHandle(draft, caller))))
      throw severalDrafts("There are", here);
  }
  return { draft: new DraftHandle(newest, caller), paths: first === undefined ? [] : [first, ...rest] };
}

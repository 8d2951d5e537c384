/** Drafts as the library offers them. */
import { explained, invalidInput } from "../errors.js";
import { type Environment, foldersOf } from "../host/environment.js";
import { checkShapes, listOf } from "../spec/shapes.js";
import { word } from "../spec/values.js";
import type { Draft, DraftCaller } from "./handle.js";
import { WORKSPACE_MODULES } from "./modules.js";
import { findDraft, listDrafts as listStored, type StoredDraft } from "./stored.js";

export interface DraftOptions {
  /** Where relative paths start. The default is the current folder. */
  cwd?: string;
  /** Stands for the variables of the user's machine. The default is `process.env`. */
  env?: Environment;
}

/** By its id, a prefix of that, or the id or name of a run that used it. */
export async function openDraft(reference: string, options: DraftOptions = {}): Promise<Draft> {
  const caller = callerOf(options);
  if (typeof reference !== "string") throw invalidInput("No draft is named.", "Give its id, as in `result.draft.id`.");
  return checked(findDraft(foldersOf(caller.env), reference), caller);
}

/** Newest first. */
export async function listDrafts(options: DraftOptions = {}): Promise<Draft[]> {
  const caller = callerOf(options);
  return Promise.all(listStored(foldersOf(caller.env)).map((stored) => checked(stored, caller)));
}

function callerOf(options: DraftOptions): DraftCaller {
  checkShapes("The options", options, { cwd: "string", env: "object" });
  return { cwd: options.cwd ?? process.cwd(), env: options.env ?? process.env };
}

/** Checks the options of each call, since `accept` with a misspelt `paths` would take everything. */
async function checked(stored: StoredDraft, caller: DraftCaller): Promise<Draft> {
  const handle = new (await WORKSPACE_MODULES.handle()).DraftHandle(stored, caller);
  const shapes = { paths: listOf(word), branch: "string", confirm: "any" } as const;
  const call = async <Result>(options: object, act: () => Promise<Result>): Promise<Result> => {
    checkShapes("A draft's method", options, shapes);
    return act().catch((error: unknown) => Promise.reject(explained(error)));
  };
  return {
    ...handle,
    changes: (paths) => call({ paths }, () => handle.changes(paths)),
    patch: (paths) => call({ paths }, () => handle.patch(paths)),
    accept: (options = {}) => call(options, () => handle.accept(options)),
    discard: () => call({}, () => handle.discard()),
  };
}

/** What `harness get` lists: live runs, kept sandboxes, and drafts and clones with work in them. */
import { join } from "node:path";
import { listRuns, type StoredRun } from "../audit/store.js";
import { HarnessError, invalidInput } from "../errors.js";
import { type Environment, type Folders, foldersOf } from "../host/environment.js";
import { requestedRuntime, tryRuntime } from "../plan/choose-runtime.js";
import { can, ENGINE } from "../runtimes/catalog.js";
import type { KeptSandbox, KeptSandboxes } from "../runtimes/runtime.js";
import type { RunSpec } from "../spec/spec.js";
import { Checkout } from "../workspace/clone/checkouts.js";
import { listDrafts, type StoredDraft } from "../workspace/stored.js";

/** The shape of `harness get --json`. */
export interface Item {
  kind: "run" | "sandbox" | "clone" | "draft";
  /** A run's id, or a kept sandbox's name. A clone has the id of what made it. */
  id: string;
  name?: string;
  state: "running" | "stopped";
  /** Of a run, as in `audit list` and the result file. */
  startedAt?: string;
  /** Of a sandbox or a clone, which may serve many runs. */
  createdAt?: string;
  runtime?: string;
  image?: string;
  workspace?: string;
  /** Of a draft: the folder that it is a copy of. */
  project?: string;
  logFile?: string;
  /** `folder` is where the clone is on this machine. */
  source?: { repo: string; ref?: string; commit: string; folder: string };
}

export interface Inventory {
  folders: Folders;
  /** Newest first. */
  items: Item[];
  /** Absent when the runtime keeps none, or does not answer. */
  kept?: KeptSandboxes;
}

export async function takeInventory(env: Environment, runtime?: RunSpec["runtime"]): Promise<Inventory> {
  const folders = foldersOf(env);
  const requested = requestedRuntime({ runtime }, env);
  const name = requested === "auto" ? ENGINE : requested;
  const engine = await tryRuntime(name, env);
  if (engine instanceof HarnessError && requested !== "auto") throw engine;
  const kept = engine instanceof HarnessError ? undefined : engine.kept;
  const sandboxes = (await kept?.list()) ?? [];
  const runs = listRuns(folders).filter(({ live }) => live);
  // A kept clone belongs to a kept sandbox, never to a Deployment of the same name.
  const checkouts = Checkout.list(folders).filter((checkout) => can(name, "keep") || !checkout.isKept);
  const sourceOf = (...ids: (string | undefined)[]): Item["source"] =>
    describeSource(ids.map((id) => checkouts.find((checkout) => checkout.id === id)).find(Boolean));
  const isClaimed = (checkout: Checkout): boolean =>
    runs.some((run) => checkout.isUsedBy(run)) || sandboxes.some((sandbox) => sandbox.name === checkout.id);
  const items = [
    ...runs.map((run) => ({ ...runItem(run), source: sourceOf(run.id, run.name) })),
    ...sandboxes.map((sandbox) => ({ ...sandboxItem(sandbox), runtime: name, source: sourceOf(sandbox.name) })),
    ...checkouts.filter((checkout) => !isClaimed(checkout)).map(cloneItem),
    ...listDrafts(folders)
      .filter((draft) => draft.kind === "draft" && !draft.isInUse("run"))
      .map(draftItem),
  ];
  return { folders, kept, items: items.sort((one, other) => sinceOf(other).localeCompare(sinceOf(one))) };
}

export function sinceOf({ startedAt, createdAt }: Item): string {
  return startedAt ?? createdAt ?? "";
}

/** The items with this id or name, or else the one item whose run id starts with `reference`. */
export function findItems({ items }: Inventory, reference: string): Item[] {
  const exact = items.filter(({ id, name }) => id === reference || name === reference);
  if (exact.length > 0) return exact;
  const near = items.filter(({ id, name }) => reference !== "" && id !== name && id.startsWith(reference));
  if (near.length > 1) throw ambiguous(reference, near);
  if (near.length === 1) return near;
  throw new HarnessError("not-found", `No live run, kept sandbox or clone is called "${reference}".`, {
    fix: "`harness get` lists them, and `harness audit list` the runs that have ended.",
  });
}

export function ambiguous(reference: string, items: Item[]): HarnessError {
  const listed = items.map(({ kind, id }) => `${kind} ${id}`).join(", ");
  return invalidInput(`"${reference}" fits more than one: ${listed}.`, "Name each by its id.");
}

function runItem({ id, name, startedAt, runtime, workspace, logFile }: StoredRun): Item {
  return { kind: "run", id, name, state: "running", startedAt, runtime, workspace, logFile };
}

function sandboxItem({ name, running, createdAt, image }: KeptSandbox): Item {
  return { kind: "sandbox", id: name, name, state: running ? "running" : "stopped", createdAt, image };
}

function cloneItem(checkout: Checkout): Item {
  const { id, createdAt, files } = checkout;
  const name = checkout.read()?.name;
  return { kind: "clone", id, name, state: "stopped", createdAt, workspace: files, source: describeSource(checkout) };
}

function draftItem({ id, tree, record: { name, createdAt, project } }: StoredDraft): Item {
  return { kind: "draft", id, name, state: "stopped", createdAt, workspace: tree, project };
}

function describeSource(checkout: Checkout | undefined): Item["source"] {
  const record = checkout?.read();
  if (!checkout || !record) return undefined;
  return { repo: record.repo, ref: record.ref, commit: record.commit, folder: join(checkout.files, record.path) };
}

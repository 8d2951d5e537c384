/** Makes a draft: a private copy of the workspace as it is now, with a repository of its own. */
import { existsSync, mkdirSync, readdirSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { errnoOf, HarnessError } from "../../errors.js";
import type { Environment, Folders } from "../../host/environment.js";
import { type Bytes, bytesOf, liesIn, textOf, withFolder } from "../../host/folder.js";
import { isWithin } from "../../host/paths.js";
import { Git } from "../git.js";
import { gitFoldersOf } from "../git-folders.js";
import { GITLINK } from "../git-objects.js";
import { recordRepository, recordTree } from "../record.js";
import { type DraftRecord, type DraftRepository, draftsFolder, removeHalfDrafts, type StoredDraft } from "../stored.js";
import { Copy } from "./copy.js";
import { Repositories } from "./repositories.js";

export interface DraftRequest {
  draft: StoredDraft;
  name?: string;
  project: string;
  subfolder: string;
  /** Where the project's top is in the sandbox. */
  target: string;
  /** Absolute paths to leave out. Those outside the project do not matter. */
  hidden: readonly string[];
  folders: Folders;
  env: Environment;
  signal: AbortSignal;
  notify(message: string): void;
  onProgress(files: number): void;
}

/** Resolves to the function that ends this run's use of the draft. If it fails, nothing is left. */
export async function createDraft(request: DraftRequest): Promise<() => void> {
  const { draft, folders } = request;
  let isOurs = false;
  try {
    removeHalfDrafts(folders);
    mkdirSync(dirname(draft.folder), { recursive: true, mode: 0o700 });
    mkdirSync(draft.folder, { mode: 0o700 });
    isOurs = true;
    const unlock = draft.lock("run");
    draft.save(await fill(request));
    return unlock;
  } catch (error) {
    if (isOurs) draft.remove();
    if (errnoOf(error) !== "ENOSPC" && errnoOf(error) !== "EDQUOT") throw error;
    throw new HarnessError("unavailable", `Cannot make a draft in ${dirname(draft.folder)}: the disk is full.`, {
      fix: "Free some space, point XDG_DATA_HOME at another disk, or leave a large folder out with --hide.",
    });
  }
}

async function fill(request: DraftRequest): Promise<DraftRecord> {
  const { draft, name, project, subfolder, folders, env, notify } = request;
  const createdAt = new Date().toISOString();
  const tree = join(draft.folder, "files");
  const hidden = [...request.hidden, draftsFolder(folders), draftsFolder(folders, "clone")]
    .filter((path) => path !== project && isWithin(project, path) && existsSync(path))
    .map((path) => bytesOf(relative(project, path)));
  const omitted = [...hidden, ...(subfolder === "" ? [] : await untrackedOutside(project, bytesOf(subfolder), env))];

  const failure = new AbortController();
  const signal = AbortSignal.any([request.signal, failure.signal]);
  const copy = new Copy(project, tree, omitted, signal);
  const recorded = await recordTree({
    root: tree,
    store: draft.folder,
    original: project,
    pending: copy.pending,
    home: folders.home,
    env,
    onProgress(files) {
      signal.throwIfAborted();
      request.onProgress(files);
    },
  }).catch(async (error: unknown) => {
    failure.abort(error);
    await copy.done().catch(() => {});
    throw error;
  });
  await copy.done();
  const [denied, ...more] = copy.denied;
  if (denied)
    notify(`The draft lacks what you may not read: ${denied}${more.length ? `, and ${more.length} more` : ""}.`);

  const detacher = new Repositories({ ...request, tree });
  const repositories: DraftRepository[] = [];
  await withFolder(tree, async (top) => {
    for (const { path, isIgnored } of recorded.repositories) {
      const gitFolder = await detacher.detach(path);
      if (gitFolder === undefined || isIgnored) continue;
      await detacher.skip(path, gitFolder, hidden);
      const objects = join(gitFoldersOf(join(project, textOf(path)))?.common ?? "", "objects");
      repositories.push(recordRepository(top, path, gitFolder, objects));
    }
  });
  const times = { createdAt, readyAt: new Date().toISOString() };
  const uses = { runs: [], conversations: [], mountPoints: [] };
  return { name, ...times, project, subfolder, tree: "files", ...uses, ...recorded, repositories, hidden };
}

/** What to leave out around a subfolder: untracked files, and submodules' files. The history shows the rest anyway. */
async function untrackedOutside(project: string, subfolder: Bytes, env: Environment): Promise<Bytes[]> {
  const git = Git.ofUser(project, env);
  const [untracked, staged] = await Promise.all([
    git.list(["ls-files", "-z", "--others", "--directory"]),
    git.list(["ls-files", "-z", "--stage"]),
  ]);
  const inSubmodules = staged
    .filter((entry) => entry.startsWith(`${GITLINK} `))
    .map((entry) => entry.slice(entry.indexOf("\t") + 1))
    .filter((path) => existsSync(join(project, textOf(path))))
    .flatMap((path) => readdirSync(join(project, textOf(path)), "latin1").map((name) => `${path}/${name}`));
  return [...untracked.map((path) => path.replace(/\/$/, "")), ...inSubmodules].filter(
    (path) => !liesIn(subfolder, path),
  );
}

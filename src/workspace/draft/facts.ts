/** Which draft a run is to work in, and where it goes in the sandbox. It reads, and changes nothing. */
import { existsSync } from "node:fs";
import { dirname, join, posix, relative } from "node:path";
import { invalidInput } from "../../errors.js";
import type { Environment, Folders } from "../../host/environment.js";
import { isWithin, realPath } from "../../host/paths.js";
import { type BindMount, SANDBOX_WORKSPACE } from "../../runtimes/plan.js";
import { Git } from "../git.js";
import { findDraft, listDrafts, StoredDraft } from "../stored.js";

/** Where the repository is when the workspace is only a part of it. Git needs the part to lie within the whole. */
const SANDBOX_REPOSITORY = "/repository";

export interface DraftFacts {
  id: string;
  isNew: boolean;
  /** The user's folder that is copied: the workspace, or the repository above it. */
  project: string;
  /** From the project to the workspace. */
  subfolder: string;
  /** They replace the workspace's mount. The first is the whole copy. */
  mounts: [BindMount, ...BindMount[]];
  /** Where programs start, unless the run says otherwise. */
  workdir: string;
}

export interface DraftQuery {
  draft?: boolean;
  from?: string;
  /** The conversation that the run continues. */
  resumed?: { id: string; folder: string };
  /** The id of a new draft. One that is there already is taken up again. */
  id: string;
  /** A real path. */
  workspace: string;
  /** A pod gets a copy of each mount, so no two may show the same files. */
  inCluster?: boolean;
  folders: Folders;
  env: Environment;
}

/** Next to a conversation's folder, this says that it was held in a draft. */
export function draftMarkerOf(conversation: { folder: string }): string {
  return `${conversation.folder}.draft`;
}

export async function findDraftFacts(query: DraftQuery): Promise<DraftFacts | undefined> {
  const { from, resumed, workspace, folders } = query;
  const ofConversation = resumed && listDrafts(folders).find(({ record }) => record.conversations.includes(resumed.id));
  const isWanted = query.draft ?? (ofConversation !== undefined || (resumed && existsSync(draftMarkerOf(resumed))));
  if (from === undefined && !isWanted) return undefined;
  if (!/^\w[\w.-]*$/.test(query.id)) {
    throw invalidInput(`A draft cannot be kept as "${query.id}".`, "Use letters, digits and . - _ in the name.");
  }
  const draft = from === undefined ? (ofConversation ?? new StoredDraft(folders, query.id)) : findDraft(folders, from);
  const isNew = !draft.isWhole;
  const { project, subfolder } = isNew ? await projectOf(query) : draft.record;
  if (project === undefined) {
    throw invalidInput(`${draft.id} is a workflow's clone.`, "To go on in a clone, set spec.sandbox.keep in its file.");
  }
  if (join(project, subfolder) !== workspace) {
    throw invalidInput(
      `The draft ${draft.id} is of ${join(project, subfolder)}, and this run's workspace is ${workspace}.`,
      "Start the run there.",
    );
  }
  if (query.inCluster && subfolder !== "") {
    throw invalidInput(
      `The draft ${draft.id} is of a part of a repository, which a pod cannot take.`,
      "Start a new draft.",
    );
  }
  const mount = (source: string, target: string): BindMount => ({ kind: "bind", source, target, readOnly: false });
  const files = join(draft.folder, "files");
  const whole = mount(files, subfolder === "" ? SANDBOX_WORKSPACE : SANDBOX_REPOSITORY);
  const part = subfolder === "" ? [] : [mount(join(files, subfolder), SANDBOX_WORKSPACE)];
  return {
    id: draft.id,
    isNew,
    project,
    subfolder,
    mounts: [whole, ...part],
    workdir: posix.join(whole.target, subfolder),
  };
}

/** A repository above the workspace counts if it tracks files there, and is not one of the home folder's settings. */
async function projectOf({
  workspace,
  folders,
  env,
  inCluster,
}: DraftQuery): Promise<{ project: string; subfolder: string }> {
  let top = workspace;
  while (!existsSync(join(top, ".git")) && top !== dirname(top)) top = dirname(top);
  const isAbove = !inCluster && top !== workspace && !isWithin(top, realPath(folders.home)) && Git.isInstalled(env);
  const tracksIt = isAbove && (await Git.ofUser(workspace, env).ask(["ls-files"]));
  return tracksIt ? { project: top, subfolder: relative(top, workspace) } : { project: workspace, subfolder: "" };
}
